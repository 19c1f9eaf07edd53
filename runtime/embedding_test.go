package runtime_test

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheManualShowsTheExamplesThatRun(t *testing.T) {
	page, pageErr := os.ReadFile("../docs/embedding.md")
	source, sourceErr := os.ReadFile("example_test.go")
	if err := errors.Join(pageErr, sourceErr); err != nil {
		t.Fatal(err)
	}
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(page, -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, block := range blocks {
		if !strings.Contains(words(source), words(block[1])) {
			t.Errorf("this is not in example_test.go:\n%s", block[1])
		}
	}
}
