package transfer

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// saying returns a sandbox that gives one answer to every script.
func saying(answer io.Reader) Sandbox {
	return Sandbox{Run: func(_ context.Context, call shell.Call) (shell.Outcome, error) {
		_, err := io.Copy(call.Stdout, answer)
		return shell.Outcome{}, err
	}}
}

func described(name, mode, size string) string {
	return "ls\x00" + name + "\x00\x00" + mode + " 1 0 0 " + size + " Jan 1 00:00 x\n\x00"
}

func file(name string) string         { return described(name, "-rwsr-xr-x", "0") }
func folder(name string) string       { return described(name, "drwxr-xr-x", "0") }
func link(name, target string) string { return "link\x00" + name + "\x00" + target + "\x00" }

var honestListing = folder("./d") + file("./d/f") + link("./l", "d/f") + "closed\x00./d\x00"

var hostileListings = map[string]string{
	"a parent":            file("../f"),
	"a parent later on":   folder("./d") + file("./d/../../f"),
	"a parent from find":  "found\x00../f\x00-rw-r--r-- 1 0 0 0\x00\x00",
	"an absolute path":    file("/tmp/f"),
	"the folder itself":   link(".", "/"),
	"a file in a link":    link("./l", "..") + file("./l/f"),
	"a name twice":        link("./l", "..") + folder("./l"),
	"an unlisted folder":  file("./d/f"),
	"a negative size":     described("./f", "-rw-r--r--", "-1"),
	"a size to overflow":  described("./f", "-rw-r--r--", "9223372036854775807"),
	"too long a name":     file("./" + strings.Repeat("x", MaxPath+1)),
	"a record cut short":  "link\x00./l",
	"something different": "Welcome\x00",
}

func TestListRefusesHostileAnswers(t *testing.T) {
	tree, closed, err := saying(strings.NewReader(honestListing)).List(t.Context(), "/w")
	if err != nil || len(tree) != 3 || len(closed) != 1 || tree[1].Mode != 0o755 {
		t.Fatalf("an honest listing gave %+v, %q and %v", tree, closed, err)
	}
	for name, answer := range hostileListings {
		if tree, _, err := saying(strings.NewReader(answer)).List(t.Context(), "/w"); err == nil {
			t.Errorf("%s gave %+v", name, tree)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, strings.Repeat("x", len(p))), nil }

func TestEndlessAnswersAreCutOff(t *testing.T) {
	s := saying(endless{})
	_, _, lookErr := s.Look(t.Context(), "/w")
	_, _, listErr := s.List(t.Context(), "/w")
	var got strings.Builder
	if readErr := s.Read(t.Context(), Entry{Path: "/w/f", Size: 10}, &got); lookErr == nil || listErr == nil || readErr == nil || got.Len() > 10 {
		t.Errorf("got %v, %v, and %v after %d bytes", lookErr, listErr, readErr, got.Len())
	}
}

func TestLookTakesOnlyACleanAbsolutePath(t *testing.T) {
	for resolved, want := range map[string]bool{"/w/f": true, "w/f": false, "/w/../etc/f": false, "": false} {
		if _, _, err := saying(strings.NewReader(resolved+"\x00\x00/\x00")).Look(t.Context(), "/w/f"); (err == nil) != want {
			t.Errorf("%q: %v", resolved, err)
		}
	}
}

func TestHostReadsOnlyWhatItLookedAt(t *testing.T) {
	for name, swap := range map[string]func(dir string) error{
		"nothing":           func(string) error { return nil },
		"a longer file":     func(dir string) error { return os.Truncate(dir+"/d/f", 7) },
		"a shorter file":    func(dir string) error { return os.Truncate(dir+"/d/f", 5) },
		"a link":            func(dir string) error { os.Remove(dir + "/d/f"); return os.Symlink("../secret/f", dir+"/d/f") },
		"a link on the way": func(dir string) error { os.RemoveAll(dir + "/d"); return os.Symlink("secret", dir+"/d") },
	} {
		dir := t.TempDir()
		if err := os.CopyFS(dir, fstest.MapFS{"d/f": {Data: []byte("public")}, "secret/f": {Data: []byte("secret")}}); err != nil {
			t.Fatal(err)
		}
		e, err := Host{}.Look(dir + "/d/f")
		if err = errors.Join(err, swap(dir)); err != nil {
			t.Fatal(err)
		}
		var got strings.Builder
		if err := (Host{}).Read(e, &got); (err == nil) != (name == "nothing") || (err == nil) != (got.Len() == 6) {
			t.Errorf("swapped for %s: got %q and %v", name, got.String(), err)
		}
	}
}

// Whatever a sandbox lists, all that is made, and every link's end, is in the destination.
func FuzzList(f *testing.F) {
	f.Add(honestListing)
	f.Add(link("./a", ".") + link("./b", "a/..") + folder("./d") + link("./d/c", "../..") + link("./d/e", "../a"))
	for _, answer := range hostileListings {
		f.Add(answer)
	}
	f.Fuzz(func(t *testing.T, answer string) {
		tree, _, err := saying(strings.NewReader(answer)).List(t.Context(), "/w")
		if err != nil {
			return
		}
		tree = slices.DeleteFunc(tree, func(e Entry) bool { return e.LeadsOut() || e.Mode&(fs.ModeDir|fs.ModeSymlink) == 0 })
		dir := paths.Resolve(t.TempDir())
		dest := filepath.Join(dir, "dest")
		stage, err := Host{}.Stage(dest)
		if err != nil {
			t.Fatal(err)
		}
		if err = (Sandbox{}).ReadTree(t.Context(), Entry{Mode: fs.ModeDir}, tree, stage); err == nil {
			err = stage.Commit()
		}
		stage.Close()
		if made, _ := os.ReadDir(dir); len(made) > 1 || len(made) == 1 && (err != nil || made[0].Name() != "dest") {
			t.Fatalf("made %v, with the error %v", made, err)
		}
		for _, e := range tree {
			if end := paths.Resolve(filepath.Join(dest, e.Path)); !paths.Within(end, dest) {
				t.Fatalf("%q leads to %s", e.Path, end)
			}
		}
	})
}
