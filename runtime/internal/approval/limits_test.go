package approval

import (
	"runtime/debug"
	"slices"
	"strings"
	"testing"
)

// fill repeats unit to a mebibyte.
func fill(unit string) string { return strings.Repeat(unit, 1<<20/len(unit)) }

func largeScripts() map[string]string {
	return map[string]string{
		"short lines":   fill("ls\n") + "ls",
		"lines":         fill("cp -r src/a.txt build/b.txt\n"),
		"and":           fill("cd somewhere && ") + "true",
		"pipeline":      fill("sort -u | ") + "cat",
		"arguments":     "touch " + fill("file.txt "),
		"heredoc":       "cat > a <<END\n" + fill("some text with $a variable\n") + "END",
		"shell heredoc": "bash <<'END'\n" + fill("echo some words here\n") + "END",
		"loops":         strings.Repeat("for d in a b c; do rm \"$d\"; done\n", 5000),
		"functions":     "f() { ls \"$1\"; }; " + fill("f something-rather-long\n"),
		"python":        "python3 <<'END'\n" + fill("print('some words here')\n") + "END",
	}
}

func excessiveScripts() map[string]string {
	return map[string]string{
		"size":          fill("ls\n") + fill("ls\n") + fill("ls\n"),
		"subshells":     fill("( "),
		"substitutions": fill("$("),
		"blocks":        fill("{ "),
		"parameters":    fill("${a:-"),
		"arithmetic":    "echo $((" + fill("("),
		"sum":           "echo $((" + fill("1+") + "1))",
		"tests":         "[[ " + fill("! "),
		"closed":        strings.Repeat("( ", 300) + "ls" + strings.Repeat(" )", 300),
		"wrappers":      fill("env ") + "ls",
		"evals":         strings.Repeat("eval ", 2000) + "ls",
		"braces":        "echo " + strings.Repeat("{a,b}", 64),
		"open braces":   "echo " + fill("{"),
		"shared input":  "{ " + strings.Repeat("sh; ", 1000) + "} <<END\n#" + fill("a") + "\nEND",
	}
}

func TestLargeScriptsAreExaminedToTheEnd(t *testing.T) {
	for name, script := range largeScripts() {
		got := withoutCheckpoint(standard).Check(script + "\nreboot")
		if !slices.Equal(got.Rules, []string{"shutdown"}) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestPastALimit(t *testing.T) {
	// Unchecked, the nested scripts need hundreds of megabytes of stack.
	defer debug.SetMaxStack(debug.SetMaxStack(32 << 20))
	for name, script := range excessiveScripts() {
		if got := standard.Check(script); got.Decision != Ask || !slices.Contains(got.Rules, "too-complex") {
			t.Errorf("%s: got %v", name, got)
		}
		if got := (Policy{Deny: []string{"git push*"}, SkipGuards: true}).Check(script); got.Decision != Deny {
			t.Errorf("%s, with a deny rule: got %v", name, got)
		}
	}
}

func TestFiftyLevelsAreWithinTheLimit(t *testing.T) {
	script := strings.Repeat("echo $(", 50) + "reboot" + strings.Repeat(")", 50)
	if got := standard.Check(script); !slices.Equal(got.Rules, []string{"shutdown"}) {
		t.Errorf("got %v", got)
	}
}

func BenchmarkLimits(b *testing.B) {
	policy := standard
	policy.Deny = []string{"git push*", "*terraform destroy*"}
	for _, scripts := range []map[string]string{largeScripts(), excessiveScripts()} {
		for name, script := range scripts {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					policy.Check(script)
				}
			})
		}
	}
}
