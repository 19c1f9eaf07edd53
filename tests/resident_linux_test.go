package tests

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// A residentUser has run enough commands to have a resident process. On local, that is each command's parent.
type residentUser struct {
	*cliUser
	pid string
}

func newResidentUser(t *testing.T, prepare ...func(*cliUser)) *residentUser {
	if !strings.Contains(string(must(os.ReadFile("/proc/thread-self/status"))), "NoNewPrivs:\t0") {
		t.Skip("a process with no_new_privs uses no resident process")
	}
	u := &residentUser{cliUser: &cliUser{User: testenv.NewUser(t), t: t}}
	for _, step := range prepare {
		step(u.cliUser)
	}
	u.awaitResident()
	return u
}

func (u *residentUser) awaitResident() {
	u.pid = u.parent() // which may have to build the program
	await(u.t, "a resident process serves", func() bool {
		previous := u.pid
		u.pid = u.parent()
		return u.pid == previous
	})
}

func (u *residentUser) parent() string { return strings.TrimSpace(u.exec("echo $PPID").Stdout) }

// inShell runs a script in which "$0" is the program.
func (u *residentUser) inShell(script string) string {
	u.t.Helper()
	said, err := inProject(u.User, "bash", "-c", script, u.command().Path).CombinedOutput()
	if err != nil {
		u.t.Fatalf("%s: %v\n%s", script, err, said)
	}
	return string(said)
}

// startSleeping returns a run whose command has begun under the resident process, and that command's id.
func (u *residentUser) startSleeping(stderr io.Writer) (_ *exec.Cmd, pid string) {
	cmd := u.command("exec", "--timeout=20", "--", "echo $PPID $$; exec sleep 20")
	cmd.Stderr = stderr
	printed := bufio.NewReader(must(cmd.StdoutPipe()))
	noError(u.t, cmd.Start())
	ids := strings.Fields(must(printed.ReadString('\n')))
	u.t.Cleanup(func() { signalProcess(ids[1], syscall.SIGKILL) })
	if ids[0] != u.pid {
		u.t.Fatalf("the command's parent is %s, and not %s", ids[0], u.pid)
	}
	return cmd, ids[1]
}

func signalProcess(pid string, signal syscall.Signal) {
	if alive(pid) {
		_ = syscall.Kill(must(strconv.Atoi(pid)), signal) // it may have ended just now
	}
}

func TestWhichRunsAResidentProcessServes(t *testing.T) {
	t.Parallel()
	needPrograms(t, "setpriv")
	u := newResidentUser(t)
	// Each script prints how many parents the commands of three runs had.
	const parents = `{ for i in 1 2 3; do %s -- 'echo $PPID'; done; } | sort -u | wc -l`
	for run, want := range map[string]string{
		`"$0" exec`:                        "2",
		`HERMBOX_NO_RESIDENT=1 "$0" exec`:  "3",
		`setpriv --no-new-privs "$0" exec`: "3",
		`"$0" exec --stdin </dev/null`:     "3",
		`RUN=$i "$0" exec`:                 "2",
		`https_proxy=p$i "$0" exec`:        "3",
		`GOMAXPROCS=$i "$0" exec`:          "3",
		`"$0" exec --overlay timeout=$i$i`: "2",
	} {
		// A profile of its own, since two identities may want the same slot.
		script := `export HERMES_HOME=$(mktemp -dp ~); mkdir "$HERMES_HOME/hermbox"; ` + strings.Replace(parents, "%s", run, 1)
		if got := strings.TrimSpace(u.inShell(script)); got != want {
			t.Errorf("%s: %s parents, want %s", run, got, want)
		}
	}
}

func TestIdleResidentProcessesMakeWay(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	// There are more identities than slots.
	got := u.inShell(`for i in {1..33}; do for _ in 1 2; do TZ=UTC$i "$0" exec -- 'tr "\0" " " </proc/$PPID/cmdline; echo'; done; done`)
	if served := strings.Count(got, "hermbox-resident "); served != 33 {
		t.Errorf("%d second runs were served:\n%s", served, got)
	}
}

func TestAResidentProcessHandsDownOnlyWhatItsCallerHas(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	u.Write(u.Project+"/sub/file", "")
	got := u.inShell(`ulimit -Sn 500; umask 022; export COLOUR=red
		show() { "$0" exec -- 'echo $COLOUR ${PWD##*/} $(umask) $(ulimit -Sn) $(ulimit -f) $(($(nice) > 18))'; }
		show; show; show
		(COLOUR=blue; show); (cd sub; show); (umask 077; show); (ulimit -Sn 400; show); (ulimit -f 9999; show)
		(renice -n 19 $BASHPID >/dev/null; show); show`)
	const usual = "red project 0022 500 unlimited 0\n"
	want := usual + usual + usual + "blue project 0022 500 unlimited 0\nred sub 0022 500 unlimited 0\n" +
		"red project 0077 500 unlimited 0\nred project 0022 400 unlimited 0\nred project 0022 500 9999 0\n" +
		"red project 0022 500 unlimited 1\n" + usual
	if got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestAResidentProcessTakesOnEachCallersVariables(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	for _, backend := range []string{"local", "jail"} {
		u := newResidentUser(t)
		u.Configure("terminal: {env_passthrough: [COLOUR], timeout: '${LIMIT}', backend: " + backend + "}")
		u.Write(u.Project+"/copy", pluginToken)
		got := u.inShell(`export LIMIT=20
			show() { "$0" exec -- 'echo ${COLOUR-none} ${EDITOR-none} $(cat copy)' 2>&1; }
			show >/dev/null; show
			COLOUR=red EDITOR=ed show; COLOUR=blue NEW_TOKEN=$(<copy) show | grep none; show
			LIMIT=soon show | grep -c "whole number"; show`)
		const usual = "none none " + pluginToken + "\n"
		if want := usual + "red ed " + pluginToken + "\nblue none [REDACTED]\n" + usual + "1\n" + usual; got != want {
			t.Errorf("on %s, got\n%swant\n%s", backend, got, want)
		}
	}
}

func TestAResidentProcessShowsNoEarlierCallersSecret(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	got := u.inShell(`export HERMES_HOME=$(mktemp -dp ~); for i in 1 2 3; do OLD_TOKEN=canary "$0" exec -- true; done
		"$0" exec -- 'cat /proc/$PPID/cmdline /proc/$PPID/environ; true'`)
	if !strings.Contains(got, "hermbox-resident") || strings.Contains(got, "canary") {
		t.Errorf("got %q", got)
	}
}

func TestACommandRunsInPosixMode(t *testing.T) {
	t.Parallel()
	got := newResidentUser(t).inShell(`export POSIXLY_CORRECT=1; "$0" exec -- 'KEPT=yes; exit 3'; "$0" exec -- "echo $? \$KEPT"`)
	wantText(t, got, "3 yes\n")
}

func TestAJailWithholdsAVariableOnceItHoldsASecret(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	got := newResidentUser(t).inShell(`secret=Zq8vK2mXp9Lw4Rt7Yb3Nc; export MAVEN_OPTS=-Dx=$secret
		show() { "$0" exec --backend jail -- 'echo ${#MAVEN_OPTS}' 2>/dev/null; }
		show; show; DEPLOY_TOKEN=$secret show; show`)
	wantText(t, got, "25\n25\n0\n25\n")
}

func TestAResidentProcessKeepsNoneOfItsCallersFiles(t *testing.T) {
	t.Parallel()
	needPrograms(t, "flock")
	u := newResidentUser(t)
	got := u.inShell(`(flock 9; for i in 1 2 3; do "$0" exec -- '(: >&9) 2>/dev/null || echo closed'; done) 9>lock
		flock -w 30 lock echo free; "$0" exec -- cat <(echo named)`)
	if want := "closed\nclosed\nclosed\nfree\nnamed\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestAResidentProcessFollowsPolicy(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	u.Write(u.Profile+"/.env", "NEW_TOKEN="+pluginToken+"\n")
	u.Write(u.Project+"/copy", pluginToken)
	if got := u.exec("cat copy; echo; echo $PPID"); !got.Masked || !strings.HasSuffix(got.Stdout, "\n"+u.pid+"\n") {
		t.Errorf("after a secret was added: %+v", got)
	}
	u.Write(u.Managed+"/config.yaml", "approvals: {deny: ['touch *']}\n")
	if got := u.exec("touch file"); got.ExitCode != 126 {
		t.Errorf("after a rule was added: %+v", got)
	}
}

func TestEveryRunShowsAWarning(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	u.Configure("terminal: {timeuot: 5}\n")
	for range 4 {
		if said, err := u.try("exec", "--", "true"); err != nil || strings.Count(said, "timeuot") != 1 {
			t.Fatalf("got %q, %v", said, err)
		}
	}
}

func TestAResidentProcessAsksOnItsCallersTerminal(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	args := []string{"exec", "--", "rm -rf build; echo parent$((0))$PPID"}
	if shown, status := onTerminal(u.User, args, "[d] ", "o\n"); status != 0 || !strings.Contains(shown, "parent0"+u.pid) {
		t.Errorf("status %d after %q", status, shown)
	}
	if shown, status := onTerminal(u.User, args, "[d] ", "\x03"); status != 130 || strings.Contains(shown, "parent0") {
		t.Errorf("status %d after %q", status, shown)
	}
}

func TestHowAResidentRunEnds(t *testing.T) {
	t.Parallel()
	t.Run("interrupted", func(t *testing.T) {
		u := newResidentUser(t)
		cmd, command := u.startSleeping(nil)
		if other := u.parent(); other == u.pid {
			t.Error("it served two callers at once")
		}
		noError(t, cmd.Process.Signal(syscall.SIGTERM))
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || alive(command) {
			t.Errorf("got %v, and the command is alive: %v", cmd.ProcessState, alive(command))
		}
	})
	t.Run("the caller is killed", func(t *testing.T) {
		u := newResidentUser(t)
		cmd, command := u.startSleeping(nil)
		noError(t, cmd.Process.Kill())
		_ = cmd.Wait()
		if awaitGone(t, u.pid); !alive(command) {
			t.Error("the resident process outlasted the command")
		}
	})
	t.Run("the resident process is killed", func(t *testing.T) {
		u := newResidentUser(t)
		var said strings.Builder
		cmd, _ := u.startSleeping(&said)
		signalProcess(u.pid, syscall.SIGKILL)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 125 || !strings.Contains(said.String(), "ended while it ran") {
			t.Errorf("got %v after %q", cmd.ProcessState, &said)
		}
		u.awaitResident()
	})
	t.Run("the resident process hangs", func(t *testing.T) {
		u := newResidentUser(t)
		signalProcess(u.pid, syscall.SIGSTOP)
		got := u.exec("echo once >>runs")
		signalProcess(u.pid, syscall.SIGCONT)
		awaitGone(t, u.pid)
		if runs := string(must(os.ReadFile(u.Project + "/runs"))); got.ExitCode != 0 || runs != "once\n" {
			t.Errorf("got %+v and %q", got, runs)
		}
	})
	t.Run("the reader leaves", func(t *testing.T) {
		u := newResidentUser(t)
		got := u.inShell(`for i in 1 2 3; do "$0" exec --timeout=20 -- yes | head -1; echo ${PIPESTATUS[0]}; done`)
		if want := strings.Repeat("y\n141\n", 3); got != want {
			t.Errorf("got %q", got)
		}
	})
}

func TestAResidentProcessEndsWithItsProgram(t *testing.T) {
	t.Parallel()
	install := func(u *cliUser) {
		u.program = u.Root + "/hermbox"
		// Another process copies it, since a file that this one had open for writing could not be run.
		cmd := exec.Command("install", program(t, "../cmd/hermbox"), u.program)
		noError(t, cmd.Run())
	}
	u := newResidentUser(t, install)
	install(u.cliUser)
	if u.parent() == u.pid {
		t.Error("the old program served the new one's command")
	}
	awaitGone(t, u.pid)

	u.awaitResident()
	noError(t, os.RemoveAll(u.Profile+"/hermbox/resident"))
	awaitGone(t, u.pid)
}

func TestACommandCannotReadAResidentProcessOrItsCaller(t *testing.T) {
	t.Parallel()
	user := ordinaryUser(t)
	user.Environ = append(user.Environ, "SOME_TOKEN=canary-"+pluginToken)
	u := newResidentUser(t, func(u *cliUser) { u.User, u.attr = user, asOrdinaryUser(user) })
	// The control is the shell that is given the variable here.
	const find = `SOME_TOKEN=canary- sh -c 'grep -l "^HOME=$HOME" -z /proc/*/environ |
		xargs grep -l SOME_TOKEN=canary- | xargs -n1 dirname | xargs -I@ cat @/comm; true' 2>/dev/null`
	if got := strings.Fields(u.exec(find).Stdout); slices.Contains(got, "hermbox") || !slices.Contains(got, "sh") {
		t.Errorf("the secret was read from %q", got)
	}
}

// An import that is initialised late would cost each run several milliseconds, and fail nothing else.
func TestTheCallerLeavesBeforeTheLibrariesAreInitialised(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t, func(u *cliUser) { u.Environ = append(u.Environ, "GODEBUG=inittrace=1") })
	trace, err := u.try("exec", "--", "true")
	if err != nil || !strings.Contains(trace, "init os @") || strings.Contains(trace, "init unicode @") {
		t.Errorf("got %v after\n%s", err, trace)
	}
}

func TestAResidentProcessStaysInItsCallersDirectory(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	got := u.inShell(`mkdir old new; ln -s old current; cd current; export HERMES_HOME=$(mktemp -dp ~)
		show() { "$0" exec --backend local -- 'basename "$(pwd -P)"'; }
		show; show; show; ln -sfn new ../current; show`)
	if want := strings.Repeat("old\n", 4); got != want {
		t.Errorf("got %q", got)
	}
}

func TestAResidentProcessMasksTheSecretsOfANewCheckout(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	const token = "q8Zr3kT0vX1mB7nC4sD9fG2h"
	u.Write(u.Root+"/fresh/.env", "NEW_TOKEN="+token+"\n")
	u.Write(u.Root+"/fresh/sub/file", "")
	got := u.inShell(`cd ` + u.Root + `/fresh/sub; export HERMES_HOME=$(mktemp -dp ~)
		run() { "$0" exec --backend local -- "$1"; }
		run :; run :; run :; mkdir ../.git; run 'cat ../.env'`)
	if !strings.Contains(got, "NEW_TOKEN=") || strings.Contains(got, token) {
		t.Errorf("got %q", got)
	}
}

func TestAFileThatAVariableNamesByItsDescriptorCanBeRead(t *testing.T) {
	t.Parallel()
	u := newResidentUser(t)
	got := u.inShell(`export LIST=/dev/fd/9; for i in 1 2 3; do "$0" exec -- 'cat $LIST' 9<<<$i; done`)
	if got != "1\n2\n3\n" {
		t.Errorf("got %q", got)
	}
}

func TestEveryRunAsksAboutAHostThatAnEarlierOneRefused(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "wanted.example")
		j.net.ServeWeb(t, sayHost)
		j.WithDefaultBackend()
		fetch := []string{"exec", "--", "curl -s http://wanted.example/ | tr a-z A-Z"}
		for range 3 { // the last of them in a resident process
			onTerminal(j.User, fetch, "[d] ", "d\n")
		}
		if shown, _ := onTerminal(j.User, fetch, "[d] ", "o\n"); !strings.Contains(shown, "WANTED") {
			t.Errorf("got %q", shown)
		}
	})
}
