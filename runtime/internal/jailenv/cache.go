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

// A Cache keeps each jail's [Result] until something changes that it was worked out from. The zero
// value is ready, and is safe for concurrent use.
type Cache struct {
	results sync.Map // from Inputs.Record to *Result
}

// A Result is what one jail is given.
type Result struct {
	Env

	in     Inputs
	record record
	// checked is when the toolchains were last looked at.
	checked time.Time
	// installed is shared by the results of one survey.
	installed *installation
}

// An installation says whether the jail's home has a result's contents.
type installation struct {
	mu sync.Mutex
	// stored is the stamp of the record's file when it last had them. Another process may have
	// changed the home since, or deleted the sandbox.
	stored  stamp
	notices []string
}

const recordFormat = 1

// A record is the outcome of a survey, and what it rests on.
type record struct {
	Inputs string `json:"inputs"` // a digest
	// Asked are the variables that the survey looked up. Most others make no difference, and some change with each run.
	Asked []string `json:"asked"`
	// Settings are the stamps of files of settings, and Tools those of programs and toolchains.
	Settings []stamp `json:"settings"`
	Tools    []stamp `json:"tools"`
	// Recent is set if a file had just been changed, and could be again without a new time.
	Recent bool     `json:"recent,omitempty"`
	Env    Env      `json:"env"`
	Wanted contents `json:"wanted"`
	// Written is what the jail's home was last given, before commands changed it.
	Written contents `json:"written"`
	// Unwritten has a notice for each file that could not be put in the jail's home.
	Unwritten []string `json:"unwritten,omitempty"`
}

const (
	// toolsInterval spares a quick run of commands most of the stamps, of which toolchains have many.
	// Installing one takes longer than this.
	toolsInterval = 100 * time.Millisecond
	// clockTick is longer than the step in which the kernel advances files' times.
	clockTick = 20 * time.Millisecond
)

// Find returns what a jail is given. It writes nothing.
func (c *Cache) Find(in Inputs) *Result {
	next := &Result{in: in, checked: time.Now(), installed: &installation{}}
	value, _ := c.results.Load(in.Record)
	if last, ok := value.(*Result); ok && last.in.equal(in, last.record.Asked) {
		if next.checked.Sub(last.checked) < toolsInterval && !last.record.Recent && allHold(last.record.Settings) {
			return last
		}
		next.record, next.installed = last.record, last.installed
	} else {
		stored := stampNow(in.Record)
		// Install reports a record that cannot be read.
		if r, err := statefile.Load[record](in.Record, recordFormat); err == nil && r.Inputs == in.digest(r.Asked) {
			next.record, next.installed = r, &installation{stored: stored, notices: r.Unwritten}
		}
	}
	if !next.record.holds() {
		next.record, next.installed = newRecord(in), &installation{}
	}
	next.Env = next.record.Env
	c.results.Store(in.Record, next)
	return next
}

func newRecord(in Inputs) record {
	began := time.Now()
	s := newSurvey(in)
	r := record{Env: s.run()}
	r.Inputs, r.Asked = in.digest(s.asked), s.asked
	r.Settings, r.Tools, r.Wanted = s.disk.takeStamps(), s.toolStamps, s.contents
	r.Recent = slices.ContainsFunc(slices.Concat(r.Settings, r.Tools), func(seen stamp) bool {
		return began.Sub(time.Unix(0, seen.Time)).Abs() < clockTick
	})
	return r
}

// Install brings the files in the jail's home up to date.
func (r *Result) Install(ctx context.Context) error {
	r.installed.mu.Lock()
	defer r.installed.mu.Unlock()
	if stampNow(r.in.Record) == r.installed.stored {
		return nil
	}
	unlock, err := statefile.Lock(ctx, r.in.Record+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	// Without the old record, all that is in the home counts as the commands' own.
	old, err := statefile.Load[record](r.in.Record, recordFormat)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, statefile.ErrDamaged) {
		return err
	}
	applied := r.record
	if applied.Written, applied.Unwritten, err = update(r.in.JailHome, old.Written, applied.Wanted); err != nil {
		return fmt.Errorf("preparing the jail's home: %w", err)
	}
	if err := statefile.Save(r.in.Record, recordFormat, applied); err != nil {
		return err
	}
	r.installed.stored, r.installed.notices = stampNow(r.in.Record), applied.Unwritten
	return nil
}

// AllNotices returns the survey's notices, and those of [Result.Install].
func (r *Result) AllNotices() []string {
	r.installed.mu.Lock()
	defer r.installed.mu.Unlock()
	return slices.Concat(r.Notices, r.installed.notices)
}

func (r record) holds() bool {
	return r.Inputs != "" && !r.Recent && allHold(r.Settings) && allHold(r.Tools)
}

func allHold(stamps []stamp) bool {
	return !slices.ContainsFunc(stamps, func(s stamp) bool { return !s.holds() })
}

func (in Inputs) equal(other Inputs, asked []string) bool {
	return in.Home == other.Home && in.GitDir == other.GitDir && in.Network == other.Network && in.Full == other.Full &&
		in.JailHome == other.JailHome && in.JailTemp == other.JailTemp && agree(in.Environ, other.Environ, asked) &&
		in.Secrets == other.Secrets && slices.Equal(in.Read, other.Read) && slices.Equal(in.Write, other.Write) &&
		slices.Equal(in.Guarded, other.Guarded) && slices.Equal(in.Hosts, other.Hosts)
}

// agree reports whether two environments differ only in variables that make no difference.
func agree(a, b, asked []string) bool {
	lacks := func(from, in []string) bool {
		return slices.ContainsFunc(from, func(entry string) bool {
			return !slices.Contains(in, entry) && matters(entry, asked)
		})
	}
	return slices.Equal(a, b) || !lacks(a, b) && !lacks(b, a)
}

func matters(entry string, asked []string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return slices.Contains(asked, name) || mayBePassed(name)
}

// digest covers this program too, since another version may give a jail other things.
func (in Inputs) digest(asked []string) string {
	in.IsSecret = nil
	in.Environ = slices.DeleteFunc(slices.Clone(in.Environ), func(entry string) bool { return !matters(entry, asked) })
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
