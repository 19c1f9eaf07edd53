package tests

import (
	"os"
	"strings"
	"testing"
)

func TestDashboardAnswersWithEachScope(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	remove := func(session, dir string) *caller {
		v.Write(v.Project+"/"+dir+"/file", "")
		return v.start("exec", "--session", session, "--", "rm -rf "+dir)
	}
	// With no page open, there is nobody to wait for.
	v.wantExit(remove("a", "first"), 126)

	v.open(v.api.Dashboard)
	waiting := remove("a", "first")
	await(t, "the open page makes a question wait", func() bool {
		if waiting.hasEnded() {
			waiting = remove("a", "first")
		}
		return v.eval("document.title") == "(1) Allow rm -rf first? · hermbox"
	})
	waiting.leave()
	v.has(0, ".question")

	v.Configure("approvals: {queue: true}") // so that a pause of the server's withdraws nothing
	waiting = remove("a", "first")
	v.shows(".question", "rm -rf first", "session a", v.Project, "on local", "it is denied")
	v.enter(".question .deny")
	v.wantExit(waiting, 126)
	v.until("document.title === 'hermbox'")
	v.shows("#answered", "Denied", "rm -rf first")
	must(os.Stat(v.Project + "/first/file"))
	if !v.focused("#questions-heading") {
		t.Error("the focus did not go to the heading when its question went")
	}

	answer := func(session, dir, button string, status int) {
		t.Helper()
		v.has(0, ".question")
		waiting := remove(session, dir)
		v.shows(".question", "rm -rf "+dir)
		v.enter(".question ." + button)
		v.wantExit(waiting, status)
	}
	answer("a", "once", "once", 0)
	v.expand(sessionRow("a"))
	v.shows(sessionRow("a"), "approved once through the dashboard")
	answer("a", "once", "deny", 126)

	answer("a", "session", "session", 0)
	v.wantExit(remove("a", "session"), 0)
	answer("b", "session", "deny", 126)

	answer("a", "always", "always", 0)
	v.wantExit(remove("b", "always"), 0)

	v.Configure("approvals: {queue: true, allow_flag: false}")
	remove("a", "last")
	v.shows(".question", "rm -rf last", "hermbox approvals allow")
	v.has(1, ".question button")
}

func TestDashboardKeepsAClickFromAnotherQuestion(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.Configure("approvals: {queue: true}")
	v.open(v.api.Dashboard)
	v.shows("#summary", "local")
	first := v.start("exec", "--session", "a", "--", "rm -rf one")
	v.has(1, ".question")
	second := v.start("exec", "--session", "b", "--", "rm -rf two")
	v.has(2, ".question")
	v.has(0, ".question [aria-disabled]")
	v.tabTo(".question:first-child .once")
	x, y := v.middleOf(".question:first-child .once")

	// The page's animations time the guard, so it holds while they stand still.
	v.call("Animation.setPlaybackRate", params{"playbackRate": 0}, nil)
	strayInput := func(text string) {
		t.Helper()
		v.has(1, ".question")
		v.until("document.elementFromPoint(%v, %v).closest('.question').innerText.includes(%q)", x, y, text)
		v.until("document.elementFromPoint(%v, %v).matches('.once')", x, y)
		v.clickAt(x, y)
		if v.focused(".question *") {
			t.Fatalf("the focus went to %s", text)
		}
		v.tabTo(".question .once")
		v.press("Enter")
		if v.eval("clicks") != "0" || !strings.Contains(v.hermbox("approvals", "list"), text) {
			t.Fatalf("%s was answered", text)
		}
	}
	first.leave()
	strayInput("rm -rf two") // which has moved
	second.leave()
	v.has(0, ".question")
	third := v.start("exec", "--session", "c", "--", "rm -rf six")
	strayInput("rm -rf six") // which has arrived

	v.call("Animation.setPlaybackRate", params{"playbackRate": 1}, nil)
	v.has(0, ".question [aria-disabled]")
	v.call("Input.dispatchKeyEvent", params{"type": "keyDown", "key": "Enter", "text": "\r", "autoRepeat": true}, nil)
	if v.eval("clicks") != "0" {
		t.Fatal("a key that was held down answered")
	}
	v.clickAt(x, y)
	v.wantExit(third, 0)
}
