package hostfuncs

import "testing"

func TestPathHasAnyLetterCaseOnlyOnWindows(t *testing.T) {
	env := []string{"PATH=first", "Path=second", "PATHEXT=.EXE"}
	for goos, want := range map[string]string{"windows": "second", "linux": "first"} {
		if got := pathOf(env, goos); got != want {
			t.Errorf("on %s it is %q", goos, got)
		}
	}
}
