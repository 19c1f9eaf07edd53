package protect

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/paths"
)

// A presence is a jail's file in the store, which its watcher keeps locked. It holds the jail's
// status and then its reach. One that is not locked was left by a watcher that was killed.
type presence struct {
	status
	reach
	path string
	file *os.File
}

// status is rewritten in place for each command.
type status struct {
	Format int64
	// Active and Sampled are those of the jail's activity, in Unix nanoseconds.
	Active, Sampled int64
	// Busy is set while a command runs or its changes wait to be judged.
	Busy bool
	// Background is 0 while the jail has no processes. Otherwise it is 1, and one more for each that has
	// outlived the shell that started it.
	Background uint8
	// MountsHold is set while no process of the jail can write to ReadOnly.
	MountsHold bool
	// Killed is set by the first to find that the watcher died with its jail at work.
	Killed bool
}

const statusSize = 3*8 + 4

// maxSilence is the longest that a jail with processes can have outlived its status, which is
// written at every tick. A power cut may lose the last half minute of that.
const maxSilence = 2 * time.Minute

type reach struct {
	Roots, Open, ReadOnly pathList
	Workspace             storedPath
}

func (s Store) announce(scope Scope) (*presence, error) {
	if err := os.MkdirAll(s.path("jails"), 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.path("jails"), ".new-*")
	if err != nil {
		return nil, err
	}
	p := &presence{
		status: status{Format: storeFormat}, reach: reach{Roots: scope.outermost(), Open: scope.Open},
		path: s.path("jails", rand.Text()), file: file,
	}
	if len(scope.Roots) > 0 {
		p.Workspace = storedPath(scope.Roots[0])
	}
	err = errors.Join(unix.Flock(int(file.Fd()), unix.LOCK_EX), p.writeReach(), p.write())
	if err == nil {
		err = os.Rename(file.Name(), p.path)
	}
	if err != nil {
		os.Remove(file.Name())
		file.Close()
		return nil, err
	}
	return p, nil
}

func (p *presence) write() error {
	data, err := binary.Append(make([]byte, 0, statusSize), binary.LittleEndian, &p.status)
	if err == nil {
		_, err = p.file.WriteAt(data, 0)
	}
	return err
}

func (p *presence) writeReach() error {
	data, err := json.Marshal(p.reach)
	if err == nil {
		_, err = p.file.WriteAt(data, statusSize) // it only ever grows
	}
	return err
}

func (p *presence) exists() bool {
	_, err := os.Stat(p.path)
	return err == nil
}

func (p *presence) withdraw() {
	os.Remove(p.path)
	p.file.Close()
}

func (p *presence) isReadOnly(path string) bool {
	return p.MountsHold && paths.WithinAny(path, p.ReadOnly)
}

// reaches reports whether the jail could have changed path without leave.
func (p *presence) reaches(path string, r rule) bool {
	return paths.WithinAny(path, p.Roots) && !opens(p.Open, path, r) && !p.isReadOnly(path)
}

func (p *presence) ranSince(t time.Time) bool {
	return p.Busy || p.Active != 0 && !time.Unix(0, p.Active).Before(t)
}

// jails returns every jail but own that is alive, or whose watcher may have left something unjudged.
func (s Store) jails(own *presence) (others []*presence) {
	for _, info := range list(s.path("jails")) {
		if path := s.path("jails", info.Name()); own == nil || path != own.path {
			if p := readPresence(path); p != nil {
				others = append(others, p)
			}
		}
	}
	return others
}

func readPresence(path string) *presence {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil // it has just been withdrawn
	}
	defer file.Close()
	dead := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB) == nil
	p := &presence{path: path, file: file}
	data, err := io.ReadAll(file)
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, &p.status)
	}
	if err == nil && p.Format == storeFormat {
		err = json.Unmarshal(data[statusSize:], &p.reach)
	}
	switch {
	case p.Format > storeFormat:
		return nil // a later hermbox guards its own jail
	case err != nil || p.Format < 1:
		// A power cut has emptied it. It no longer says where to look.
		if dead {
			os.Remove(path)
		}
		return nil
	case !dead || p.Killed:
		return p
	case !p.Busy && p.Background == 0:
		os.Remove(path)
		return nil
	}
	// Its processes died with it. That may be days ago, and the user has worked since.
	died := time.Now()
	if info, err := file.Stat(); err == nil && info.ModTime().Add(maxSilence).Before(died) {
		died = info.ModTime().Add(maxSilence)
	}
	p.Killed, p.Busy, p.Background, p.Active = true, false, 0, died.UnixNano()
	_ = p.write() // otherwise the next reader does it, with a later time
	return p
}

// forgetDeadJails deletes the presence of each killed jail whose roots have all been checked since.
func (s Store) forgetDeadJails() {
	for _, p := range s.jails(nil) {
		unchecked := func(root string) bool {
			if _, err := os.Stat(root); errors.Is(err, fs.ErrNotExist) {
				return false
			}
			state, err := s.load(root)
			return err != nil || p.ranSince(state.Checked)
		}
		if p.Killed && !slices.ContainsFunc(p.Roots, unchecked) {
			os.Remove(p.path)
		}
	}
}

// lock is held while a change is judged or restored. It is on the directory, so that it makes no file.
func (s Store) lock(ctx context.Context) (unlock func(), _ error) {
	dir, err := os.Open(string(s))
	if err != nil {
		return nil, err
	}
	// Where a directory cannot be locked at all, as on NFS, watchers still agree through what is known.
	for errors.Is(unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if ctx.Err() != nil {
			dir.Close()
			return nil, ctx.Err()
		}
		time.Sleep(time.Millisecond)
	}
	return func() { dir.Close() }, nil
}

// A pathList survives JSON as a storedPath does.
type pathList []string

func (l pathList) MarshalText() ([]byte, error) {
	return storedPath(strings.Join(l, "\x00")).MarshalText()
}

func (l *pathList) UnmarshalText(text []byte) error {
	var joined storedPath
	err := joined.UnmarshalText(text)
	*l = strings.FieldsFunc(string(joined), func(c rune) bool { return c == 0 })
	return err
}
