package docker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/mount"
	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/backend"
)

// A self is what it takes to run this program in an empty container.
type self struct {
	argv, env []string
	mounts    []mount.Mount
}

// findSelf copies the program into dir if its file has been replaced or deleted, or if a command could
// replace it before the engine mounts it.
func findSelf(dir string, profile backend.Profile) (self, error) {
	const running = "/proc/self/exe"
	path, err := os.Executable()
	if err != nil {
		return self{}, err
	}
	loader, libraries, err := sharedLibraries(path)
	if err != nil {
		return self{}, err
	}
	if !isSameFile(path, running) || profile.WasWritable(filepath.Dir(path)) {
		path = filepath.Join(dir, "program")
		if err := copyProgram(running, path); err != nil {
			return self{}, err
		}
	}
	s := self{argv: []string{helperProgram}, mounts: []mount.Mount{readOnlyBind(path, helperProgram)}}
	if loader == "" {
		return s, nil
	}
	// The loader takes a preloaded library for the one that is asked for, whatever its file is called.
	s.argv = []string{"/loader", helperProgram}
	s.mounts = append(s.mounts, readOnlyBind(loader, "/loader"))
	var preloaded []string
	for i, library := range libraries {
		preloaded = append(preloaded, fmt.Sprint("/library", i))
		s.mounts = append(s.mounts, readOnlyBind(library, preloaded[i]))
	}
	s.env = []string{"LD_PRELOAD=" + strings.Join(preloaded, ":")}
	return s, nil
}

// sharedLibraries returns the files of code that this process has loaded. A static program has none.
func sharedLibraries(program string) (loader string, libraries []string, _ error) {
	const atBase = 7 // the auxiliary vector's entry for the loader's address
	vector, err := unix.Auxv()
	if err != nil {
		return "", nil, err
	}
	at := slices.IndexFunc(vector, func(entry [2]uintptr) bool { return entry[0] == atBase && entry[1] != 0 })
	if at < 0 {
		return "", nil, nil
	}
	table, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		return "", nil, err
	}
	for line := range strings.Lines(string(table)) {
		columns, path, isFile := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		if !isFile {
			continue
		}
		path = "/" + strings.TrimSuffix(path, " (deleted)") // after an upgrade, its successor is there
		start, _, _ := strings.Cut(columns, "-")
		if address, _ := strconv.ParseUint(start, 16, 64); uintptr(address) == vector[at][1] {
			loader = path
		}
		isCode := strings.Contains(strings.Fields(columns)[1], "x")
		if isCode && path != program && !slices.Contains(libraries, path) {
			libraries = append(libraries, path)
		}
	}
	return loader, slices.DeleteFunc(libraries, func(path string) bool { return path == loader }), nil
}

func isSameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(0o755), target.Close())
}
