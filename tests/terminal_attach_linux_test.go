package tests

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/runtime/console"
)

func (j terminalJob) attach() *callersTerminal {
	return newCallersTerminal(j.user.T).start(hermbox(j.user.User, "jobs", "attach", j.id), (*exec.Cmd).Start)
}

func attachesForAPassword(t *testing.T, a author) {
	job := a.startOnTerminal(`read -rsp 'Password: ' word; echo; echo "${#word} letters on $(stty size)"
		until [ "$(stty size)" = '20 70' ]; do sleep 0.05; done; echo resized; read -r; echo bye; exit 5`)
	job.shows("Password: ")
	person := job.attach()
	person.expect("Password:")
	person.send("hunter2two\r")
	person.expect("10 letters on 30 100")
	person.resize <- console.Size{Rows: 20, Columns: 70}
	person.expect("resized")
	person.send("\x1d")
	person.exits(0)

	seen := job.shows("resized") + a.hermbox("jobs", "logs", job.id) + a.hermbox("log") + person.all()
	if files := filesWith(a.Root, "hunter2"); len(files) > 0 || strings.Contains(seen, "hunter2") {
		t.Errorf("the password is in %q, or in %q", files, seen)
	}
	person = job.attach()
	person.expect("10 letters")
	person.send("\r")
	person.expect("bye")
	person.exits(5)
}

func TestAttachedPersonTypesAPassword(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"local", "jail", "docker", "ssh"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			attachesForAPassword(t, terminalUser(t, backend))
		})
	}
}

func TestAttachInAJailWithoutNamespaces(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) { attachesForAPassword(t, terminalUser(t, "jail")) })
}

func TestAttachedJobLeavesNothingOnThePersonsTerminal(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "jail")
	job := a.startOnTerminal(`stty -echo; echo UP; read -r
		printf '\033]0;planted\a\033[21t\033[6n\033[c\033]52;c;eA==\a\033[>1u\033[?1004h\033[?2004h\033[?25l'
		echo done; sleep 300`)
	person := newCallersTerminal(t)
	before := person.modes()
	person.start(hermbox(a.User, "jobs", "attach", job.id), (*exec.Cmd).Start)
	person.expect("UP")
	person.send("\r")
	person.expect(`(?s)done.*\x1b\[\?2004h|\x1b\[\?2004h.*done`) // which a person's pasting needs
	person.send("\x1d")
	person.expect(`(?s)\x1b\[\?2004l.*\x1b\[\?1049l.*\x1b\[\?25h`)
	person.exits(0)
	for _, sequence := range []string{"planted", "[21t", "[6n", "[c", "]52", ">1u", "1004"} {
		if strings.Contains(person.all(), sequence) {
			t.Errorf("%q reached the terminal: %q", sequence, person.all())
		}
	}
	if unread := person.unread(); unread != "" || person.modes() != before {
		t.Errorf("the terminal has the input %q and the modes %+v, not %+v", unread, person.modes(), before)
	}
}

func TestLineThatAPersonBeganNeedsApproval(t *testing.T) {
	t.Parallel()
	job := terminalUser(t, "local").startShellOnTerminal()
	person := job.attach()
	person.expect(`ready\$`)
	person.send("rm -rf ")
	person.expect("rm -rf")
	person.send("\x1d")
	person.exits(0)
	job.refuses("src<Enter>", "needs approval")

	person = job.attach()
	person.expect("rm -rf")
	person.send("\x03\x1d")
	person.exits(0)
	job.shows("^C\nready$")
	job.enter("echo $((6 * 7))", "42")
}
