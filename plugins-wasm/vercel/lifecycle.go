package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

const (
	memoryPerCPU = 2048 // MB
	defaultDisk  = 51200
)

// A description is Vercel's of a sandbox and its latest session.
type description struct {
	Sandbox struct {
		VCPUs              int
		Timeout            int64
		SnapshotExpiration *int64
	}
	Session session
}

type session struct {
	ID, Status, Cwd string
	VCPUs           int
	// These are in milliseconds.
	CreatedAt, StartedAt, Timeout int64
}

func (s session) ends() time.Time {
	return time.UnixMilli(cmp.Or(s.StartedAt, s.CreatedAt) + s.Timeout)
}

// vcpus returns enough for both the processors and the memory that are asked for, which
// Vercel gives in a fixed ratio. It takes 1 or an even number; zero leaves the choice to it.
func (c *client) vcpus() int {
	if c.Resources == nil {
		return 0
	}
	n := int(math.Ceil(max(c.Resources.CPU, float64(c.Resources.MemoryMB)/memoryPerCPU)))
	if n > 1 {
		n += n % 2
	}
	return n
}

// shape returns the settings that a sandbox can change between sessions.
func (c *client) shape() map[string]any {
	shape := map[string]any{"timeout": c.lease().Milliseconds()}
	if n := c.vcpus(); n > 0 {
		shape["resources"] = map[string]int{"vcpus": n}
	}
	return shape
}

func (c *client) wantedSource() string {
	return cmp.Or(c.setting("image"), c.setting("runtime"), "Vercel's default image")
}

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	c, err := configured(host, sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	var before state
	_ = json.Unmarshal([]byte(sandbox.State), &before) // there is none until create has finished
	if before.Project == c.Project {
		c.Source = before.Source
	} else if before.Project != "" && c.Persistent {
		c.note("the earlier files stay in the sandbox %s of the project %s", c.ID, before.Project)
	}
	running, err := c.resume()
	switch {
	case lacksSnapshot(err):
		if err := c.freeName(); err != nil {
			return abi.Created{}, fmt.Errorf("replacing a sandbox that has no snapshot: %w", err)
		}
		running, err = c.order()
	case guest.Status(err) == 404:
		if c.Persistent && before.Project == c.Project {
			c.note("the sandbox was not found, so this is a new one without its files")
		}
		running, err = c.order()
	}
	if err == nil {
		running, err = c.awaitRunning(running)
	}
	if guest.Status(err) == 410 {
		err = abi.Errorf(abi.Unreachable, "%w", err).WithHint("try again; the sandbox is left as it is")
	}
	if err != nil {
		return abi.Created{}, fmt.Errorf("starting a sandbox: %w", err)
	}
	c.Session, c.Ends = running.ID, running.ends()
	home, err := c.home()
	if err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sandbox's home: %w", err)
	}
	c.noteDifferences(running)
	encoded, err := json.Marshal(c.state)
	return abi.Created{State: string(encoded), Home: cmp.Or(home, running.Cwd), Notices: c.notices}, err
}

// resume returns a session of the sandbox that exists, in the shape that is wanted now.
func (c *client) resume() (session, error) {
	var found description
	if err := c.api("GET", c.sandboxURL("resume", "false"), nil, &found); err != nil {
		return session{}, err
	}
	if n := c.vcpus(); n > 0 && n != found.Sandbox.VCPUs || found.Sandbox.Timeout != c.lease().Milliseconds() {
		// A refusal must not keep the user from their files; noteDifferences reports it.
		if err := c.api("PATCH", c.sandboxURL(), c.shape(), nil); err != nil {
			c.host.Logf("updating the sandbox: %v", err)
		}
	}
	if life := found.Sandbox.SnapshotExpiration; c.Persistent && (life == nil || *life != 0) {
		if err := c.api("PATCH", c.sandboxURL(), retention(), nil); err != nil {
			c.note("the sandbox's snapshots may expire, with its files, after 30 days without use: %v", err)
		}
	}
	for pause := firstPause; found.Session.Status != "running"; pause = wait(pause) {
		if err := c.api("GET", c.sandboxURL("resume", "true"), nil, &found); !isStopping(err) {
			return found.Session, err
		}
	}
	return found.Session, nil
}

const firstPause = 50 * time.Millisecond

// wait sleeps, and returns the next pause. The call's deadline bounds the loops that use it.
func wait(pause time.Duration) time.Duration {
	time.Sleep(pause)
	return min(2*pause, time.Second)
}

func (c *client) order() (session, error) {
	request, path := c.shape(), "/v3/sandboxes"
	request["name"], request["projectId"], request["persistent"] = c.ID, c.Project, c.Persistent
	if c.Persistent {
		maps.Copy(request, retention())
	}
	if image := c.setting("image"); image != "" {
		request["image"] = image
	} else if runtime := c.setting("runtime"); runtime != "" {
		request["runtime"], path = runtime, "/v2/sandboxes"
	}
	c.Source = c.wantedSource()
	var made description
	err := c.api("POST", c.url(path), request, &made)
	if guest.Status(err) == 409 || refusedWith(err, "already exists") { // as when an earlier answer was lost
		return c.resume()
	}
	if status := guest.Status(err); request["runtime"] != nil && (status == 404 || status == 410) {
		// Not wrapped: callers take this status for a sandbox that is gone.
		return session{}, abi.Errorf(abi.NotConfigured, "%v", err).
			WithHint("check VERCEL_PROJECT_ID; if Vercel has retired runtimes, set terminal.vercel_image instead")
	}
	return made.Session, goneAsWrongSetting(err)
}

func (c *client) awaitRunning(s session) (session, error) {
	c.Session = s.ID
	for pause := firstPause; s.Status == "pending"; {
		pause = wait(pause)
		var latest description
		if err := c.api("GET", c.sessionURL(""), nil, &latest); err != nil {
			return s, err
		}
		s = latest.Session
	}
	if s.Status != "running" {
		return s, abi.Errorf(abi.Unreachable, "its session is %q", s.Status).
			WithHint("try again, and check terminal.vercel_image")
	}
	return s, nil
}

// home asks the sandbox, since a session's directory need not be it.
func (c *client) home() (string, error) {
	var printed string
	err := guest.Retry(func() error {
		response, err := c.start(`printf %s "$HOME"`, time.Minute)
		if err == nil {
			printed, err = readLogs(response)
		}
		return err
	})
	if !strings.HasPrefix(printed, "/") {
		return "", err
	}
	return printed, err
}

// noteDifferences names each setting that the sandbox does not follow.
func (c *client) noteDifferences(s session) {
	note := func(when bool, format string, args ...any) {
		if when {
			c.note(format, args...)
		}
	}
	note(c.Source != "" && c.Source != c.wantedSource(),
		"the sandbox keeps its files, and with them %s; %s applies after `hermbox sessions purge` has deleted them, "+
			"so first save them with `hermbox files get`", c.Source, c.wantedSource())
	note(c.setting("image") != "" && c.setting("runtime") != "",
		"terminal.vercel_runtime is not used, since terminal.vercel_image is set")
	if r := c.Resources; r != nil {
		note(r.CPU != 0 && r.CPU != float64(s.VCPUs) || r.MemoryMB != 0 && r.MemoryMB != s.VCPUs*memoryPerCPU,
			"the sandbox has %d processors and %d MB, for terminal.container_cpu %v and container_memory %d; "+
				"Vercel gives %d MB with each processor",
			s.VCPUs, s.VCPUs*memoryPerCPU, r.CPU, r.MemoryMB, memoryPerCPU)
		note(r.DiskMB != 0 && r.DiskMB != defaultDisk,
			"terminal.container_disk is not applied: Vercel chooses the size of the disk")
	}
	note(c.IdleSeconds <= 0 || c.idle() > maxLease/2,
		"Vercel may stop the sandbox after %d idle minutes, which is sooner than terminal.lifetime_seconds",
		int(maxLease.Minutes())/2)
}

// ignoreGone takes a 404 for the sandbox's only if the project is found at that address.
func (c *client) ignoreGone(err error) error {
	if guest.Status(err) == 404 && c.State != "" {
		return c.probe()
	}
	return guest.IgnoreGone(err)
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	c, err := recorded(host, sandbox)
	if err != nil {
		return err
	}
	if !c.Persistent {
		return c.ignoreGone(c.api("DELETE", c.sandboxURL("deleteOrphanSnapshots", "true"), nil, nil))
	}
	// A create that failed may have begun a later session than the recorded one.
	var found description
	err = c.api("GET", c.sandboxURL("resume", "false"), nil, &found)
	if err == nil && (found.Session.Status == "running" || found.Session.Status == "pending") {
		c.Session = found.Session.ID
		err = c.api("POST", c.sessionURL("/stop"), nil, nil)
	}
	if isStopping(err) {
		return nil
	}
	return c.ignoreGone(err)
}
