package main

import (
	"cmp"
	"encoding/json"
	"fmt"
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
		VCPUs   int
		Timeout int64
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
	if old, err := recorded(host, sandbox); err == nil && old.Project == c.Project {
		c.Source = old.Source
	}
	var notices []string
	running, err := c.resume()
	if guest.Status(err) == 410 { // the name is taken, but there is no disk to go with it
		if c.Persistent {
			notices = append(notices, "the sandbox's snapshot has expired or was deleted, so its files are gone")
		}
		if err := c.destroy(); err != nil {
			return abi.Created{}, fmt.Errorf("deleting an expired sandbox: %w", err)
		}
	}
	if err != nil && guest.IgnoreGone(err) == nil {
		running, err = c.order()
	}
	if err == nil {
		running, err = c.awaitRunning(running)
	}
	if err != nil {
		return abi.Created{}, fmt.Errorf("starting a sandbox: %w", err)
	}
	c.Session, c.Ends = running.ID, running.ends()
	home, err := c.home()
	if err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sandbox's home: %w", err)
	}
	encoded, err := json.Marshal(c.state)
	return abi.Created{State: string(encoded), Home: cmp.Or(home, running.Cwd), Notices: append(notices, c.differences(running)...)}, err
}

// resume returns a session of the sandbox that exists, in the shape that is wanted now.
func (c *client) resume() (session, error) {
	var found description
	if err := c.api("GET", c.sandboxURL("resume", "false"), nil, &found); err != nil {
		return session{}, err
	}
	if n := c.vcpus(); n > 0 && n != found.Sandbox.VCPUs || found.Sandbox.Timeout != c.lease().Milliseconds() {
		// A refusal must not keep the user from their files; differences reports it.
		if err := c.api("PATCH", c.sandboxURL(), c.shape(), nil); err != nil {
			c.host.Logf("updating the sandbox: %v", err)
		}
	}
	for pause := firstPause; found.Session.Status != "running"; pause = wait(pause) {
		if err := c.api("GET", c.sandboxURL("resume", "true"), nil, &found); !windingDown(err) {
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
		request["keepLastSnapshots"] = map[string]int{"count": 1} // each stop makes one, and each is billed
	}
	if image := c.setting("image"); image != "" {
		request["image"] = image
	} else if runtime := c.setting("runtime"); runtime != "" {
		request["runtime"], path = runtime, "/v2/sandboxes"
	}
	c.Source = c.wantedSource()
	var made description
	err := c.api("POST", c.url(path), request, &made)
	if guest.Status(err) == 409 { // as when the answer to an earlier attempt was lost
		return c.resume()
	}
	return made.Session, misdirected(err)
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
		return s, abi.Errorf(abi.Unreachable, "its session is %q", s.Status).WithHint("try again, and check terminal.vercel_image")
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

// differences names each setting that the sandbox does not follow.
func (c *client) differences(s session) (notices []string) {
	note := func(when bool, format string, args ...any) {
		if when {
			notices = append(notices, fmt.Sprintf(format, args...))
		}
	}
	note(c.Source != "" && c.Source != c.wantedSource(),
		"the sandbox keeps its files, and with them %s; %s applies after `hermbox sessions purge`", c.Source, c.wantedSource())
	note(c.setting("image") != "" && c.setting("runtime") != "", "terminal.vercel_runtime is not used, since terminal.vercel_image is set")
	if r := c.Resources; r != nil {
		note(r.CPU != 0 && r.CPU != float64(s.VCPUs) || r.MemoryMB != 0 && r.MemoryMB != s.VCPUs*memoryPerCPU,
			"the sandbox has %d processors and %d MB, for terminal.container_cpu %v and container_memory %d; Vercel gives %d MB with each processor",
			s.VCPUs, s.VCPUs*memoryPerCPU, r.CPU, r.MemoryMB, memoryPerCPU)
		note(r.DiskMB != 0 && r.DiskMB != defaultDisk, "terminal.container_disk is not applied: Vercel chooses the size of the disk")
	}
	note(c.IdleSeconds <= 0 || c.idle() > maxLease/2, "Vercel may stop the sandbox after %d idle minutes, which is sooner than terminal.lifetime_seconds", int(maxLease.Minutes())/2)
	return notices
}

func (c *client) destroy() error {
	return guest.IgnoreGone(c.api("DELETE", c.sandboxURL("deleteOrphanSnapshots", "true"), nil, nil))
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	c, err := recorded(host, sandbox)
	if err != nil {
		return err
	}
	if !c.Persistent {
		return c.destroy()
	}
	// A create that failed may have begun a later session than the recorded one.
	var found description
	if err = c.api("GET", c.sandboxURL("resume", "false"), nil, &found); err == nil && (found.Session.Status == "running" || found.Session.Status == "pending") {
		c.Session = found.Session.ID
		err = c.api("POST", c.sessionURL("/stop"), nil, nil)
	}
	if windingDown(err) {
		return nil
	}
	return guest.IgnoreGone(err)
}
