package confine

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Random lists of paths are given to a real jail, which must do just what Judge says.
func TestJudgeAgreesWithTheJail(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		versions := []kernel{0, withRename}
		if full {
			versions = append(versions, 1)
		}
		for _, k := range versions {
			testJudgeAgrees(newFixture(t, k), Probe().Kind)
		}
	})
}

func testJudgeAgrees(f *fixture, kind Kind) {
	var all, files []string
	for dir := range strings.FieldsSeq("a a/a a/a/a a/b b b/a") {
		dir = f.root + "/" + dir
		f.write(dir+"/file", "x")
		all, files = append(all, dir, dir+"/file"), append(files, dir+"/file")
	}
	files = append(files, "/etc/passwd", "/etc/shadow", "/usr/bin/env", "/dev/null")
	base, random := *f.access, rand.New(rand.NewPCG(1, uint64(f.jails.pretend)))
	some := func(most int) (list []string) {
		for range random.IntN(most + 1) {
			list = append(list, all[random.IntN(len(all))])
		}
		return list
	}
	for range 12 {
		a := base
		a.Read, a.Write, a.Hidden = slices.Concat(a.Read, some(3)), slices.Concat(a.Write, some(2)), some(3)
		a.Denied = slices.DeleteFunc(some(1), func(path string) bool {
			return holdsAny(path, a.Write) || kind != Full && paths.WithinAny(path, a.Write)
		})
		a.ReadOnly = some(2)
		*f.access = a

		var want strings.Builder
		for _, file := range files {
			verdict := Judge(a, kind, file)
			fmt.Fprintln(&want, file, verdict.Read, verdict.Write)
		}
		got := f.works(`can() { "$@" 2>/dev/null && echo true || echo false; }
			reading() { : <"$1"; }; writing() { : >>"$1"; }
			for file in ` + strings.Join(files, " ") + `; do
				echo $file $(can reading $file) $(can writing $file)
			done`)
		if got+"\n" != want.String() {
			f.Fatalf("Landlock %d, %+v:\ngot\n%s\nwant\n%s", f.jails.pretend, a, got, &want)
		}
	}
}

func TestNothingChangesOutside(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, withRename, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		f.write(f.root+"/read/file", "x")
		f.write(f.root+"/closed/file", "x")
		f.access.Read = append(f.access.Read, f.root+"/read")
		for _, dir := range []string{"../read", "../closed"} {
			f.stops("chmod 700 "+dir, "chmod 600 "+dir+"/file", "touch "+dir+"/file", "ln "+dir+"/file link; rm link",
				"$probe truncate "+dir+"/file", "$probe open-truncating "+dir+"/file")
		}
		// The last two would change nothing if they worked.
		f.fails("touch /proc/self/fd/0", "chmod 666 /dev/null", "cat /proc/sys/vm/swappiness >/proc/sys/vm/swappiness")
		for _, path := range []string{
			"/new", "/usr/new", "/etc/new", "/dev/new", "/var/new", "../new", "../closed/deep/new",
		} {
			output, _, _ := f.try("echo >" + path)
			if !strings.Contains(output, "Read-only file system") && !strings.Contains(output, "Permission denied") {
				t.Errorf("writing %s: %q", path, output)
			}
		}
		f.works("mkdir a b; touch a/file; $probe rename a/file b/file && chmod 600 b/file && $probe truncate b/file")
	})
}

func TestSeccompStandsInForTheRightToTruncate(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		f := newFixture(t, withRename)
		f.write(f.root+"/file", "x")
		f.access.Read = append(f.access.Read, f.root+"/file")
		f.stops("$probe truncate ../file", "$probe open-truncating ../file")
		f.prints("echo old >file; echo new >file; cat file", "new")
	})
}

func TestCommandsCannotUndoMounts(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		f.need("unshare")
		f.write(f.work+"/.env", "secret")
		f.access.Denied = []string{f.work + "/.env"}
		f.stops("unshare --user true")
		f.fails("umount .env", "unshare --mount true", "cat /proc/1/root$PWD/.env", "cat /../../$PWD/.env",
			"for task in /proc/1/task/*; do cat $task/root$PWD/.env && exit; done; false")
		f.prints(`grep -E '^(CapPrm|CapEff|CapAmb)' /proc/self/status | cut -f2 | sort -u`, "0000000000000000")
	})
}

func TestPrivatePlaces(t *testing.T) {
	t.Parallel()
	f := newFullFixture(t, 0)
	name := "/" + filepath.Base(f.root) + ".file"
	f.prints("echo $TMPDIR", "/tmp")
	for _, dir := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		f.works("[ ! -e " + dir + name + " ] && echo " + dir + " >" + dir + name)
		onHost := HostPath(*f.access, Full, dir+name)
		if got, _ := os.ReadFile(onHost); exists(dir+name) || (string(got) == dir+"\n") == (dir == "/dev/shm") {
			t.Errorf("%s is at %q on the host, which holds %q", dir, onHost, got)
		}
	}
	if got := HostPath(*f.access, Full, f.work+"/file"); got != f.work+"/file" {
		t.Errorf("the workspace is at %q", got)
	}
	f.prints("getent passwd $UID | cut -d: -f6", f.access.Home)
}

func TestALinkInTheJailsTmpLeadsNoMountAstray(t *testing.T) {
	t.Parallel()
	f, other := newFullFixture(t, 0), newFullFixture(t, 0)
	if filepath.Dir(other.root) != "/tmp" {
		t.Skip("the test's files are not in /tmp")
	}
	f.access.Read = append(f.access.Read, other.work)
	f.check(os.Symlink("/usr", HostPath(backend.Access{Temp: f.access.Temp}, Full, other.root)))
	if _, _, err := f.try("true"); err == nil || !strings.Contains(err.Error(), "cannot be put in") {
		t.Errorf("got %v", err)
	}
	f.check(os.Remove(f.access.Temp + "/" + filepath.Base(other.root)))
	f.works("ls " + other.work)
}

func TestALinkPutInAfterTheCheckIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, 0)
	f.write(f.root+"/real/file", "")
	f.check(os.Symlink("real", f.root+"/link"))
	for name, wantRefusal := range map[string]bool{"link": true, "real": false} {
		f.access.Read = []string{f.root + "/" + name}
		if _, _, err := f.try("true"); (err != nil) != wantRefusal {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestLinksLeadToWhatIsOpen(t *testing.T) {
	t.Parallel()
	f := newFullFixture(t, 0)
	f.write(f.root+"/versions/1/tool", "tool")
	f.write(f.root+"/dotfiles/rc", "rc")
	f.write(f.root+"/links/other", "")
	f.check(os.Symlink("../versions/1", f.root+"/links/current"))
	f.check(os.Symlink("dotfiles/rc", f.root+"/.rc"))
	f.access.Read, f.access.Links = []string{f.root + "/versions"}, []string{f.root + "/links/current"}
	f.prints("cat ../links/current/tool", "tool")
	f.stops("cat ../links/other", "test -L ../.rc")
}

// withOwnSystem runs a test as root, in each kind of jail, with an /etc and a /run that it may change.
func withOwnSystem(t *testing.T, test func(f *fixture, full bool)) {
	run := func(t *testing.T, full bool) { test(newFixture(t, 0), full) }
	for name, inKind := range map[string]func(*testing.T){
		"full":          func(t *testing.T) { run(t, true) },
		"landlock-only": func(t *testing.T) { jailkind.LandlockOnly(t, func(t *testing.T) { run(t, false) }) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if exists("/run/own") { // this is the innermost process
				inKind(t)
				return
			}
			inOwnNamespaces(t, 0, func(t *testing.T) {
				for _, dir := range []string{"/etc", "/run"} {
					if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=0755"); err != nil {
						t.Fatal(err)
					}
				}
				must(os.Create("/run/own")).Close()
				inKind(t)
			})
		})
	}
}

// startReader starts a process that stays in the jail, and returns a function that has it run a script.
func (f *fixture) startReader() func(script string) string {
	f.works(`while sleep 0.01; do
		[ -e script ] && mv script running && { . ./running >partial; mv partial output; }
	done >/dev/null 2>&1 &`)
	return func(script string) string {
		os.Remove(f.work + "/output")
		f.replace(f.work+"/script", script, 0o644)
		f.awaitFile(f.work + "/output")
		return string(must(os.ReadFile(f.work + "/output")))
	}
}

func TestCredentialsOfTheSystemStayClosed(t *testing.T) {
	t.Parallel()
	withOwnSystem(t, func(f *fixture, full bool) {
		const token = "Zq8x7Lm2Vb4Nc9Kd1Fg6Hs3"
		credentials := map[string]os.FileMode{
			"/etc/shadow": 0o644, "/etc/ssh/ssh_host_rsa_key": 0o600, "/etc/ssl/private/site.pem": 0o644,
			"/etc/hermes/.env": 0o644, "/etc/app/deep/database.yml": 0o640, "/etc/app/tls.key": 0o644,
			"/etc/pip.conf": 0o644, "/etc/npmrc": 0o644, "/etc/environment": 0o644,
		}
		content := map[string]string{
			"/etc/pip.conf":    "index-url = https://me:" + token + "@example.com\n",
			"/etc/npmrc":       "//example.com/:_authToken=" + token + "\n",
			"/etc/environment": "GITHUB_TOKEN=" + token + "\n",
		}
		var list []string
		for path, mode := range credentials {
			f.write(path, "")
			f.replace(path, content[path]+"x\n", mode)
			list = append(list, path)
		}
		f.write("/etc/app/deep/plain.yml", "plain")
		f.write("/etc/later/plain", "plain")
		f.write("/etc/gitconfig", "# password = "+token+"\n")
		f.works("cat /etc/app/deep/plain.yml /etc/gitconfig && ls /etc /etc/app")

		inBackground := f.startReader()
		for range 2 {
			for path := range credentials {
				f.stops("cat " + path)
			}
			if got := inBackground("cat " + strings.Join(list, " ")); got != "" {
				f.Errorf("a process that was running read %q", got)
			}
			for path, mode := range credentials {
				f.replace(path, content[path]+"y\n", mode)
			}
		}
		if full {
			f.replace("/etc/later/key", "x", 0o600)
			f.await("a new credential is closed", func() bool { return inBackground("cat /etc/later/*") == "plain" })
		}
		f.access.Read = append(f.access.Read, "/etc/pip.conf")
		f.works("cat /etc/pip.conf")
	})
}

func TestReplacedFilesOfTheSystemStayReadable(t *testing.T) {
	t.Parallel()
	withOwnSystem(t, func(f *fixture, full bool) {
		const resolver = "/run/resolver/stub.conf"
		f.access.Network = true // else a full jail has a resolver of its own
		f.write(resolver, "0")
		f.write("/run/resolver/other", "")
		f.write("/etc/group", "0")
		f.check(os.Symlink(".."+resolver, "/etc/resolv.conf"))
		inBackground := f.startReader()
		for _, content := range []string{"1", "2"} {
			f.replace(resolver, content, 0o644)
			f.replace("/etc/group", content, 0o644)
			f.write("/etc/new"+content+"/file", content)
			read, want := "cat /etc/resolv.conf /etc/group /etc/new"+content+"/file", strings.Repeat(content, 3)
			if full {
				f.await("a running process reads the new files", func() bool { return inBackground(read) == want })
			}
			f.prints(read, want)
		}
		f.stops("cat /run/resolver/other")
	})
}

func TestJudgeNamesTheRule(t *testing.T) {
	t.Parallel()
	access := backend.Access{
		Read: []string{"/home/u/tools"}, Write: []string{"/home/u/work", "/s/tmp"}, Temp: "/s/tmp",
		Hidden: []string{"/home/u", "/home/u/tools/token"},
		Denied: []string{"/home/u/work/.env"}, ReadOnly: []string{"/home/u/work/.git/hooks"},
	}
	for path, want := range map[string]Verdict{
		"/srv/x":                    {false, false, RuleNone, ""},
		"/usr/bin/x":                {true, false, RuleSystem, "/usr"},
		"/etc/ssl/private/x":        {false, false, RuleCredential, "/etc/ssl/private"},
		"/dev/null":                 {true, true, RuleDevice, "/dev/null"},
		"/tmp/x":                    {true, true, RulePrivate, "/tmp"},
		"/home/u/x":                 {false, false, RuleHidden, "/home/u"},
		"/home/u/tools/x":           {true, false, RuleRead, "/home/u/tools"},
		"/home/u/tools/token":       {false, false, RuleHidden, "/home/u/tools/token"},
		"/home/u/work/x":            {true, true, RuleWrite, "/home/u/work"},
		"/home/u/work/.env":         {false, false, RuleDenied, "/home/u/work/.env"},
		"/home/u/work/.git/hooks/x": {true, false, RuleReadOnly, "/home/u/work/.git/hooks"},
	} {
		if got := Judge(access, Full, path); got != want {
			t.Errorf("%s: got %+v, want %+v", path, got, want)
		}
	}
}
