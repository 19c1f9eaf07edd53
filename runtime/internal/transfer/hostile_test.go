package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/hermbox/hermbox/internal/paths"
)

func archiveOf(t *testing.T, headers ...tar.Header) *bytes.Buffer {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	for _, header := range headers {
		if err := archive.WriteHeader(&header); err != nil {
			t.Fatal(err)
		}
		_, _ = archive.Write(make([]byte, header.Size)) // Close reports a failure
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return &data
}

func TestArchiveSuppliesOnlyWhatWasAskedFor(t *testing.T) {
	a, b, c := tar.Header{Name: "./a", Size: 1}, tar.Header{Name: "./b", Size: 1}, tar.Header{Name: "./c", Size: 1, Mode: 0o4777}
	for name, answer := range map[string]io.Reader{
		"honest":         archiveOf(t, a, b, c),
		"another name":   archiveOf(t, a, b, c, tar.Header{Name: "./.env"}),
		"a parent":       archiveOf(t, a, b, tar.Header{Name: "../c", Size: 1}),
		"a name twice":   archiveOf(t, a, b, c, c),
		"a larger file":  archiveOf(t, a, b, tar.Header{Name: "./c", Size: 2}),
		"a link":         archiveOf(t, a, b, tar.Header{Name: "./c", Typeflag: tar.TypeSymlink, Linkname: "/"}),
		"a hard link":    archiveOf(t, a, b, tar.Header{Name: "./c", Typeflag: tar.TypeLink, Linkname: "./a"}),
		"a file too few": archiveOf(t, a, b),
		"a cut":          io.LimitReader(archiveOf(t, a, b, c), 5*512),
		"no end":         io.MultiReader(archiveOf(t, a, b, c), endless{}),
		"no archive":     strings.NewReader("Welcome"),
	} {
		dir := paths.Resolve(t.TempDir())
		stage, err := Host{}.Stage(filepath.Join(dir, "dest"))
		if err != nil {
			t.Fatal(err)
		}
		tree := Tree{{Path: "a", Size: 1, Mode: 0o600}, {Path: "b", Size: 1, Mode: 0o600}, {Path: "c", Size: 1, Mode: 0o600}}
		if err = saying(answer).ReadTree(t.Context(), Entry{Path: "/w", Mode: fs.ModeDir, hasTar: true}, tree, stage); err == nil {
			err = stage.Commit()
		}
		stage.Close()
		made, _ := os.ReadDir(dir)
		if (err == nil) != (name == "honest") || (err == nil) != (len(made) == 1) {
			t.Errorf("%s: made %v, with the error %v", name, made, err)
		}
		if info, err := os.Stat(dir + "/dest/c"); err == nil && info.Mode() != 0o600 {
			t.Errorf("%s: the mode is %v", name, info.Mode())
		}
	}
}

func TestStageFollowsNoLinkThatIsPlantedMeanwhile(t *testing.T) {
	for name, plant := range map[string]func(dir string) error{
		"nothing":        func(string) error { return nil },
		"for the file":   func(dir string) error { os.Remove(dir + "/d/f"); return os.Symlink("../secret/f", dir+"/d/f") },
		"for its folder": func(dir string) error { _ = os.Rename(dir+"/d", dir+"/moved"); return os.Symlink("secret", dir+"/d") },
	} {
		dir := paths.Resolve(t.TempDir())
		err := os.CopyFS(dir, fstest.MapFS{"d/f": {Data: []byte("old")}, "secret/f": {Data: []byte("secret")}})
		if err = errors.Join(err, os.Link(dir+"/d/f", dir+"/other")); err != nil {
			t.Fatal(err)
		}
		stage, err := Host{}.Stage(dir)
		if err != nil {
			t.Fatal(err)
		}
		err = stage.Write(Entry{Path: "d/f"}, func(w io.Writer) error { _, err := io.WriteString(w, "new"); return err })
		if err = errors.Join(err, plant(dir)); err != nil {
			t.Fatal(err)
		}
		err = stage.Commit()
		stage.Close()
		secret, _ := os.ReadFile(dir + "/secret/f")
		other, _ := os.ReadFile(dir + "/other")
		if string(secret) != "secret" || (err == nil) != (string(other) == "new") || name == "nothing" && err != nil {
			t.Errorf("%s: got %q, %q and %v", name, secret, other, err)
		}
	}
}
