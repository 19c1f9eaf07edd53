package logfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"sync"
)

// A Follower keeps a log's entries in memory, and reads only what has been added since it last looked.
// It is safe for concurrent use.
type Follower struct {
	log *Log

	mu    sync.Mutex
	files []followed // newest first
}

// followed is the part of a file that has been read.
type followed struct {
	// start tells the file from others, by the time of its first entry. Its name changes, and its inode
	// may be used again.
	start   string
	size    int64
	entries []Entry
}

const startBytes = 64

// Follow returns a follower that has read nothing yet.
func (l *Log) Follow() *Follower { return &Follower{log: l} }

// Version returns a text that changes whenever the log does. It reads nothing.
func (f *Follower) Version() string {
	info, err := os.Stat(f.log.path(0))
	if err != nil {
		return "" // reading it names the fault
	}
	return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano())
}

// Entries returns the readable entries, newest first. The caller must not change them.
func (f *Follower) Entries() (iter.Seq[*Entry], error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	files, added, err := f.readAdded()
	if err != nil {
		return nil, fmt.Errorf("cannot read the log: %w; check the permissions of %s", err, f.log.dir)
	}
	for i, data := range added {
		for line := range bytes.Lines(data) {
			if entry, ok := decode(line); ok {
				files[i].entries = append(files[i].entries, entry)
			}
		}
		files[i].size += int64(len(data))
	}
	f.files = files
	return func(yield func(*Entry) bool) {
		for _, file := range files {
			for i := range slices.Backward(file.entries) {
				if !yield(&file.entries[i]) {
					return
				}
			}
		}
	}, nil
}

// readAdded returns the files as they were last read, and the lines that each has gained. Those are decoded
// afterwards, so that writers wait only for the copy.
func (f *Follower) readAdded() (files []followed, added [][]byte, _ error) {
	lock, err := f.log.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	defer lock.Close()
	for age := range maxFiles {
		known, data, err := f.readFile(f.log.path(age))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		files, added = append(files, known), append(added, data)
	}
	return files, added, nil
}

func (f *Follower) readFile(path string) (known followed, added []byte, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return known, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return known, nil, err
	}
	start := make([]byte, min(startBytes, info.Size()))
	if _, err := io.ReadFull(file, start); err != nil {
		return known, nil, err
	}
	known.start = string(start)
	isSame := func(other followed) bool { return other.start == known.start && other.size <= info.Size() }
	if i := slices.IndexFunc(f.files, isSame); i >= 0 {
		known = f.files[i]
	}
	added = make([]byte, info.Size()-known.size)
	_, err = file.ReadAt(added, known.size)
	return known, added[:bytes.LastIndexByte(added, '\n')+1], err
}
