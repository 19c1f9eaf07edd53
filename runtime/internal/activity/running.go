package activity

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// announceAfter spares most commands the cost of being shown: they end before anybody could read it.
const announceAfter = 100 * time.Millisecond

const runningFormat = 1

// A Call is one command, as other processes see it. The zero value is ready, and is not safe for concurrent use.
type Call struct {
	id    string
	timer *time.Timer
	// announced gets the function that withdraws the announcement.
	announced chan func()
}

// Claim returns the target with a policy that logs all as this call's.
func (c *Call) Claim(t sandbox.Target) sandbox.Target {
	if c.id == "" {
		c.id = strings.ToLower(rand.Text()[:16])
	}
	t.Policy = t.Policy.WithOrigin(logfile.Origin{Call: c.id})
	return t
}

// Begin shows the command as running on a target from [Call.Claim], until [Call.End] or the death of this process.
func (c *Call) Begin(t sandbox.Target, command string) {
	p := t.Policy
	entry := logfile.Entry{
		Version: logfile.Version, Time: time.Now().UTC(), Kind: logfile.Command, Status: "running",
		Backend: t.Name, Session: t.Session, Command: command,
	}
	c.announced = make(chan func(), 1)
	c.timer = time.AfterFunc(announceAfter, func() {
		withdraw, err := runningIn(p.Dirs).add(p.ForLog(entry))
		if err != nil {
			p.Debug("the command is not shown as running: " + err.Error())
		}
		c.announced <- withdraw
	})
}

// End does nothing unless the call has begun.
func (c *Call) End() {
	if c.timer == nil || c.timer.Stop() {
		return
	}
	if withdraw := <-c.announced; withdraw != nil {
		withdraw()
	}
}

// A runningDir has CALL.json for each running command, whose process holds CALL.lock.
type runningDir string

func runningIn(dirs policy.Dirs) runningDir { return runningDir(dirs.State("running")) }

func (d runningDir) record(call string) string { return filepath.Join(string(d), call+".json") }
func (d runningDir) lock(call string) string   { return filepath.Join(string(d), call+".lock") }

func (d runningDir) add(entry logfile.Entry) (withdraw func(), _ error) {
	d.calls() // or a profile that nobody watches would keep what killed processes left
	unlock, err := statefile.Lock(context.Background(), d.lock(entry.Call))
	if err != nil {
		return nil, err
	}
	withdraw = func() { d.remove(entry.Call, unlock) }
	return withdraw, statefile.Save(d.record(entry.Call), runningFormat, entry)
}

func (d runningDir) remove(call string, unlock func()) {
	os.Remove(d.record(call))
	unlock() // Windows removes no file that is open
	os.Remove(d.lock(call))
}

// calls returns the ids of the commands whose processes are alive, and removes the others' files.
func (d runningDir) calls() (alive []string) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	files, _ := os.ReadDir(string(d)) // there is none before the first slow command
	for _, file := range files {
		call, isRecord := strings.CutSuffix(file.Name(), ".json")
		if !isRecord {
			continue
		}
		if unlock, err := statefile.Share(now, d.lock(call)); err == nil {
			d.remove(call, unlock)
		} else {
			alive = append(alive, call)
		}
	}
	return alive
}

// entries returns the running commands, newest first.
func (d runningDir) entries() (all []logfile.Entry) {
	for _, call := range d.calls() {
		if entry, err := statefile.Load[logfile.Entry](d.record(call), runningFormat); err == nil { // or it just ended
			all = append(all, entry)
		}
	}
	slices.SortFunc(all, func(a, b logfile.Entry) int { return b.Time.Compare(a.Time) })
	return all
}
