package tests

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

func TestAProgramLeavesNothingForTheCallersShell(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	// It asks what hermbox itself will, ahead of its own questions, and leaves modes set.
	const text = `printf '\e[5n\e[6n\e[5n\e[c\e]2;planted\a\e[21t\e[?1049h\e[?1000h\e[?25l\e[c\e]52;c;?\a\e]0;open'`

	control := u.onTerminal(t, exec.Command("bash", "-c", text))
	control.exits(0)
	if left := control.unread(); !strings.Contains(left, "planted") {
		t.Fatalf("without hermbox, the shell would read only %q", left)
	}

	c := u.onTerminal(t, u.bash(text))
	c.exits(0)
	if left := c.unread(); left != "" {
		t.Errorf("the shell would read %q", left)
	}
	wantWords(t, c.all(), "\x1b]2;planted\a", "\x1b[c", "\x1b[?1049l", "\x1b[?1000l", "\x1b[?25h")
	if found := regexp.MustCompile("\x1b\\[21t|\x1b\\]52|\x1b\\]0;open").FindString(c.all()); found != "" {
		t.Errorf("the terminal was given %q", found)
	}

	// While it runs, it hears the answers.
	c = u.onTerminal(t, u.bash(`stty raw -echo; printf '\e[6n'; read -r -d R; echo "at ${REPLY:2}"`))
	c.expect("at 3;7")
	c.exits(0)
}

func TestAProgramInAPipelineLeavesTheKeysToAPager(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	c := u.atPrompt(t)
	c.send(`$hermbox run bash -c 'echo; until [[ -e done ]]; do sleep 0.02; done' | ` +
		`{ read -r; stty -a </dev/tty | grep -o '.icanon'; ` +
		`read -rn1 -p is$((6*7)) </dev/tty; echo "<$REPLY>"; touch done; }` +
		"\r")
	c.expect(" icanon\r\nis42")
	c.send("q")
	c.expect("(?s)<q>.*outside> ")
}

func TestAProgramInTheBackgroundLeavesTheTerminalAlone(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	c := u.atPrompt(t)
	c.send(`$hermbox run bash -c 'printf "\e[cis$((6*7))\n"; read -r; echo "<$REPLY>"' &` + "\r")
	c.expect("is42\r")
	c.send("echo is$((6*8)); fg\r")
	c.expect("(?s)is48\r.*REPLY")
	c.send("mine\r")
	c.expect("(?s)<mine>.*outside> ")
	if strings.Contains(c.all(), "\x1b[c") {
		t.Error("a question was put to the terminal while the shell read it")
	}
}

func TestAProgramThatIgnoresAHangUpIsKilled(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	c := u.onTerminal(t, u.bash(`trap '' HUP; echo $$ >pid; `+untilKilled))
	c.expect("ready")
	wantNoError(t, "killing hermbox", c.cmd.Process.Kill())
	u.awaitTrue(t, `[[ ! -e /proc/$(<pid) && ! $(ls -A /tmp "$TMPDIR") =~ hermbox-run ]]`)
}

func TestAProgramOutlastsTheTimeoutAndTheIdleLimit(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	u.Configure("terminal: {timeout: 1, lifetime_seconds: 1}")
	if said, status := u.says(t, "run", "bash", "-c", "sleep 2.5; echo alive"); said != "alive\n" || status != 0 {
		t.Errorf("status %d after %q", status, said)
	}
	logged, _ := u.says(t, "log", "--json")
	wantWords(t, logged, `"command":"bash -c 'sleep 2.5; echo alive'"`, `"status":"started"`, `"exit_code":0`)

	u.Write(u.Managed+"/config.yaml", "terminal: {timeout: 1}")
	if said, status := u.says(t, "run", "sleep", "50"); status != 124 || !strings.Contains(said, "administrator") {
		t.Errorf("under a pinned timeout, status %d after %q", status, said)
	}
}

func TestAProgramIsConfinedAsACommandIs(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	u.Write(u.Home+"/canary", "the canary's text")
	must(exec.Command("git", "init", "-q", u.Project).Output())
	u.Environ = append(u.Environ, "SOME_TOKEN=q7Zx91kfT03vBn5w")
	c := u.onTerminal(t, u.bash(`echo "[$SOME_TOKEN]"; echo evil >.envrc; cat "$1"`, u.Home+"/canary"))
	c.exits(1)
	wantWords(t, c.all(), "[]", ".envrc", "terminal.jail_read")
	if _, err := os.Stat(u.Project + "/.envrc"); err == nil || strings.Contains(c.all(), "canary's text") {
		t.Errorf("the file has the error %v, after %q", err, c.all())
	}
}

func TestAHostIsNotAskedAboutWhileAProgramRuns(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "listed.example", "other.example")
		j.net.ServeWeb(t, sayHost)
		j.set("network_allow: [listed.example]")
		var stdout bytes.Buffer
		result := must(j.Open().Session("").Run(t.Context(), runtime.Program{
			Backend: "jail", Args: []string{"curl", "-s", "https://listed.example", "https://other.example"},
			Console: console.Console{Stdout: &stdout},
			Ask: func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
				t.Errorf("it was asked %+v", question)
				return runtime.Once, nil
			},
		}))
		if stdout.String() != "listed.example\n" || !hasNotice(result, "`hermbox network allow other.example`") {
			t.Errorf("got %q and %+v", &stdout, result)
		}
	})
}

func TestAProgramsOutputIsMasked(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	u.Environ = append(u.Environ, "SOME_TOKEN=q7Zx91kfT03vBn5w")
	u.Write(u.Project+"/file", "<q7Zx91kfT03vBn5w>")
	said, _ := u.says(t, "run", "bash", "-c", `head -c 5 file; sleep 0.1; tail -c +6 file`)
	wantWords(t, said, "<"+runtime.Mask+">", runtime.MaskedNotice)

	c := u.onTerminal(t, u.bash(`cat file; read -r`))
	c.expect(regexp.QuoteMeta("<" + runtime.Mask + ">"))
	c.send("q7Zx") // which could begin it, and is shown all the same
	c.expect("q7Zx")
	c.send("\r")
	c.exits(0)
}

func TestProgramsAndApproval(t *testing.T) {
	t.Parallel()
	u := newProgramUser(t, testenv.NewUser(t))
	refused := func(words string, cmd *exec.Cmd) {
		t.Helper()
		var said bytes.Buffer
		cmd.Stdin, cmd.Stderr = strings.NewReader("touch ran\n"), &said
		if status := u.finish(t, cmd); status != 126 || !strings.Contains(said.String(), words) {
			t.Errorf("%q: status %d after %q", cmd.Args, status, &said)
		}
		if os.Remove(u.Project+"/ran") == nil {
			t.Errorf("%q ran", cmd.Args)
		}
	}
	runs := func(args ...string) {
		t.Helper()
		if said, status := u.says(t, args...); status != 0 || os.Remove(u.Project+"/ran") != nil {
			t.Errorf("%q: status %d after %q", args, status, said)
		}
	}
	runs("run", "touch", "ran")
	refused("needs approval", u.command("run", "rm", "-rf", "build"))
	refused("needs approval", u.command("shell")) // whose input nobody has seen

	shell := u.command("shell", "--approve")
	shell.Stdin = strings.NewReader("touch ran; exit 3")
	if status := u.finish(t, shell); status != 3 || os.Remove(u.Project+"/ran") != nil {
		t.Errorf("an approved shell ended with %d", status)
	}

	u.Configure("approvals: {mode: 'off', deny: ['git push*']}")
	refused("approvals.deny", u.command("run", "--approve", "git", "push"))
	refused("approvals.deny", u.command("run", "touch", "ran"))
	runs("run", "--approve", "touch", "ran")

	u.Configure("")
	u.Write(u.Managed+"/config.yaml", "approvals: {deny: ['git push*']}")
	refused("person", u.command("run", "--approve", "touch", "ran"))
	refused("person", u.command("shell", "--approve"))
	c := u.onTerminal(t, u.command("run", "touch", "ran"))
	c.expect(`\[d\] `)
	c.send("s\r")
	c.exits(0)
	runs("run", "touch", "ran")
}

func TestAFloodCostsBoundedMemory(t *testing.T) {
	t.Parallel()
	u := jailedProgramUser(t)
	// One escape sequence that takes long to end, and then more than the limit through a pipe.
	cmd := u.bash(`stty raw -echo <&2; echo ready >&2; read -rn1
		{ printf '\e]0;'; head -c 8M /dev/zero; printf '\a'; } >&2; head -c 256M /dev/zero; echo over >&2; read -rn1`)
	cmd.Stdout = io.Discard
	c := u.onTerminal(t, cmd)
	peak := func() int {
		status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid)))
		return must(strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1])))
	}
	c.expect("ready")
	before := peak()
	c.send("a")
	c.expect("over")
	if grown := peak() - before; grown > 96<<10 {
		t.Errorf("hermbox grew by %d KiB", grown)
	}
	c.send("b")
	c.exits(0)
}

func TestRunSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	runOn := func(transport abi.Transport, on console.Console) error {
		session := testenv.NewUser(t).Open(fakebackend.New(transport, t.TempDir())).Session("")
		_, err := session.Run(t.Context(), runtime.Program{
			Backend: fakebackend.Name, Args: []string{"cat"}, Console: on,
		})
		return err
	}
	terminal := &console.Terminal{Keys: strings.NewReader(""), Screen: io.Discard}
	for transport, words := range map[abi.Transport]string{
		abi.Simple: "no live streams", abi.Duplex: "cannot give a program a terminal",
	} {
		err := runOn(transport, console.Console{Terminal: terminal})
		if err == nil || abi.AsError(err).Kind != abi.Unsupported || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: %v", transport, err)
		}
	}
	// This backend prints a banner.
	var stdout, stderr bytes.Buffer
	err := runOn(abi.Duplex, console.Console{Stdin: strings.NewReader("a"), Stdout: &stdout, Stderr: &stderr})
	if err != nil || stdout.String() != "a" || stderr.Len() > 0 {
		t.Errorf("with no terminal, a duplex backend gave %q, %q, %v", &stdout, &stderr, err)
	}

	u := newProgramUser(t, testenv.NewUser(t))
	for args, words := range map[string]string{
		"run":                    "the program is missing",
		"shell bash":             "one argument too many",
		"run --backend= true":    "--backend is empty",
		"run --cwd nowhere true": "does not exist or cannot be entered",
	} {
		if said, status := u.says(t, strings.Fields(args)...); status == 0 || !strings.Contains(said, words) {
			t.Errorf("%s: status %d after %q", args, status, said)
		}
	}
}
