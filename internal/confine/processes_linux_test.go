package confine

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/runtime/backend"
)

func TestOrdinaryProgramsWork(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, withRename, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		f.need("python3", "script", "tmux", "strace", "ps", "ipcmk")
		for script, want := range map[string]string{
			`python3 -c 'import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))'`: "[1]",
			`script -qc 'echo >/dev/tty; tty' /dev/null`:                                "/dev/pts/",
			`SHELL=/bin/sh tmux new -d -s one && tmux ls && tmux kill-server`:           "one: 1 windows",
			`strace -e exit_group true`:                                                 "exited with 0",
			`ipcmk -M 4096 && ipcs -m`:                                                  "4096",
			`cat <(echo one) /dev/stdin <<<two | cat /dev/fd/0`:                         "one\ntwo",
			`ps -o comm= -p 1,$$ | wc -l`:                                               "2",
			`ls /sys/devices/system/cpu`:                                                "cpu0",
		} {
			if got := f.works(script); !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q", script, got, want)
			}
		}
	})
}

func TestStartedIsGivenThePidOnTheHost(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		f := newFixture(t, 0)
		null := must(os.Open(os.DevNull))
		defer null.Close()
		// Nor is a command's size limited to one packet.
		large := "LARGE=" + strings.Repeat("x", 100<<10)
		status, err := f.jails.Run(t.Context(), f.sandbox, backend.Command{
			Argv: []string{"/bin/sleep", "60"}, Env: []string{large, "ALSO_" + large},
			Files: []*os.File{null, null, null},
			Started: func(pid int) {
				f.await("the process has its environment", func() bool {
					env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
					return strings.HasSuffix(string(env), "ALSO_"+large+"\x00")
				})
				f.check(unix.Kill(-pid, unix.SIGTERM))
			},
		})
		if status != 128+int(unix.SIGTERM) || err != nil {
			t.Errorf("status %d, %v", status, err)
		}
	})
}

func TestNewAccessStaysWithTheServersOfTheOld(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		f := newFixture(t, 0)
		f.write(f.root+"/tools/file", "")
		narrow := f.access.Read
		f.access.Read = append(slices.Clip(narrow), f.root+"/tools")
		pid := f.works("cat ../tools/file; sleep 60 & echo $!")
		if full {
			f.serve("tcp", "localhost:8000")
			f.serve("unix", f.access.Home+"/socket")
		}
		f.access.Read = narrow
		if full {
			f.works("$probe dial tcp localhost:8000 && $probe dial unix ~/socket")
		}
		f.fails("cat ../tools/file", "cat /proc/"+pid+"/root$root/tools/file")
		f.works("kill " + pid)
	})
}

func TestCommandsCannotReachTheSupervisor(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		for _, k := range []kernel{0, withTruncate} {
			f := newFixture(t, k)
			f.need("prlimit")
			f.works("sleep 60 & kill $!; ulimit -n 100")
			supervisor := f.supervisor()
			f.stops(fmt.Sprint("kill -0 ", supervisor), fmt.Sprint("kill -0 -- -", supervisor),
				fmt.Sprint("prlimit --core=0 --pid ", supervisor))
			if full {
				f.stops(fmt.Sprint("grep -q ", supervisorName, " /proc/", supervisor, "/cmdline"))
			} else {
				f.stops(fmt.Sprintf("for task in /proc/%d/task/*; do kill -0 ${task##*/} && exit; done; false",
					supervisor))
			}
		}
	})
}

func TestSupervisorTakesNoRequestsFromAnotherJail(t *testing.T) {
	t.Parallel()
	f, other := newFullFixture(t, withScopes), newFullFixture(t, withScopes)
	other.works("true")
	f.access.Read = append(f.access.Read, other.root)
	f.stops("$probe begin " + other.sandbox.Dir + "/jail-????????????????")
}

func TestEveryProcessEndsWithTheJail(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		for how, end := range map[string]func(*fixture){
			"stopped":           func(f *fixture) { f.check(f.jails.Stop(f.sandbox)) },
			"supervisor killed": func(f *fixture) { kill(f.supervisor()) },
			"keeper killed":     func(f *fixture) { kill(children(f.supervisor())[0]) },
			"directory deleted": func(f *fixture) { f.check(os.RemoveAll(f.sandbox.Dir)) },
		} {
			f := newFixture(t, 0)
			f.works("(setsid sleep 60 &)")
			all := append(descendants(f.supervisor()), f.supervisor())
			if len(all) != 3 {
				t.Fatalf("the jail has the processes %v", all)
			}
			if !full {
				f.check(unix.Kill(all[0], unix.SIGSTOP)) // as a command could
			}
			end(f)
			if how == "stopped" && slices.ContainsFunc(all[:2], isRunning) {
				t.Error("Stop returned early")
			}
			f.await("the jail ends when "+how, func() bool { return !slices.ContainsFunc(all, isRunning) })
		}
	})
}

func TestJailLingersOnlyWhileItIsNeeded(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.works("true")
	supervisor := f.supervisor()
	f.access.Linger = time.Millisecond
	pid := f.works("sleep 60 & echo $!")
	time.Sleep(6 * tick)
	if !isRunning(supervisor) {
		t.Error("the jail ended while a process ran")
	}
	f.works("kill " + pid)
	f.await("an empty jail ends", func() bool { return !isRunning(supervisor) })
	f.works("true")
}

func TestProbeFindsWhatStandsInTheWay(t *testing.T) {
	t.Parallel()
	for why, obstruct := range map[string]func() error{
		"making namespaces": func() error { return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("1"), 0) },
		// As in a container.
		"mounting proc": func() error { return unix.Mount(os.DevNull, "/proc/version", "", unix.MS_BIND, "") },
	} {
		t.Run(strings.Fields(why)[0], func(t *testing.T) {
			t.Parallel()
			const user = 1000
			check := func(t *testing.T) {
				f := newFixture(t, 0)
				f.write(f.root+"/file", "")
				f.stops("cat ../file")
				if got := Probe(); got.Kind != LandlockOnly || KindOf(f.sandbox.Dir) != got.Kind ||
					!strings.Contains(got.Why, why) {
					t.Errorf("got %+v", got)
				}
			}
			if os.Getenv("HERMBOX_TEST_AS_"+strconv.Itoa(user)) != "" {
				check(t)
				return
			}
			inOwnNamespaces(t, 0, func(t *testing.T) {
				Probe() // while there is still a full jail
				if err := obstruct(); err != nil {
					t.Fatal(err)
				}
				inOwnNamespaces(t, user, check)
			})
		})
	}
}

func TestWithoutNamespacesOrLandlockNothingRuns(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		f := newFixture(t, 1)
		if _, _, err := f.try("touch ran"); err == nil || !strings.Contains(err.Error(), "cannot be confined") ||
			exists(f.work+"/ran") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAppArmorProfileParses(t *testing.T) {
	t.Parallel()
	parser, err := exec.LookPath("apparmor_parser")
	if err != nil {
		t.Skip(err)
	}
	base := t.TempDir()
	f := fixture{T: t}
	f.write(base+"/abi/4.0", "")
	f.write(base+"/tunables/global", "")
	version := string(must(exec.Command(parser, "--version").Output()))
	for _, path := range []string{"/usr/bin/hermbox", `/home/a b/"é"/[x]{y,z}*?^\#@{HOME}/hermbox`} {
		profile := AppArmorProfile(path)
		if strings.Contains(version, "version 3") { // which has no such rule
			profile = strings.Replace(profile, "userns,", "", 1)
		}
		cmd := exec.Command(parser, "--skip-kernel-load", "--skip-cache", "--base", base, "-I", base)
		cmd.Stdin = strings.NewReader(profile)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s\n%v: %s", profile, err, output)
		}
	}
}
