package tests

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

// A terminalJob is a job on a terminal, used through the built program.
type terminalJob struct {
	user author
	id   string
}

// terminalUser has only the system's programs, which a jail has too.
func terminalUser(t testing.TB, backend string, programs ...string) author {
	for _, name := range append(programs, "script") {
		if _, err := exec.LookPath("/usr/bin/" + name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
	var a author
	switch backend {
	case "docker":
		image := fmt.Sprintf("hermbox-test:%x", rand.Uint64())
		testhost.Docker(t).AddImage(t, image, append(testhost.ImagePrograms(), "script", "stty", "tty"))
		a.User = newDockerUser(t, "docker_image: "+image).User
	case "ssh":
		a.User = newSSHUser(t).User
	case "jail":
		testenv.NeedJail(t)
		fallthrough
	default:
		a.User = testenv.NewUser(t)
	}
	a.Environ = append(a.Environ, "TERMINAL_ENV="+backend, "PATH=/usr/bin:/bin")
	t.Cleanup(func() { _ = hermbox(a.User, "sessions", "purge").Run() }) // the peers go too, in the end
	return a
}

func (a author) startOnTerminal(text string) terminalJob {
	a.T.Helper()
	return terminalJob{a, a.hermbox("exec", "--background", "--tty", "--", text)}
}

// startShellOnTerminal returns a bash that is at its prompt.
func (a author) startShellOnTerminal() terminalJob {
	a.T.Helper()
	job := a.startOnTerminal("PS1='ready$ ' bash --norc")
	job.shows("ready$ ")
	return job
}

// shows returns the screen once it has some text.
func (j terminalJob) shows(text string) string {
	j.user.T.Helper()
	return j.user.hermbox("jobs", "screen", "--timeout", "60", "--until", text, j.id)
}

func (j terminalJob) send(keys string) {
	j.user.T.Helper()
	j.user.hermbox("jobs", "send", j.id, "--", keys)
}

// enter types a line, and returns the screen once it has some text.
func (j terminalJob) enter(line, until string) string {
	j.user.T.Helper()
	return j.user.hermbox("jobs", "send", "--enter", "--timeout", "60", "--until", until, j.id, "--", line)
}

func (j terminalJob) refuses(keys, words string) {
	j.user.T.Helper()
	if _, said := j.user.exits(126, hermbox(j.user.User, "jobs", "send", j.id, keys)); !strings.Contains(said, words) {
		j.user.T.Errorf("%q was refused with %q, want %q", keys, said, words)
	}
}

// keeper returns the pid of the process that keeps the job's screen, or zero.
func (j terminalJob) keeper() int {
	for _, file := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if args, _ := os.ReadFile(file); bytes.HasSuffix(args, []byte("keep-screen\x00"+j.id+"\x00")) {
			return must(strconv.Atoi(filepath.Base(filepath.Dir(file))))
		}
	}
	return 0
}

// filesWith returns the files under a directory that hold some text.
func filesWith(dir, text string) (found []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // files come and go
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				found = append(found, path)
			}
		}
		return nil
	})
	return found
}

// asksWhere prints where the terminal says that the cursor is.
const asksWhere = `stty -echo; printf '\033[5;9H\033[6n'; read -rd R at; stty echo; echo "at ${at#??}"`

func livesOnATerminal(t *testing.T, a author) {
	// Nothing asks after the job while it waits for the terminal's answer.
	a.awaitJob(a.startOnTerminal(asksWhere+`; [ "${at#??}" = '5;9' ] && exit 7`).id, 7)

	job := a.startShellOnTerminal()
	job.enter(`echo "$TERM $(stty size) $((6 * 7))" >/dev/tty`, "xterm-256color 40 120 42")
	job.enter(`sh -c 'echo "$((1 + 1)) sleep"; exec sleep 300'`, "2 sleep")
	job.send("Ctrl-C")
	job.enter(`echo "status $?"`, "status 130")
	job.enter(`printf '\033[31mlast \033[mwords%s\n' .; exit 3`, "last words.")
	a.awaitJob(job.id, 3)
	if screen := a.hermbox("jobs", "screen", job.id); !strings.Contains(screen, "\nlast words.\nexit") {
		t.Errorf("the last screen is %q", screen)
	}
	log := a.hermbox("jobs", "logs", job.id)
	if !strings.Contains(log, "\nlast words.\n") || strings.Contains(log, "\x1b") {
		t.Errorf("the log is %q", log)
	}
	if _, said := a.exits(1, hermbox(a.User, "jobs", "send", job.id, "late")); !strings.Contains(said, "has ended") {
		t.Errorf("typing to a job that has ended gives %q", said)
	}

	sleeper := a.startOnTerminal("echo up; sleep 300")
	sleeper.shows("up")
	a.hermbox("jobs", "kill", sleeper.id)
	a.awaitJob(sleeper.id, 143)
	sleeper.shows("up")
	await(t, "the keepers have gone", func() bool { return job.keeper() == 0 && sleeper.keeper() == 0 })
}

func TestTerminalJobIsAJob(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"local", "jail", "docker", "ssh"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			livesOnATerminal(t, terminalUser(t, backend))
		})
	}
	t.Run("python instead of script", func(t *testing.T) {
		t.Parallel()
		a := terminalUser(t, "local", "python3")
		a.Write(a.Home+"/bin/script", "#!/bin/sh\nexit 1\n")
		noError(t, os.Chmod(a.Home+"/bin/script", 0o755))
		a.Environ = append(a.Environ, "PATH="+a.Home+"/bin:/usr/bin:/bin")
		livesOnATerminal(t, a)
	})
}

func TestTerminalInAJailWithoutNamespaces(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		a := terminalUser(t, "jail", "python3")
		livesOnATerminal(t, a)
		usesPython(a)
	})
}

func TestTerminalIsRefusedWhereItCannotWork(t *testing.T) {
	t.Parallel()
	t.Run("no streams", func(t *testing.T) {
		t.Parallel()
		rt := testenv.NewUser(t).Open(fakebackend.New(abi.Simple, t.TempDir()))
		command := runtime.Command{Text: "true", Backend: "fake", Background: true, Terminal: true}
		if _, err := rt.Session("").Exec(t.Context(), command); abi.AsError(err).Kind != abi.Unsupported {
			t.Errorf("got %v", err)
		}
	})
	t.Run("no programs", func(t *testing.T) {
		t.Parallel()
		a := author{newDockerUser(t).User}
		a.Environ = append(a.Environ, "TERMINAL_ENV=docker")
		_, said := a.exits(125, hermbox(a.User, "exec", "--background", "--tty", "--", "true"))
		if !strings.Contains(said, "script or python3") || len(a.jobs()) > 0 {
			t.Errorf("got %q and %v", said, a.jobs())
		}
	})
}

func usesPython(a author) {
	job := a.startOnTerminal("python3")
	job.shows(">>> ")
	job.enter("halt = {'it\\'s': 6}; print('set', len(halt))", "set 1")
	job.enter("for key in halt:\n  print(key, halt[key] * 7)\n", "it's 42")
	job.enter("halt.clear(); n = 0; print('clear', len(halt))", "clear 0")
	job.enter("n += 1; print('count', n)", "count 1")
	job.enter("<Up>", "count 2\n>>>")
	job.send("<Ctrl-D>")
	a.awaitJob(job.id, 0)
}

func TestTerminalDrivesPython(t *testing.T) {
	t.Parallel()
	usesPython(terminalUser(t, "jail", "python3"))
}

func TestTerminalDrivesARebaseInAnEditor(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "jail", "git", "vi")
	const git = "git -c user.name=A -c user.email=a@example.com -c core.editor='vi -u NONE -i NONE -N -n'"
	a.hermbox("exec", "--", "git init -q; for n in one two three; do echo $n >$n; git add $n; "+
		git+" commit -qm $n; done")
	job := a.startOnTerminal(git + " rebase -i HEAD~2")
	job.shows("pick ")
	job.send("<Down>cwsquash<Esc>:wq<Enter>")
	job.shows("This is a combination of 2 commits")
	const message = "Shutdown isn't two steps\n\nreboot doesn't matter; it's \"one\" (now)"
	job.enter("ggdGi"+message+"<Esc>:wq", "Successfully rebased")
	a.awaitJob(job.id, 0)
	if got := a.hermbox("exec", "--", "git log --format=%B"); got != message+"\n\none" {
		t.Errorf("the history is %q", got)
	}
}

// longLived draws its title once, after which it prints more than a log keeps, a part at each key.
const longLived = `import curses
def main(screen):
    screen.addstr(0, 0, "the title", curses.A_REVERSE)
    part = 0
    while screen.getch() == curses.KEY_DOWN:
        part += 1
        for frame in range(320):
            for row in range(2, 39):
                screen.addstr(row, 0, "".join(chr(97 + (frame * 7 + x) % 26) for x in range(26)) * 4)
            screen.noutrefresh()
            curses.doupdate()
        screen.addstr(39, 0, f"part {part} is done")
        screen.redrawln(39, 1)
curses.wrapper(main)
`

func TestTerminalKeepsAFullScreenLongerThanTheLog(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local", "python3")
	a.Write(a.Project+"/program.py", longLived)
	job := a.startOnTerminal("echo before; python3 program.py")
	screen := job.shows("the title")
	for part := 1; !strings.HasPrefix(a.hermbox("jobs", "logs", job.id), "[... "); part++ {
		if part > 30 {
			t.Fatal("the log was never cut")
		}
		job.send("<Down>")
		screen = job.shows(fmt.Sprintf("part %d is done", part))
	}
	if rows := strings.Split(screen, "\n"); len(rows) != 40 || rows[0] != "the title" || len(rows[20]) != 104 {
		t.Errorf("the screen is %q", screen)
	}
	job.send("q")
	a.awaitJob(job.id, 0)
	if screen := a.hermbox("jobs", "screen", job.id); screen != "before" {
		t.Errorf("after the program, the screen is %q", screen)
	}
}

func TestTerminalFloodTakesBoundedRoom(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local")
	job := a.startOnTerminal(`yes "$(printf '%0100d' 0)" | head -c 30000000; echo over; read -r`)
	job.shows("over")
	var stored int64
	noError(t, filepath.Walk(a.Home, func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			stored += info.Size()
		}
		return nil
	}))
	_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", job.keeper())))), "VmHWM:")
	if kB := must(strconv.Atoi(strings.Fields(peak)[0])); stored > 8<<20 || kB > 150<<10 {
		t.Errorf("%d bytes are stored, and the keeper took %d kB", stored, kB)
	}
}

func TestTerminalWaitEndsOnAScreenThatNeverSettles(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local")
	job := a.startOnTerminal(`read -r; echo begun; while printf '\r%s' $((n++)); do sleep 0.01; done`)
	job.enter("", "begun")
	a.hermbox("jobs", "screen", "--settle", "--timeout", "0.3", job.id)
	a.exits(124, hermbox(a.User, "jobs", "screen", "--until", "never", "--timeout", "0.1", job.id))
}

func TestTerminalGetsTheKeysAroundAnInterrupt(t *testing.T) {
	t.Parallel()
	job := terminalUser(t, "local").startOnTerminal(`stty -isig; echo up; read -r; printf '%q\n' "$REPLY"; read -r`)
	job.shows("up")
	job.enter("a<Ctrl-C>b<Ctrl-C>c", `a\003b\003c`)
}

func TestTerminalScreenAndLogAreMasked(t *testing.T) {
	t.Parallel()
	const secret = "sk-first0half1second2half"
	a := terminalUser(t, "local")
	a.Write(a.Project+"/key", secret)
	a.Environ = append(a.Environ, "OPENAI_API_KEY="+secret)
	job := a.startOnTerminal(`k=$(<key); printf '%110s%s\n' '' $k; printf '%s\033[1m%s\n' ${k:0:9} ${k:9}
		fold -w 15 key; printf '\n%s\nend\n' ${k%f}; read -r`)
	for range 2 {
		for _, text := range []string{job.shows("end"), a.hermbox("jobs", "logs", job.id)} {
			// The last value differs from the secret, and so is the control.
			if strings.Count(text, "first0") != 1 || strings.Count(text, "second2") != 1 ||
				!strings.Contains(text, runtime.Mask) {
				t.Errorf("got %q", text)
			}
		}
		a.hermbox("jobs", "kill", job.id)
	}
	a.exits(124, hermbox(a.User, "jobs", "screen", "--until", secret, job.id))
	if files := filesWith(a.Profile, secret); len(files) > 0 {
		t.Errorf("the secret is in %q", files)
	}
}

func TestTerminalPasswordIsNotStored(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "jail", "python3")
	a.Write(a.Project+"/ask.py", `import getpass, sys, tty
name, word = input("Name: "), getpass.getpass()
tty.setcbreak(0)
print("Again: ", end="", flush=True)
print(name, len(word), word == sys.stdin.readline().strip())`)
	job := a.startOnTerminal("python3 ask.py")
	job.shows("Name: ")
	job.enter("O'Brien", "Password: ")
	job.send("$hun'ter")
	job.enter("2(two!!", "Again: ")
	job.enter("$hun'ter2(two!!", "O'Brien 15 True")
	if files := slices.Concat(filesWith(a.Root, "$hun"), filesWith(a.Root, "2(two")); len(files) > 0 {
		t.Errorf("the password is in %q", files)
	}
	if log := a.hermbox("log"); !strings.Contains(log, "O'Brien") || strings.Count(log, "[not shown]") != 3 {
		t.Errorf("the log is\n%s", log)
	}
}

func TestAPasswordThatIsTypedThroughARelayIsNotLogged(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local", "tmux")
	job := a.startOnTerminal(`tmux -S "$PWD/socket" -f /dev/null new 'read -sp Password: word' \; set destroy-unattached`)
	job.shows("Password:")
	for _, line := range []string{"hunter2(two", "rm -rf control"} {
		a.exits(126, hermbox(a.User, "jobs", "send", "--enter", job.id, line))
	}
	if log := a.hermbox("log"); strings.Contains(log, "hunter2") || !strings.Contains(log, "rm -rf control") {
		t.Errorf("the log is\n%s", log)
	}
	a.hermbox("jobs", "kill", job.id)
}

func TestTerminalKeysNeedApproval(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local", "python3")
	a.Configure(`approvals: {deny: ["touch denied*"]}`)
	a.Write(a.Project+"/kept/file", "")
	job := a.startShellOnTerminal()
	job.refuses("touch early<Enter>rm -rf kept<Enter>", "needs approval")
	job.refuses("touch denied<Enter>", "approvals.deny")
	job.send("touch den")
	job.refuses("ied<Enter>", "approvals.deny")

	// A keeper that takes over does not know what has been typed, and the job does not notice.
	for keeper := job.keeper(); keeper != 0; keeper = job.keeper() {
		_ = syscall.Kill(keeper, syscall.SIGKILL) // one that found the job taken may have ended by itself
		awaitGone(t, strconv.Itoa(keeper))
	}
	job.shows("ready$ touch den")
	job.refuses("ied<Enter>", "needs approval")
	job.send("<Ctrl-C>")
	job.shows("^C\nready$")
	job.refuses("<Up><Enter>", "history")

	job.enter("python3", ">>> ")
	job.refuses("import os; os.system('touch denied')<Enter>", "approvals.deny")
	job.enter("import pty; pty.spawn(['env', 'PS1=inner' + '$ ', 'bash', '--norc'])", "inner$ ")
	job.refuses("rm -rf kept<Enter>", "needs approval")
	job.refuses("!!<Enter>", "history")
	if entries := must(os.ReadDir(a.Project)); len(entries) != 1 || entries[0].Name() != "kept" {
		t.Errorf("the project has %v", entries)
	}

	a.hermbox("jobs", "send", "--approve", "--enter", job.id, "rm -rf kept; echo gone $?")
	job.shows("gone 0")
	attach := hermbox(a.User, "jobs", "attach", job.id)
	attach.Stdin = strings.NewReader("touch denied\n")
	if _, said := a.exits(1, attach); !strings.Contains(said, "for a person") {
		t.Errorf("attach with piped input says %q", said)
	}
}

func TestTerminalWhoseFilesAreGoneSaysSo(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local")
	job := a.startShellOnTerminal()
	noError(t, os.RemoveAll(a.Home+"/.hermbox-jobs"))
	for _, args := range [][]string{{"jobs", "screen", job.id}, {"jobs", "send", job.id, "hunter2"}} {
		if _, said := a.exits(1, hermbox(a.User, args...)); !strings.Contains(said, "out of date") {
			t.Errorf("%q says %q", args, said)
		}
	}
	a.hermbox("jobs", "kill", job.id)
}

func TestTerminalSurvivesADroppedConnection(t *testing.T) {
	t.Parallel()
	terminalUser(t, "local") // for its programs
	u := newSSHUser(t)
	relay := testhost.NewRelay(t, "tcp", u.server.Address)
	u.set("ssh_port: " + strings.TrimPrefix(relay.Address, "127.0.0.1:"))
	a := author{u.User}
	a.Environ = append(a.Environ, "TERMINAL_ENV=ssh")
	t.Cleanup(func() { _ = hermbox(a.User, "sessions", "purge").Run() }) // the peer goes too, in the end
	job := a.startShellOnTerminal()
	job.enter("n=6; echo set $n", "set 6")
	relay.Cut()
	if screen := job.enter("echo $((n * 7))", "42"); strings.Count(screen, "set 6") != 1 {
		t.Errorf("the screen is %q", screen)
	}
}

const asksName = `read -rp 'Name? ' name; echo "hello $name"; read -r`

func TestTerminalThroughGoAndHTTP(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local")
	rt := a.Open()
	result := must(rt.Session("").Exec(t.Context(), runtime.Command{Text: asksName, Background: true, Terminal: true}))
	wait := console.Wait{Until: "Name? ", Timeout: time.Minute}
	want := console.Screen{Text: "Name?", Rows: 40, Columns: 120, CursorRow: 1, CursorColumn: 7}
	if got := must(rt.JobScreen(t.Context(), result.Job, wait)); got.Screen != want || !got.Terminal {
		t.Errorf("got %+v", got)
	}
	wait.Until = "hello <Up>"
	typing := runtime.Typing{Keys: console.Keys{Text: "<Up>", Literal: true, Enter: true}, Wait: wait}
	if got := must(rt.SendToJob(t.Context(), result.Job, typing)); got.Screen.Text != "Name? <Up>\nhello <Up>" {
		t.Errorf("got %+v", got)
	}

	s := serve(a.User)
	path := "/v1/jobs/" + s.exec(map[string]any{"command": asksName, "background": true, "tty": true}).Job
	s.call("GET", path+"/screen?timeout=60&until="+url.QueryEscape("Name? "), nil)
	var got runtime.JobScreen
	sent := s.call("POST", path+"/send", arguments{"text": "Ada", "enter": true, "until": "hello Ada", "timeout": 60})
	if noError(t, json.Unmarshal(sent, &got)); got.Screen.Text != "Name? Ada\nhello Ada" || got.State != "running" {
		t.Errorf("got %s", sent)
	}
}

func TestTerminalThroughMCP(t *testing.T) {
	t.Parallel()
	a := terminalUser(t, "local")
	a.Write(a.Project+"/build/file", "")
	var asked []string
	answer := "deny"
	client := mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked = append(asked, request.Params.Message)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": answer}}, nil
		},
	})
	m := model{t, must(client.Connect(t.Context(), &mcp.CommandTransport{Command: hermbox(a.User, "mcp")}, nil))}
	defer m.Close()
	start := arguments{"command": "PS1='ready$ ' bash --norc", "background": true, "tty": true}
	id := decoded[runtime.Result](m, "terminal", start).Job
	m.calls("jobs", arguments{"action": "screen", "job": id, "until": "ready$ "}, true, `"text":"ready$"`)
	remove := arguments{"action": "send", "job": id, "text": "rm -r build; echo gone $?\n", "until": "gone 0"}
	m.calls("jobs", remove, false, "the user denied")
	answer = "once"
	m.calls("jobs", remove, true, `ready$ rm -r build; echo gone $?\ngone 0`)
	if len(asked) != 2 || !strings.Contains(asked[1], "rm -r build") {
		t.Errorf("the user was asked %q", asked)
	}
}
