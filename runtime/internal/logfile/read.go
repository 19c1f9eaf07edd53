package logfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// Last returns the newest n entries, oldest first; all of them if n is negative.
// It also counts the lines that it passed and could not read: torn, damaged or
// in another format version. A log that does not exist is empty.
func (l *Log) Last(n int) (entries []Entry, unreadable int, err error) {
	files, err := l.snapshot()
	if err != nil {
		return nil, 0, fmt.Errorf("cannot read the log: %w; check the permissions of %s", err, l.dir)
	}
	for _, data := range files {
		for len(data) > 0 && len(entries) != n {
			start := bytes.LastIndexByte(data[:len(data)-1], '\n') + 1
			if entry, ok := decode(data[start:]); ok {
				entries = append(entries, entry)
			} else {
				unreadable++
			}
			data = data[:start]
		}
	}
	slices.Reverse(entries)
	return entries, unreadable, nil
}

func decode(line []byte) (entry Entry, ok bool) {
	err := json.Unmarshal(line, &entry)
	return entry, err == nil && entry.Version == Version && entry.Kind != ""
}

// snapshot returns the contents of the files, newest first. They are decoded
// afterwards, so that writers wait only for the copy.
func (l *Log) snapshot() ([][]byte, error) {
	lock, err := l.lock()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer lock.Close()

	var files [][]byte
	for age := range maxFiles {
		data, err := os.ReadFile(l.path(age))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files = append(files, data)
	}
	return files, nil
}
