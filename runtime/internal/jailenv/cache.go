package jailenv

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
)

// A Cache keeps each jail's [Env] until something changes that it was worked out from. The zero
// value is ready, and is safe for concurrent use.
type Cache struct {
	mu    sync.Mutex
	known map[string]*cached // by Inputs.Record
}

type cached struct {
	in     Inputs
	record record
	// stored is the stamp of the record's file. Another process may have changed the jail's home
	// since, or deleted the sandbox.
	stored stamp
	// checked is when the toolchains were last looked at.
	checked time.Time
}

const recordFormat = 1

// A record is the result of a survey, and what it rests on.
type record struct {
	Inputs string `json:"inputs"` // a digest
	// Settings are the stamps of files of settings, and Tools those of programs and toolchains.
	Settings []stamp `json:"settings"`
	Tools    []stamp `json:"tools"`
	// Recent is set if a file had just been changed, and could be again without a new time.
	Recent   bool     `json:"recent,omitempty"`
	Env      Env      `json:"env"`
	Contents contents `json:"contents"`
}

// toolsInterval spares a quick run of commands most of the stamps, of which toolchains have many.
// Installing one takes longer than this.
const toolsInterval = 100 * time.Millisecond

// Prepare returns what a jail is given, having brought the files in its home up to date.
func (c *Cache) Prepare(ctx context.Context, in Inputs) (Env, error) {
	c.mu.Lock()
	last := c.known[in.Record]
	c.mu.Unlock()
	now := time.Now()
	var next cached
	switch {
	case last == nil || !last.in.equal(in) || !last.stored.holds():
		next.stored = stampNow(in.Record)
		r, err := statefile.Load[record](in.Record, recordFormat)
		if err == nil && r.Inputs == in.digest() {
			next.record = r
		}
	case now.Sub(last.checked) < toolsInterval && !last.record.Recent && allHold(last.record.Settings):
		return last.record.Env, nil
	default:
		next = *last
	}
	if !next.record.holds() {
		var err error
		if next.record, next.stored, err = refresh(ctx, in); err != nil {
			return Env{}, fmt.Errorf("preparing the jail's home: %w", err)
		}
	}
	next.in, next.checked = in, now

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil {
		c.known = map[string]*cached{}
	}
	c.known[in.Record] = &next
	return next.record.Env, nil
}

// clockTick is longer than the step in which the kernel advances files' times.
const clockTick = 20 * time.Millisecond

func refresh(ctx context.Context, in Inputs) (record, stamp, error) {
	unlock, err := statefile.Lock(ctx, in.Record+".lock")
	if err != nil {
		return record{}, stamp{}, err
	}
	defer unlock()
	// Without the old record, all that is in the home counts as the commands' own.
	old, err := statefile.Load[record](in.Record, recordFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
		return record{}, stamp{}, err
	}

	began := time.Now()
	s := newSurvey(in)
	r := record{Inputs: in.digest(), Env: s.run()}
	r.Settings, r.Tools = s.disk.takeStamps(), s.toolStamps
	for _, seen := range slices.Concat(r.Settings, r.Tools) {
		r.Recent = r.Recent || began.Sub(time.Unix(0, seen.Time)).Abs() < clockTick
	}
	var notices []string
	if r.Contents, notices, err = update(in.JailHome, old.Contents, s.contents); err != nil {
		return record{}, stamp{}, err
	}
	r.Env.Notices = append(r.Env.Notices, notices...)
	err = statefile.Save(in.Record, recordFormat, r)
	return r, stampNow(in.Record), err
}

func (r record) holds() bool {
	return r.Inputs != "" && !r.Recent && allHold(r.Settings) && allHold(r.Tools)
}

func allHold(stamps []stamp) bool {
	return !slices.ContainsFunc(stamps, func(s stamp) bool { return !s.holds() })
}

func (in Inputs) equal(other Inputs) bool {
	return in.Home == other.Home && in.GitDir == other.GitDir && in.Network == other.Network && in.Full == other.Full &&
		in.JailHome == other.JailHome && in.JailTemp == other.JailTemp && slices.Equal(in.Environ, other.Environ) &&
		slices.Equal(in.Read, other.Read) && slices.Equal(in.Write, other.Write) && slices.Equal(in.Guarded, other.Guarded)
}

// digest covers this program too, since another version may give a jail other things.
func (in Inputs) digest() string {
	in.IsSecret = nil
	in.Environ = slices.DeleteFunc(slices.Clone(in.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "_" || name == "PWD" || name == "OLDPWD" || name == "SHLVL"
	})
	program, _ := os.Executable() // without it, the stamp is that of no file
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v %v", in, stampNow(program))))
}

// A stamp is the state of a file or a directory. Unlike a [statefile.Stamp] it can be stored.
type stamp struct {
	Path string      `json:"path"`
	Mode fs.FileMode `json:"mode,omitempty"`
	Size int64       `json:"size,omitempty"`
	Time int64       `json:"time,omitempty"`
}

func stampOf(path string, info fs.FileInfo) stamp {
	if info == nil {
		return stamp{Path: path}
	}
	return stamp{path, info.Mode(), info.Size(), info.ModTime().UnixNano()}
}

func stampNow(path string) stamp {
	info, _ := os.Lstat(path) // an absence is a state too
	return stampOf(path, info)
}

func (s stamp) holds() bool { return stampNow(s.Path) == s }
