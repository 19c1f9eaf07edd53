package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// find takes a name or an id. A list would not do, since it lags behind.
func (c client) find(key string) (found box, err error) {
	err = c.api("GET", "/"+key, nil, &found)
	return found, err
}

// settle waits out every state that passes by itself, which an unknown one is taken to do.
// The call's deadline bounds it.
func (c client) settle(b box) (_ box, err error) {
	isChanging := func() bool { return b.State != started && !b.canStart() && !b.failed() }
	for pause := 50 * time.Millisecond; err == nil && isChanging(); pause = min(2*pause, time.Second) {
		if b.State == "destroyed" {
			return b, abi.Errorf(abi.SandboxGone, "the sandbox has been deleted")
		}
		time.Sleep(pause)
		b, err = c.find(b.ID)
	}
	return b, err
}

func (c client) findSettled() (box, error) {
	b, err := c.find(c.ID)
	if err != nil {
		return b, err
	}
	return c.settle(b)
}

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	c := client{host, sandbox}
	b, err := c.findSettled()
	if guest.IgnoreGone(err) != nil {
		return abi.Created{}, fmt.Errorf("looking for the sandbox: %w", err)
	}
	empty := b.State == "build_failed" && b.ID != c.State // left from a create that was cut short
	if err != nil {
		if b, empty, err = c.order(); err != nil {
			return abi.Created{}, fmt.Errorf("creating a sandbox: %w", err)
		}
	}
	created, err := c.attach(b)
	if err != nil && empty {
		// It holds no files, and would stand in the way of one with corrected settings.
		c.Persistent = false
		_ = cleanup(host, c.Sandbox)
		if abi.AsError(err).Kind == abi.Unsupported {
			err = guest.Hint(err, "check terminal.daytona_image, and try again")
		}
	}
	if c.Persistent && c.State != "" && c.State != b.ID {
		created.Notices = append(created.Notices, fmt.Sprintf("the sandbox %s was not found, so this is a new one "+
			"without its files: it was deleted, or DAYTONA_API_KEY is now another organisation's", c.State))
	}
	return created, err
}

// order asks for a new sandbox. made is false if one of that name turns out to exist, as
// it does when the answer to an earlier attempt was lost.
func (c client) order() (b box, made bool, err error) {
	image := c.setting("image")
	if image == "" || strings.ContainsAny(image, " \t\r\n") {
		return b, false, abi.Errorf(abi.NotConfigured, "terminal.daytona_image is not an image's name").
			WithHint("set it to one such as debian:13")
	}
	request := struct {
		Name       string            `json:"name"`
		Target     string            `json:"target,omitempty"`
		Labels     map[string]string `json:"labels"`
		BuildInfo  map[string]string `json:"buildInfo"`
		AutoStop   int               `json:"autoStopInterval"`
		AutoDelete int               `json:"autoDeleteInterval"` // zero deletes it as it stops
		size
	}{
		Name: c.ID, Target: c.setting("target"), Labels: map[string]string{imageLabel: image},
		BuildInfo: map[string]string{"dockerfileContent": "FROM " + image + "\n"},
		AutoStop:  c.autoStopMinutes(), size: c.wantedSize(),
	}
	if c.Persistent {
		request.AutoDelete = -1
	}
	err = c.api("POST", "", request, &b)
	if refusesDisk(err) && request.Disk > usualMaxDisk {
		request.Disk = usualMaxDisk
		err = c.api("POST", "", request, &b)
	}
	if guest.Status(err) == 409 {
		b, err = c.find(c.ID)
		return b, false, err
	}
	return b, err == nil, goneAsWrongURL(err)
}

// autoStopMinutes leaves hermbox the time to stop the sandbox first. Zero is never.
func (c client) autoStopMinutes() int {
	if c.IdleSeconds <= 0 {
		return 0
	}
	return (c.IdleSeconds+59)/60 + 1
}

// attach brings a sandbox into line with the settings, and starts it.
func (c client) attach(b box) (abi.Created, error) {
	// The key goes only where the operator has said, whatever the service would like.
	if theirs := strings.TrimRight(b.ToolboxProxyURL, "/"); theirs != guest.URL(c.Sandbox, "toolbox_url", "") {
		return abi.Created{}, abi.Errorf(abi.NotConfigured,
			"the sandbox takes commands at %q, which is not terminal.daytona_toolbox_url", theirs).
			WithHint("if you trust that address with DAYTONA_API_KEY, set the key to it")
	}
	b, err := c.settle(b)
	var notices []string
	if err == nil && b.outOfDisk() {
		notices = append(notices, "the sandbox's disk was full, and Daytona has recovered it; make space there")
		b, err = c.recover(b)
	}
	if err == nil && b.failed() {
		return abi.Created{}, b.failure()
	}
	if minutes := c.autoStopMinutes(); err == nil && b.AutoStopInterval != float64(minutes) {
		err = c.api("POST", fmt.Sprintf("/%s/autostop/%d", b.ID, minutes), nil, nil)
	}
	if err == nil && b.canStart() {
		b, err = c.start(b)
	}
	if err != nil {
		return abi.Created{}, fmt.Errorf("starting the sandbox: %w", err)
	}
	if b.State != started {
		return abi.Created{}, b.failure()
	}
	var home struct{ Dir string }
	askForHome := func() error { return c.host.JSON("GET", c.toolbox(b.ID, "/user-home-dir"), nil, &home) }
	if err := guest.Retry(askForHome); err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sandbox's home: %w", explain(err))
	}
	return abi.Created{State: b.ID, Home: home.Dir, Notices: append(notices, c.differences(b)...)}, nil
}

func (c client) start(b box) (_ box, err error) {
	if b, err = c.resize(b); err != nil {
		return b, err
	}
	// A conflict means that it is starting already.
	if err := c.api("POST", "/"+b.ID+"/start", nil, nil); err != nil && guest.Status(err) != 409 {
		return b, err
	}
	return c.settleUnless(box.canStart)
}

func (c client) recover(b box) (box, error) {
	err := c.api("POST", "/"+b.ID+"/recover", nil, nil)
	// It refuses one that is recovering already, or that it has grown as far as it will.
	if status := guest.Status(err); err != nil && status != 400 && status != 409 {
		return b, err
	}
	return c.settleUnless(box.outOfDisk)
}

// settleUnless allows for a sandbox that goes on looking unchanged for a moment.
func (c client) settleUnless(unchanged func(box) bool) (b box, err error) {
	const maxPolls = 30
	for range maxPolls {
		if b, err = c.findSettled(); err != nil || !unchanged(b) {
			break
		}
		time.Sleep(time.Second)
	}
	return b, err
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	c := client{host, sandbox}
	method, path := "DELETE", "/"+c.ID
	if c.Persistent {
		method, path = "POST", path+"/stop"
	}
	err := c.api(method, path, nil, nil)
	// Daytona refuses both while the state is changing, and a stop unless it is started.
	if status := guest.Status(err); status == 400 || status == 409 {
		var b box
		if b, err = c.findSettled(); err == nil && (b.State == started || !c.Persistent) {
			err = c.api(method, path, nil, nil)
		}
	}
	if guest.Status(err) == 404 && c.State != "" {
		return c.probe() // a wrong address says 404 too
	}
	return guest.IgnoreGone(err)
}
