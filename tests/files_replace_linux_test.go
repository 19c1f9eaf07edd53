package tests

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// A filesUser is a user whose configured backend is under test.
type filesUser struct {
	*testenv.User
	rt      *runtime.Runtime
	session *runtime.Session
	// home, if set, takes the place of the sandbox's.
	home string
}

func newFilesUser(u *testenv.User, rt *runtime.Runtime) filesUser {
	return filesUser{User: u, rt: rt, session: rt.Session("")}
}

// there runs a script in the sandbox, and here on this machine, in the project.
func (u filesUser) there(text string) string {
	u.T.Helper()
	if u.home != "" {
		text = "HOME=" + u.home + "\n" + text
	}
	return output(u.T, u.rt, "", "(set -e\n"+text+"\n)")
}

func (u filesUser) here(text string) string {
	u.T.Helper()
	cmd := exec.Command("bash", "-ec", text)
	cmd.Dir = u.Project
	printed, err := cmd.CombinedOutput()
	if err != nil {
		u.T.Fatalf("%s: %v: %s", text, err, printed)
	}
	return strings.TrimSuffix(string(printed), "\n")
}

func (u filesUser) put(from, to string) error {
	return errorOf(u.session.PutFiles(u.T.Context(), from, to, plainly))
}

func (u filesUser) get(from, to string) error {
	return errorOf(u.session.GetFiles(u.T.Context(), from, to, plainly))
}

func wantText(t testing.TB, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got\n%.2000s\nwant\n%.2000s", got, want)
	}
}

// fakeSandboxes differ in their transport and their tools.
var fakeSandboxes = map[string]func(*testing.T) *meteredBox{
	"duplex": func(t *testing.T) *meteredBox { return newMeteredBox(t, abi.Duplex) },
	"simple": func(t *testing.T) *meteredBox { return newMeteredBox(t, abi.Simple) },
	"busybox": func(t *testing.T) *meteredBox {
		busybox, err := exec.LookPath("busybox")
		if err != nil {
			t.Skip(err)
		}
		b := newMeteredBox(t, abi.Duplex)
		b.Path = t.TempDir()
		for tool := range strings.FieldsSeq(busyBoxTools) {
			noError(t, os.Symlink(busybox, b.Path+"/"+tool))
		}
		b.Path += ":/usr/bin:/bin"
		return b
	},
	"no tar or find": func(t *testing.T) *meteredBox {
		b := newMeteredBox(t, abi.Duplex)
		b.Path = t.TempDir()
		for _, tool := range testhost.ImagePrograms() {
			if path, err := exec.LookPath(tool); err == nil && tool != "tar" && tool != "find" {
				noError(t, os.Symlink(path, b.Path+"/"+tool))
			}
		}
		return b
	},
}

func onFakeSandboxes(t *testing.T, test func(*testing.T, filesUser)) {
	t.Parallel()
	for name, open := range fakeSandboxes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := open(t)
			test(t, newFilesUser(b.user, b.rt))
		})
	}
}

// onAllSandboxes gives a test a new folder in each kind of sandbox.
func onAllSandboxes(t *testing.T, test func(t *testing.T, u filesUser, dir string)) {
	inFolder := func(t *testing.T, u filesUser) {
		dir := u.there("mktemp -d ~/files.XXXXXX")
		defer u.there("rm -rf " + dir)
		test(t, u, dir)
	}
	onFakeSandboxes(t, inFolder)
	t.Run("jail", func(t *testing.T) {
		t.Parallel()
		testenv.NeedJail(t)
		u := testenv.NewUser(t)
		u.Configure("terminal: {backend: jail}")
		inFolder(t, newFilesUser(u, u.Open()))
	})
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		u := newDockerUser(t)
		inFolder(t, newFilesUser(u.User, u.rt))
	})
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		u := newSSHUser(t)
		inFolder(t, newFilesUser(u.User, u.rt))
	})
}

func TestReplacedFilesKeepOwnerModeAndLinks(t *testing.T) {
	const (
		prepare = `mkdir -p d/sub; cd d; for f in private linked sub/owned; do echo 'old and longer' >$f; done
			chmod 600 private; chmod 640 linked; chmod 754 sub/owned; ln linked ../other
			echo untouched >../target; ln -s ../target link
			chown 1234:2345 linked sub/owned 2>/dev/null || true`
		describe = `stat -c '%n %u:%g %a %h' d/private d/linked d/sub/owned; ls -A . d d/sub`
		contents = `cat d/private d/linked other d/sub/owned d/link target`
	)
	onAllSandboxes(t, func(t *testing.T, u filesUser, dir string) {
		cd := "cd " + dir + "; "
		u.here(`mkdir -p in/sub; for f in private linked link sub/owned; do echo $f >in/$f; done`)
		u.there(cd + prepare)
		before := u.there(cd + describe)
		noError(t, u.put("in/.", dir+"/d"))
		wantText(t, u.there(cd+describe+";"+contents), before+"\nprivate\nlinked\nlinked\nsub/owned\nlink\nuntouched")

		noError(t, u.put("in/link", dir+"/d/private"))
		for _, name := range []string{"linked", "sub/owned"} {
			noError(t, errorOf(u.session.WriteFile(t.Context(), dir+"/d/"+name, strings.NewReader("a longer edit\n"), plainly)))
		}
		const edited = "\nlink\na longer edit\na longer edit\na longer edit\nlink\nuntouched"
		wantText(t, u.there(cd+describe+";"+contents), before+edited)

		u.there(cd + "chmod 666 d/private d/linked d/sub/owned")
		u.here(prepare)
		u.here("mv other d/other; ln -s d/other other") // a get reaches no name outside its destination
		before = u.here(describe)
		noError(t, u.get(dir+"/d", "."))
		wantText(t, u.here(describe+";"+contents), before+edited)
		noError(t, u.get(dir+"/target", "d/private"))
		wantText(t, u.here(describe+"; cat d/private"), before+"\nuntouched")
	})
}

func TestAFolderReachesNoHardLinkOutsideIt(t *testing.T) {
	onFakeSandboxes(t, func(t *testing.T, u filesUser) {
		u.there(`mkdir app; echo theirs >app/lib; echo same >app/same`)
		u.here(`mkdir app store; echo ours >store/lib; echo same >store/same; ln store/* app`)
		noError(t, u.get("app", "."))
		wantText(t, u.here(`cat app/lib store/lib; stat -c %h app/same`), "theirs\nours\n2")
		// Here the user has chosen the name.
		noError(t, u.get("app/lib", "app/same"))
		wantText(t, u.here(`cat store/same`), "theirs")
	})
}

func TestNewFoldersInASharedOneAreShared(t *testing.T) {
	onFakeSandboxes(t, func(t *testing.T, u filesUser) {
		const prepare, modes = `mkdir -m 2775 shared; umask 022; mkdir -p t/sub; touch t/sub/{1..20}`, `stat -c %a shared/t shared/t/sub`
		u.here(prepare)
		u.there(prepare)
		noError(t, u.put("t", "shared"))
		noError(t, u.get("t", "shared"))
		wantText(t, u.there(modes)+"\n"+u.here(modes), "2755\n2755\n2755\n2755")
	})
}

func TestFoldersWithAwkwardEntriesComeBackWhole(t *testing.T) {
	onAllSandboxes(t, func(t *testing.T, u filesUser, dir string) {
		long := strings.Repeat("n", 200)
		for _, name := range []string{"-x", "@x", `a\tb`, "a\nl-b", "*", "new/new", "a-b/c", "a/b", "\xff", long + "/" + long} {
			u.Write(u.Project+"/in/"+name, name)
		}
		u.here(`cd in; ln -s $'x\n-y' odd; ln -s ../a-b/c a/up; ln -s ` + long + "/" + long + ` far; : >empty; chmod 777 empty`)
		noError(t, u.put("in", dir), u.put("in", dir))
		u.there("cd " + dir + "/in; ln a/b a/second")
		u.here("cp in/a/b in/a/second")
		noError(t, u.get(dir+"/in/.", "out"), u.get(dir+"/in/.", "out"))
		const list = `find . -printf '%p %m %l\n' | sort`
		wantText(t, u.here("diff -r --no-dereference in out; cd out; "+list), u.here("cd in; "+list))
	})
}

func TestTwoNamesOfOneFileCannotGetDifferentContent(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := newFilesUser(b.user, b.rt)
	for _, move := range []func(from, to string) error{u.put, u.get} {
		u.here("rm -rf in out; mkdir in out; echo 1 >in/a; echo 2 >in/b; echo old >out/a; ln out/a out/b")
		wantFileError(t, move(u.Project+"/in/.", u.Project+"/out"), "is a hard link")
		wantText(t, u.here("ls -A out; cat out/*; cp in/a in/b"), "a\nb\nold\nold")
		noError(t, move(u.Project+"/in/.", u.Project+"/out"))
		wantText(t, u.here("[ out/a -ef out/b ]; cat out/*"), "1\n1")
	}
}

func TestReplacedFileKeepsItsACL(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := newFilesUser(b.user, b.rt)
	// The owner and user 1 may read and write, and the group may do nothing.
	const name, nobody = "system.posix_acl_access", "\xff\xff\xff\xff"
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00" + nobody + "\x02\x00\x06\x00\x01\x00\x00\x00" +
		"\x04\x00\x00\x00" + nobody + "\x10\x00\x06\x00" + nobody + "\x20\x00\x00\x00" + nobody
	u.here("echo new >in; touch out")
	if err := syscall.Setxattr(u.Project+"/out", name, []byte(acl), 0); err != nil {
		t.Skipf("the file system has no ACLs: %v", err)
	}
	for _, move := range []func(from, to string) error{u.put, u.get} {
		u.here("echo old >out")
		noError(t, move(u.Project+"/in", u.Project+"/out"))
		kept := make([]byte, len(acl))
		noError(t, errorOf(syscall.Getxattr(u.Project+"/out", name, kept)))
		wantText(t, string(kept)+u.here("cat out"), acl+"new")
	}
}

func TestParallelWritesLeaveOneWholeFile(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.sh("echo >~/f")
	var writers sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d"} {
		writers.Go(func() {
			for range 3 {
				if _, err := b.session.WriteFile(t.Context(), "~/f", strings.NewReader(strings.Repeat(letter, 1<<18)), plainly); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	got := fileText(b.Home + "/f")
	wantText(t, got, strings.Repeat(got[:1], 1<<18))
	wantTree(t, b.Home, "f")
}

// mountOn mounts until the test ends.
func mountOn(t *testing.T, source, target, kind string, flags uintptr, options string) {
	if err := syscall.Mount(source, target, kind, flags, options); err != nil {
		t.Skipf("nothing can be mounted: %v", err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(target, syscall.MNT_DETACH) }) // the test's own clean-up would fail
}

func TestFilesMergeOverMounts(t *testing.T) {
	onFakeSandboxes(t, func(t *testing.T, u filesUser) {
		in, out := u.Project+"/in/.", u.Project+"/out"
		u.here("mkdir -p in/small in/z out/small; echo old | tee out/a out/mounted >elsewhere")
		mountOn(t, "tmpfs", out+"/small", "tmpfs", 0, "size=256k")
		mountOn(t, u.Project+"/elsewhere", out+"/mounted", "", syscall.MS_BIND, "")
		u.here("echo old >out/small/f; ln out/small/f out/small/second")
		const state = "find out | sort; cat out/a elsewhere out/small/*"
		for _, move := range []func(from, to string) error{u.put, u.get} {
			// The smaller size can arrive, but cannot also be written into the linked file.
			for _, size := range []string{"1M", "160k"} {
				before := u.here(state)
				u.here("echo new | tee in/a in/mounted >in/z/f; head -c " + size + " /dev/zero >in/small/f")
				wantFileError(t, move(in, out), "disk is full")
				wantText(t, u.here(state), before)
			}
			u.here("echo new >in/small/f")
			noError(t, move(in, out))
			wantText(t, u.here("cat out/a elsewhere out/small/second out/z/f; find out -name '.hermbox*'"), "new\nnew\nnew\nnew")
			u.here("echo old | tee out/a elsewhere >out/small/f; rm -r out/z")
		}
	})
}

func TestPutThatFailsAtTheEndIsUndone(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.standIn("mv", `[[ ${*: -1} != ./z/ || $3 != */new/* ]] || { echo 'No space left on device' >&2; exit 1; }; exec /bin/mv "$@"`)
	u := newFilesUser(b.user, b.rt)
	u.here(`mkdir -p in/added in/z out/z; for f in a linked link added/f z/f; do echo new >in/$f; done
		echo old | tee out/a out/linked >out/z/f; ln out/linked other; ln -s a out/link`)
	const state = `find out other -printf '%p %y %l\n' | sort; stat -c '%i %h' out/a other; cat out/a other out/z/f`
	before := u.here(state)
	wantFileError(t, u.put("in/.", u.Project+"/out"), "disk is full")
	wantText(t, u.here(state), before)
}

func TestFilesOfAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		t.Skip("only root can make another user's files")
	}
	u := filesUser{User: ordinaryUser(t)}
	u.here(`mkdir -p in/z out/z; : >empty; : >in/empty; echo new | tee in/a in/b in/c in/z/f >new
		echo old | tee out/a out/empty out/z/f shared >theirs`)
	user := asOrdinaryUser(u.User)
	files := func(action, from, to string) error {
		cmd := hermbox(u.User, "files", action, "--backend", "local", from, to)
		cmd.SysProcAttr = user
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, said)
		}
		return nil
	}
	const state = `find . -printf '%p %U %m %s\n' | sort; cat out/a theirs`
	u.here("chown 0:0 shared theirs; chmod 666 shared; chmod 0 empty")
	for _, action := range []string{"put", "get"} {
		fails := func(from, to, words string) {
			t.Helper()
			before := u.here(state)
			wantFileError(t, files(action, from, to), words)
			wantText(t, u.here(state), before)
		}
		fails("empty", "out/a", "permission")
		fails("empty", "absent/deeper/", "permission")
		fails("new", "theirs", "permission")
		u.here("chmod 0 in/empty")
		fails("in/.", "out", "in/empty")
		u.here("chmod 644 in/empty; chmod 555 out/z")
		fails("in/.", "out", "permission")
		u.here("chmod 755 out/z; chmod 0 in/z")
		fails("in/.", "out", "in/z")
		u.here("chmod 755 in/z; echo old >shared")

		u.here("echo same >" + action + "-same; chmod 444 " + action + "-same; echo same >same; ln " + action + "-same " + action + "-link")
		noError(t, files(action, "same", action+"-same"))
		fails("new", action+"-same", "remove it first")

		noError(t, files(action, "new", "shared"))
		wantText(t, u.here("stat -c '%u:%g %a' shared; cat shared"), "0:0 666\nnew")
	}
	noError(t, files("put", "in/.", "out"))
	wantText(t, u.here("cat out/a out/empty out/z/f"), "new\nnew")
}

// Writing in place would reach a hard link's other names, so a jail must not be able to plant one.
func TestJailCannotPlantAHardLink(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/tools/script", "mine")
	u.Configure("terminal: {backend: jail, jail_read: [~/tools]}")
	linked := output(t, u.Open(), "", "cp "+u.Home+"/tools/script copy; ln copy control; ln "+u.Home+"/tools/script planted; ls")
	if !slices.Equal(strings.Fields(linked), []string{"control", "copy"}) {
		t.Errorf("the workspace holds %q", linked)
	}
}

func TestFolderThatChangesIsNotKept(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"grows": "echo more >>sub/f", "goes": "rm sub/f", "becomes a link": "ln -sf ~/.ssh/f sub/f",
		"gets a link on the way": "rm -r sub; ln -s ~/.ssh sub", "stays": ":",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newMeteredBox(t, abi.Duplex)
			b.standIn("tar", change+`; exec /bin/tar "$@"`)
			b.sh("cd; mkdir -p d/sub .ssh; echo public | tee d/a d/b >d/sub/f; echo secret >.ssh/f")
			if _, err := b.session.GetFiles(t.Context(), "~/d", ".", plainly); name == "stays" {
				wantTree(t, b.user.Project, "d", "d/a", "d/b", "d/sub", "d/sub/f")
			} else {
				wantFileError(t, err, "changed while")
				wantTree(t, b.user.Project)
			}
		})
	}
}
