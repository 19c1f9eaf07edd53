package shellword

import (
	"os/exec"
	"strings"
	"testing"
)

func TestAShellReadsBackTheSameWords(t *testing.T) {
	words := []string{"", "plain", "a b", "it's", `"\`, "$HOME", "`id`", "*", "~", "#", "a\nb", "{a,b}", "\xff", "x=1", ";"}
	output, err := exec.Command("bash", "-c", Join(append([]string{"printf", `%s\0`}, words...))).Output()
	if want := strings.Join(words, "\x00") + "\x00"; string(output) != want {
		t.Errorf("got %q, %v; want %q", output, err, want)
	}
}

func TestTheFirstWordIsAlwaysAProgram(t *testing.T) {
	for first, want := range map[string]string{"ls": "ls a=b", "X=1": "'X=1' a=b", "time": "'time' a=b"} {
		if got := Join([]string{first, "a=b"}); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
