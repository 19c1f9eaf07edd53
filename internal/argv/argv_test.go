package argv

import (
	"fmt"
	"strings"
	"testing"
)

func TestFill(t *testing.T) {
	values := map[string][]string{"one": {"a b"}, "two": {"x", "y"}, "dash": {"-x"}, "blank": {""}, "break": {"a\nb"}}
	for text, want := range map[string]string{
		"run {one}/{one} {command}": `["run" "a b/a b"]`,
		"--bind={two}:{one} end":    `["--bind=x:a b" "--bind=y:a b" "end"]`,
		"--limit={none}M end":       `["end"]`,
		"--name={dash} x{dash}":     `["--name=-x" "x-x"]`,
		"--overlay {none} image":    "{none} has no value",
		"{dash}":                    "{dash} starts with a hyphen",
		"{blank}-x":                 "{blank} is empty",
		"--name={break}":            "control character",
		"{two}{two}":                "second list",
		"-{one}":                    "after its =",
		"--{one}=x":                 "after its =",
		"{command} x":               "must be the last",
		"x{command}":                "must be the last",
		"{one":                      "braces",
		"one}":                      "braces",
	} {
		template, err := Parse(strings.Fields(text))
		var arguments []string
		if err == nil {
			arguments, err = template.Fill(values)
		}
		if got := fmt.Sprintf("%q %v", arguments, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}
