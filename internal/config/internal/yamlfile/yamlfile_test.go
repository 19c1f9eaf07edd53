package yamlfile

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"gopkg.in/yaml.v3"
)

func TestMergeKeys(t *testing.T) {
	root, err := Parse("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}", nil)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]any{"x": 3, "y": 1, "z": 2}, root.Children[2].Value()); diff != "" {
		t.Error(diff)
	}
}

func TestLimits(t *testing.T) {
	variables := map[string]string{"BIG": strings.Repeat("x", 100_000)}
	for _, tt := range []struct {
		cause        string
		within, past int
		text         func(n int) string
	}{
		{"32 levels", 30, 40, func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }},
		{"32 levels", 0, 1, func(n int) string { return "a: &a [" + strings.Repeat("*a", n) + "]" }},
		{"50000 values", 10, 25, func(n int) string {
			text := "a0: &a0 x\n"
			for i := range n {
				text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
			}
			return text
		}},
		{"2 MiB", 10, 100_000, func(n int) string { return "a: " + strings.Repeat("${BIG}", n) }},
		{"2 MiB", 10, 100, func(n int) string { return "a: &a ${BIG}\nb: [" + strings.Repeat("*a,", n) + "]" }},
		{"2 MiB", 10, 100, func(n int) string { return "? " + variables["BIG"] + "\n: {" + strings.Repeat("a: 1,", n) + "}" }},
	} {
		if _, err := Parse(tt.text(tt.within), variables); err != nil {
			t.Errorf("within %s: %v", tt.cause, err)
		}
		if _, err := Parse(tt.text(tt.past), variables); err == nil || !strings.Contains(err.Error(), tt.cause) {
			t.Errorf("past %s: %v", tt.cause, err)
		}
	}
}

func TestEditChangesOnlyItsLines(t *testing.T) {
	path := []string{"t", "k"}
	set := func(value any) func(string) (string, error) {
		return func(text string) (string, error) { return Set(text, path, value) }
	}
	unset := func(text string) (string, error) { return Unset(text, path) }
	add := func(text string) (string, error) { return Append(text, path, nil, "new") }
	for _, tt := range []struct {
		edit          func(string) (string, error)
		before, after string
	}{
		{set(2), "", "t:\n  k: 2\n"},
		{set(2), "# only a comment", "# only a comment\nt:\n  k: 2\n"},
		{set(2), "# c\n{}\n", "# c\n{t: {k: 2}}\n"},
		{set(2), "t: # c\n  # k: 1\nz: 1\n", "t: # c\n  k: 2\n  # k: 1\nz: 1\n"},
		{set(2), "t: {a: 1} # c\n", "t: {a: 1, k: 2} # c\n"},
		{set(2), "t.k: 1\n", "t.k: 2\n"},
		{set(2), "t:\n    a:   1\n\n# next\nz: 1\n", "t:\n    a:   1\n    k: 2\n\n# next\nz: 1\n"},
		{set(2), "t:\n  # above\n  k: 1 # beside\n  # below\n\n  z: 1\n", "t:\n  # above\n  k: 2 # beside\n  # below\n\n  z: 1\n"},
		{set(2), "t:\n  k:\n  - a\n  - b\n  z: 1\n", "t:\n  k: 2\n  z: 1\n"},
		{set(2), "a: &a {k: 1}\nt:\n  <<: *a\n", "a: &a {k: 1}\nt:\n  <<: *a\n  k: 2\n"},
		{set([]string{"a"}), "t:\n  k: [] # c\n", "t:\n  k: # c\n    - a\n"},
		{set("a\n\nb"), "t:\n  k: |\n    old\n  z: 1\n", "t:\n  k: |-\n    a\n\n    b\n  z: 1\n"},
		{unset, "t:\n  # above\n  k: [\n    a,\n  ]\n  z: 1\n", "t:\n  # above\n  z: 1\n"},
		{unset, "t:\n  k: 1\n", "t:\n"},
		{unset, "t: {a:   1}\n", "t: {a:   1}\n"},
		{unset, "# c\n", "# c\n"},
		{add, "t:\n  k: []\n", "t:\n  k:\n    - new\n"},
		{add, "t:\n  k:\n  - new\n", "t:\n  k:\n  - new\n"},
		{add, "t:\n  k: # c\n    # why\n    - a # d\n    # - b\nz: 1\n", "t:\n  k: # c\n    # why\n    - a # d\n    - new\n    # - b\nz: 1\n"},
	} {
		if got, err := tt.edit(tt.before); got != tt.after || err != nil {
			t.Errorf("%q became %q, %v; want %q", tt.before, got, err, tt.after)
		}
	}

	for _, tt := range []struct {
		edit func(string) (string, error)
		text string
	}{
		{set(2), "t: &t\n  k: 1\nz: *t\n"},
		{set(2), "t:\n  k: &k 1\nz: *k\n"},
		{set(2), "a: &a {k: 1}\nt: *a\n"},
		{set(2), "t: 1\n"},
		{unset, "a: &a {k: 1}\nt:\n  <<: *a\n"},
		{add, "t:\n  k: a\n"},
		{add, "a: &a {k: [old]}\nt:\n  <<: *a\n"},
	} {
		if got, err := tt.edit(tt.text); err == nil || !strings.Contains(err.Error(), "by hand") {
			t.Errorf("%q became %q, %v; want a refusal", tt.text, got, err)
		}
	}
}

// yaml.v3's own decoder and a plain map are the oracle.
func TestRandomEditsKeepValuesAndComments(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []any{1, true, "off", "", "a: b # c", " x\ny\n", "*", "- é", []any{}, []any{"a", "#b"}}
	for range 50 {
		text := "# one\n\na: # two\n    # three\n    x: 1\n\n    y: [1]\n    # four\nb: {x: 1} # five\n# six\n"
		want := map[string]any{"a.x": 1, "a.y": []any{1}, "b.x": 1}
		for range 12 {
			path := []string{string("abc"[random.IntN(3)]), string("xyz"[random.IntN(3)])}
			before, name := text, strings.Join(path, ".")
			var err error
			if n := random.IntN(len(values) + 3); n < len(values) {
				text, err = Set(text, path, values[n])
				want[name] = values[n]
			} else {
				text, err = Unset(text, path)
				delete(want, name)
			}
			var sections map[string]map[string]any
			if err != nil || yaml.Unmarshal([]byte(text), &sections) != nil {
				t.Fatalf("editing %s to %q: %v, in:\n%s", name, want[name], err, before)
			}
			got := map[string]any{}
			for section, entries := range sections {
				for key, value := range entries {
					got[section+"."+key] = value
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%s\nin:\n%s", diff, text)
			}
			for _, comment := range []string{"# one", "# two", "# three", "# four", "# five", "# six"} {
				if strings.Count(text, comment) != 1 {
					t.Fatalf("%q was lost or doubled from:\n%s\nto:\n%s", comment, before, text)
				}
			}
		}
	}
}
