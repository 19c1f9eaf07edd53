package jailenv

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"

	"github.com/hermbox/hermbox/internal/textfile"
)

// contents are what hermbox puts in the jail's home, by their paths there.
type contents struct {
	Files map[string]file   `json:"files,omitempty"`
	Links map[string]string `json:"links,omitempty"`
}

type file struct {
	Format format `json:"format"`
	Text   string `json:"text"`
}

// errTaken reports that a command has put something else in a file's place, or on the way to it.
var errTaken = errors.New("a link or another kind of file is in its place")

// update brings the jail's home from the old contents to the wanted ones, and keeps what commands
// have changed there. It returns the contents that were applied, and a notice for each other.
func update(dir string, old, wanted contents) (applied contents, notices []string, _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return contents{}, nil, err
	}
	// Commands may be at work in the home. Links are refused below, and the root keeps one that
	// wins a race from leading out of it.
	home, err := os.OpenRoot(dir)
	if err != nil {
		return contents{}, nil, err
	}
	defer home.Close()

	applied = contents{Files: map[string]file{}, Links: wanted.Links}
	maps.Copy(applied.Files, wanted.Files)
	for _, name := range names(old.Files, wanted.Files) {
		if err := updateFile(home, name, old.Files[name], wanted.Files[name]); err != nil {
			notices = append(notices, fmt.Sprintf("your settings are not written to ~/%s in the jail: %v", name, err))
			applied.Files[name] = old.Files[name]
		}
	}
	for _, name := range names(old.Links, wanted.Links) {
		// What is in the way is a cache or a toolchain of the jail's own, which serves as well.
		_ = updateLink(home, name, old.Links[name], wanted.Links[name])
	}
	return applied, notices, nil
}

func names[T any](a, b map[string]T) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(all)
	return slices.Compact(all)
}

func updateFile(home *os.Root, name string, old, wanted file) error {
	current, err := readIn(home, name)
	text := wanted.Text
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case old.Text == wanted.Text:
		return nil
	case err != nil:
		return err
	case current != old.Text:
		f := wanted.Format
		if f == "" {
			f = old.Format
		}
		if text, err = f.merge(old.Text, wanted.Text, current); err != nil {
			return err
		}
	}
	switch text {
	case current:
		return nil
	case "":
		return home.Remove(name)
	}
	if err := home.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return replace(home, name, text)
}

// merge returns the wanted settings, with each change that commands have made to the old ones.
func (f format) merge(oldText, wantedText, currentText string) (string, error) {
	old, oldErr := f.parse(oldText)
	wanted, wantedErr := f.parse(wantedText)
	current, currentErr := f.parse(currentText)
	if err := errors.Join(oldErr, wantedErr, currentErr); err != nil {
		return "", err
	}
	changed := func(s setting) bool { return !reflect.DeepEqual(valuesOf(old, s.key), valuesOf(current, s.key)) }
	if f == plainFormat && currentText != wantedText {
		return "", errors.New("a command has changed that file")
	}
	merged := slices.DeleteFunc(wanted, changed)
	for _, s := range current {
		if changed(s) {
			merged = append(merged, s)
		}
	}
	return f.print(merged)
}

func valuesOf(settings []setting, key string) (values []any) {
	for _, s := range settings {
		if s.key == key {
			values = append(values, s.value)
		}
	}
	return values
}

// lstatIn fails if a directory on the way is a link.
func lstatIn(home *os.Root, name string) (fs.FileInfo, error) {
	if dir := filepath.Dir(name); dir != "." {
		info, err := lstatIn(home, dir)
		if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			return nil, errTaken
		}
	}
	return home.Lstat(name)
}

func readIn(home *os.Root, name string) (string, error) {
	info, err := lstatIn(home, name)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", errTaken
	}
	f, err := home.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !os.SameFile(info, opened) {
		return "", errTaken
	}
	data, err := io.ReadAll(io.LimitReader(f, textfile.MaxSize+1))
	if len(data) > textfile.MaxSize {
		return "", errors.New("it is larger than the limit of 1 MiB")
	}
	return strings.TrimPrefix(strings.ReplaceAll(string(data), "\r\n", "\n"), "\ufeff"), err
}

// replace writes a new file, so that it cannot write through a hard link.
func replace(home *os.Root, name, text string) error {
	temp := name + "." + rand.Text()
	f, err := home.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	if err = errors.Join(err, f.Close()); err == nil {
		err = home.Rename(temp, name)
	}
	if err != nil {
		_ = home.Remove(temp) // the first error is the one to report
	}
	return err
}

func updateLink(home *os.Root, name, old, wanted string) error {
	_, err := lstatIn(home, name)
	if err == nil {
		if target, err := home.Readlink(name); err != nil || target != old || target == wanted {
			return err
		}
		err = home.Remove(name)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if wanted == "" {
		return nil
	}
	if err := home.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	return home.Symlink(wanted, name)
}
