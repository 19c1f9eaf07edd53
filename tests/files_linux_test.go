package tests

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A meteredBox is a fake remote that is sent the cache, and counts the bytes on its channel.
type meteredBox struct {
	*fakebackend.Backend
	user     *testenv.User
	rt       *runtime.Runtime
	session  *runtime.Session
	received atomic.Int64
	homeless bool
}

const meteredConfig = "terminal:\n  backend: fake\n"

func newMeteredBox(t testing.TB, transport abi.Transport) *meteredBox {
	u := testenv.NewUser(t)
	u.Configure(meteredConfig)
	b := &meteredBox{Backend: fakebackend.New(transport, u.Root), user: u}
	b.rt = u.Open(b)
	b.session = b.rt.Session("")
	return b
}

func (b *meteredBox) Manifest() abi.Manifest {
	m := b.Backend.Manifest()
	m.Flags.CachePathBase = "~/.hermes"
	return m
}

func (b *meteredBox) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	created, err := b.Backend.Create(ctx, sandbox)
	if b.homeless {
		created.Home = ""
	}
	return created, err
}

func (b *meteredBox) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	stdout, copied := command.Files[1], make(chan struct{})
	command.Files = []*os.File{command.Files[0], w, command.Files[2]}
	go func() {
		defer close(copied)
		defer r.Close()
		_, _ = io.Copy(io.MultiWriter(onWrite(func(p []byte) error { b.received.Add(int64(len(p))); return nil }), stdout), r)
	}()
	exitCode, err := b.Backend.Execute(ctx, sandbox, command)
	w.Close()
	if ctx.Err() == nil {
		<-copied
	}
	return exitCode, err
}

func (b *meteredBox) sh(text string) string { return output(b.user.T, b.rt, "", text) }

// standIn puts a script in the place of one of the sandbox's tools.
func (b *meteredBox) standIn(tool, script string) {
	b.Path = b.user.Root + "/bin:/usr/bin:/bin"
	b.user.Write(b.user.Root+"/bin/"+tool, "#!/bin/bash\n"+script+"\n")
	noError(b.user.T, os.Chmod(b.user.Root+"/bin/"+tool, 0o755))
}

func noError(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func wantFileError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

// wantTree compares all the paths below dir.
func wantTree(t testing.TB, dir string, want ...string) {
	t.Helper()
	var got []string
	noError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if path != dir {
			got = append(got, path[len(dir)+1:])
		}
		return err
	}))
	if !slices.Equal(got, want) {
		t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}

func fileText(path string) string { return string(must(os.ReadFile(path))) }

func errorOf[T any](_ T, err error) error { return err }

var plainly runtime.FileOptions

const busyBoxTools = "cat chmod chown date dd find head ln ls mkdir mv readlink rm rmdir sha256sum tar touch"

func TestFilesWithBusyBoxTools(t *testing.T) {
	t.Parallel()
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		t.Skip(err)
	}
	b := newMeteredBox(t, abi.Duplex)
	for tool := range strings.FieldsSeq(busyBoxTools) {
		b.standIn(tool, "exec "+busybox+" "+tool+` "$@"`)
	}
	for _, c := range conformance.Cases() {
		if strings.Contains(c.Name, "goes in and comes out") || strings.Contains(c.Name, "is not read") {
			noError(t, c.Run(t.Context(), b.rt, fakebackend.Name))
		}
	}
}

func TestFilesOfManyBatches(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	for i := range 520 {
		b.user.Write(fmt.Sprintf("%s/in/%d/F%d\xff", b.user.Project, i%2, i), strings.Repeat("x", i%3*i))
	}
	b.user.Write(b.user.Project+"/in/0/large", strings.Repeat("large", 1<<20))
	noError(t, errorOf(b.session.PutFiles(t.Context(), "in", "~/deep/er", plainly)))
	noError(t, errorOf(b.session.GetFiles(t.Context(), "~/deep/er", "out/side", plainly)))
	if text, err := exec.Command("diff", "-r", b.user.Project+"/in", b.user.Project+"/out/side").CombinedOutput(); err != nil {
		t.Errorf("%v: %.300s", err, text)
	}
}

func TestFilesLeaveExistingModesAlone(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.Login = "umask 002"
	b.user.Write(b.user.Project+"/open/a", "a")
	noError(t, os.Chmod(b.user.Project+"/open", 0o777), os.Chmod(b.user.Project+"/open/a", 0o755|fs.ModeSetuid))
	b.sh("chmod 750 ~")
	noError(t, errorOf(b.session.PutFiles(t.Context(), "open/.", "~", plainly)))
	noError(t, errorOf(b.session.PutFiles(t.Context(), "open/a", "~/new/", plainly)))
	noError(t, errorOf(b.session.WriteFile(t.Context(), "~/a", iotest.OneByteReader(strings.NewReader("edited")), plainly)))
	if got := b.sh("stat -c %a ~ ~/new ~/new/a ~/a; cat ~/a"); got != "750\n755\n755\n755\nedited" {
		t.Errorf("got %q", got)
	}
}

func TestFilesInAFolderPassTheDenylist(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.sh(`cd; mkdir -p .ssh d/sub; head -c 500000 /dev/zero | tee .ssh/id >d/.env; mkfifo d/pipe; cd d; echo >kept
		ln -s ../kept sub/inside; ln -s . here; ln -s here/.. chain; ln -s ../../.. sub/up; ln -s /etc absolute`)
	got := must(b.session.GetFiles(t.Context(), "~", "copy", plainly))
	wantTree(t, b.user.Project+"/copy", "d", "d/here", "d/kept", "d/sub", "d/sub/inside")
	if len(got.Skipped) != 6 || b.received.Load() > 100_000 {
		t.Errorf("skipped %+v, and received %d bytes", got.Skipped, b.received.Load())
	}

	// The sandbox may not choose a name that is a credential's on this machine.
	b.sh(`mkdir -p ~/out/.ssh; echo key >~/out/.ssh/authorized_keys`)
	noError(t, errorOf(b.session.GetFiles(t.Context(), "~/out/.", "~", plainly)), errorOf(b.session.GetFiles(t.Context(), "~/out", "control", plainly)))
	wantTree(t, b.user.Project+"/control", ".ssh", ".ssh/authorized_keys")
	if _, err := os.Lstat(b.user.Home + "/.ssh"); err == nil {
		t.Error("the sandbox wrote in ~/.ssh")
	}

	b.user.Write(b.user.Home+"/.aws/credentials", "secret")
	b.user.Write(b.user.Project+"/send/.env", "secret")
	b.user.Write(b.user.Project+"/send/main.go", "code")
	wantFileError(t, errorOf(b.session.PutFiles(t.Context(), "~/.aws/credentials", "~/x", plainly)), "credentials or policy")
	noError(t, errorOf(b.session.PutFiles(t.Context(), "send", "~", plainly)))
	wantTree(t, b.Home+"/send", "main.go")
}

func TestWriteFileCannotChangePolicy(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	session := u.Open().Session("")
	noError(t, os.Symlink(u.Profile+"/config.yaml", u.Project+"/link"))
	for _, name := range []string{u.Profile + "/config.yaml", u.Managed + "/enforce", "link", "~/.ssh/authorized_keys"} {
		wantFileError(t, errorOf(session.WriteFile(t.Context(), name, strings.NewReader("x"), plainly)), "credentials or policy")
	}
	noError(t, errorOf(session.WriteFile(t.Context(), "config.yaml", strings.NewReader("x"), plainly)))
	if _, err := session.StatFile(t.Context(), "absent", plainly); !errors.Is(err, fs.ErrNotExist) || abi.AsError(err).Hint == "" {
		t.Errorf("got %#v for a missing file", err)
	}
}

func TestFilesThatChangeAreNotKept(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]string{
		"grows": "echo more >>~/f", "shrinks": ": >~/f", "becomes a pipe": "rm ~/f; mkfifo ~/f", "becomes a link": "ln -sf .env ~/f", "stays": "",
	} {
		t.Run(name, func(t *testing.T) {
			b := newMeteredBox(t, abi.Duplex)
			b.standIn("ls", `/bin/ls "$@"; `+change)
			b.sh("echo public >~/f; echo secret >~/.env")
			if _, err := b.session.GetFiles(t.Context(), "~/f", ".", plainly); change == "" {
				wantTree(t, b.user.Project, "f")
			} else {
				wantFileError(t, err, "changed while")
				wantTree(t, b.user.Project)
			}
		})
	}
	b := newMeteredBox(t, abi.Duplex)
	b.user.Write(b.user.Project+"/log", strings.Repeat("x", 1<<20))
	_, err := b.session.PutFiles(t.Context(), "log", "~", runtime.FileOptions{Progress: func(int64, int64) { _ = os.Truncate(b.user.Project+"/log", 2<<20) }})
	wantFileError(t, err, "changed while")
	wantTree(t, b.Home)
}

func TestFilesCutShortLeaveNothing(t *testing.T) {
	onFakeRemotes(t, func(t *testing.T, r *fakeRemote) {
		session, content := r.rt().Session(""), strings.Repeat("x", 3<<20)
		r.Write(r.Project+"/d/f", content)
		r.Write(r.fake.Home+"/d/f", content+"theirs")
		for words, fault := range map[string]func(cancel func()){"interrupted": func(cancel func()) { cancel() }, "": func(func()) {
			r.fake.Vanish()
			time.Sleep(200 * time.Millisecond) // the cut takes a moment to arrive
		}} {
			for _, name := range []string{"d", "d/f"} {
				for _, move := range []func(context.Context, string, string, runtime.FileOptions) (runtime.Transfer, error){session.PutFiles, session.GetFiles} {
					ctx, cancel := context.WithCancel(t.Context())
					struck := false
					_, err := move(ctx, name, filepath.Dir(name), runtime.FileOptions{Backend: fakebackend.Name, Progress: func(done, _ int64) {
						if done > 512<<10 && !struck {
							struck = true
							fault(cancel)
						}
					}})
					cancel()
					wantFileError(t, err, words)
					wantTree(t, r.Project, "d", "d/f")
					wantTree(t, r.fake.Home, "d", "d/f")
				}
			}
		}
		_, err := session.WriteFile(t.Context(), "d/f", iotest.TimeoutReader(bytes.NewReader(make([]byte, 1<<20))), runtime.FileOptions{Backend: fakebackend.Name})
		wantFileError(t, err, "timeout")
		if fileText(r.Project+"/d/f") != content || fileText(r.fake.Home+"/d/f") != content+"theirs" {
			t.Error("a file was replaced")
		}
	})
}

func TestFilesOnAFullDisk(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	small := b.user.Root + "/small"
	noError(t, os.Mkdir(small, 0o755))
	if err := syscall.Mount("tmpfs", small, "tmpfs", 0, "size=64k"); err != nil {
		t.Skipf("a small disk cannot be mounted: %v", err)
	}
	defer syscall.Unmount(small, syscall.MNT_DETACH) //nolint:errcheck // the test's own clean-up would fail
	b.user.Write(b.user.Project+"/d/f", strings.Repeat("x", 1<<20))
	for _, name := range []string{b.user.Project + "/d", b.user.Project + "/d/f"} {
		wantFileError(t, errorOf(b.session.PutFiles(t.Context(), name, small, plainly)), "the sandbox's disk is full")
		wantFileError(t, errorOf(b.session.GetFiles(t.Context(), name, small, plainly)), "this machine's disk is full")
		wantTree(t, small)
	}
}

func TestPlantedLinksNeverLeadTheHostOut(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/private/diary.txt", "private")
	rt := u.Open()
	session, jail := rt.Session(""), runtime.FileOptions{Backend: "jail"}
	output(t, rt, "jail", `echo made >~/made; ln -s `+u.Home+`/private out; ln -s out/diary.txt diary.txt; ln -s ~/made inside.txt
		mkdir -p ~/tree/out; echo made >~/tree/out/diary.txt`)

	wantFileError(t, errorOf(session.PutFiles(t.Context(), "diary.txt", "~/", jail)), "leads out")
	wantFileError(t, errorOf(session.GetFiles(t.Context(), "diary.txt", u.Root, jail)), "no permission")
	wantFileError(t, errorOf(session.WriteFile(t.Context(), "diary.txt", strings.NewReader("x"), jail)), "no permission")
	for _, to := range []string{"diary.txt", "out", "out/new/file"} {
		wantFileError(t, errorOf(session.GetFiles(t.Context(), "~/made", to, jail)), "leads out")
	}
	wantFileError(t, errorOf(session.GetFiles(t.Context(), "~/tree/.", ".", jail)), "is in the way")
	wantReceipts(t, session, "jail", "MEDIA:"+u.Project+"/diary.txt MEDIA:"+u.Project+"/inside.txt", "denied host", "delivered host made\n")
	wantTree(t, u.Home+"/private", "diary.txt")

	// The link is the user's own where no jail could have made it.
	wantReceipts(t, session, "local", "MEDIA:"+u.Project+"/diary.txt", "delivered host private")
}

func TestCacheSync(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	profile, there := b.user.Profile, b.Home+"/.hermes"
	b.sh("echo fetched >~/f.txt")
	wantTree(t, b.Home, "f.txt")

	for _, name := range []string{"cache/images/a\xff.png", "skills/s/SKILL.md", "skills/s/.env", "cache/other/x", "auth.json"} {
		b.user.Write(profile+"/"+name, "1")
	}
	noError(t, os.Symlink(profile+"/auth.json", profile+"/cache/images/link"), os.Symlink(b.user.Home, profile+"/attachments"))
	b.user.Write(profile+"/cache/videos/long.mp4", "")
	noError(t, os.Truncate(profile+"/cache/videos/long.mp4", 51<<20))
	wantReceipts(t, b.session, "", "MEDIA:~/f.txt", "delivered sandbox fetched\n")
	if notices := run(t, b.rt, "", "true").Notices; !strings.Contains(fmt.Sprint(notices), "long.mp4 is larger") {
		t.Errorf("got notices %q", notices)
	}
	wantTree(t, there, "cache", "cache/images", "cache/images/a\xff.png", "skills", "skills/s", "skills/s/SKILL.md")

	// Only what has changed is sent, and nothing comes back.
	b.sh("cd ~/.hermes; echo theirs | tee cache/images/* >cache/images/own")
	b.user.Write(profile+"/cache/images/b.png", "2")
	noError(t, os.RemoveAll(profile+"/skills"))
	if got := run(t, b.rt, "", "cat ~/.hermes/cache/images/*"); got.Stdout != "theirs\n2theirs\n" || len(got.Notices) > 0 {
		t.Errorf("got %+v", got)
	}
	wantTree(t, there, "cache", "cache/images", "cache/images/a\xff.png", "cache/images/b.png", "cache/images/own")
	wantTree(t, profile+"/cache/images", "a\xff.png", "b.png", "link")

	// An edit in place is found by the next scan, and a new sandbox is sent everything.
	b.user.Write(profile+"/cache/images/b.png", "edited")
	noError(t, os.Chtimes(must(filepath.Glob(profile + "/hermbox/sandboxes/*/cache.scanned"))[0], time.Time{}, time.Now().Add(-time.Minute)))
	if got := b.sh("cat ~/.hermes/cache/images/b.png"); got != "edited" {
		t.Errorf("got %q", got)
	}
	noError(t, b.session.Close(t.Context()), os.RemoveAll(there))
	b.sh("true")
	wantTree(t, there, "cache", "cache/images", "cache/images/a\xff.png", "cache/images/b.png")

	b.sh("rm -r ~/.hermes; touch ~/.hermes")
	b.user.Write(profile+"/images/c.png", "3")
	if got := run(t, b.rt, "", "echo ran"); got.Stdout != "ran\n" || !strings.Contains(fmt.Sprint(got.Notices), "were not sent") {
		t.Errorf("got %+v", got)
	}
}

func TestCachePathsTranslate(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	cached := b.user.Profile + "/cache/images/a.png"
	check := func(backend, onHost, inSandbox string) {
		t.Helper()
		there, back := must(b.session.SandboxPath(t.Context(), backend, onHost)), must(b.session.HostPath(t.Context(), backend, inSandbox))
		if there != inSandbox || back != onHost {
			t.Errorf("got %q and %q, want %q and %q", there, back, inSandbox, onHost)
		}
	}
	check("", cached, "~/.hermes/cache/images/a.png")
	b.sh("true")
	check("", cached, b.Home+"/.hermes/cache/images/a.png")
	check("local", cached, cached)
	for _, other := range []string{b.user.Profile + "/auth.json", b.user.Profile + "/skillset/a", "~/.hermes/skills/../auth.json"} {
		check("", other, other)
	}
}

func TestFilesShowProgressOnATerminal(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/a", strings.Repeat("x", 2<<20))
	if shown, status := onTerminal(u, []string{"files", "put", "a", "b"}); status != 0 || !strings.Contains(shown, "of 2.0 MiB (") {
		t.Errorf("status %d after %q", status, shown)
	}
}
