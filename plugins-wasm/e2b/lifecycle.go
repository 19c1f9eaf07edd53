package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// E2B chooses a sandbox's id, so hermbox's goes in its metadata, with the template's name.
const (
	idLabel       = "hermbox"
	templateLabel = "hermbox-template"
)

const defaultDisk = 51200 // MB

// A box is a sandbox as E2B describes it. Create and connect give only its id.
type box struct {
	SandboxID          string
	Metadata           map[string]string
	CPUCount, MemoryMB int
}

// A state is what create leaves for later calls.
type state struct {
	SandboxID string
	Attached  time.Time
}

func (c client) state() (s state) {
	_ = json.Unmarshal([]byte(c.State), &s) // there is none until create has finished
	return s
}

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	c := client{host, sandbox}
	if err := c.checkAddresses(); err != nil {
		return abi.Created{}, err
	}
	attached := time.Now()
	id, err := c.attach()
	if err != nil {
		return abi.Created{}, fmt.Errorf("starting a sandbox: %w", err)
	}
	var running box
	if err := c.api("GET", "/sandboxes/"+id, nil, &running); err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sandbox's size: %w", err)
	}
	home, err := c.home()
	if err != nil {
		return abi.Created{}, fmt.Errorf("asking for the sandbox's home: %w", err)
	}
	notices := c.differences(running)
	if earlier := c.state().SandboxID; c.Persistent && earlier != "" && earlier != id {
		notices = append(notices, "the sandbox was not found, so this is a new one without its files: "+
			"it was deleted, or E2B_API_KEY is now another team's")
	}
	encoded, err := json.Marshal(state{SandboxID: id, Attached: attached})
	return abi.Created{State: string(encoded), Home: home, Notices: notices}, err
}

// attach returns the id of the sandbox, once that runs and the host has its token.
func (c client) attach() (id string, _ error) {
	if id = c.state().SandboxID; id != "" {
		if err := c.connect(id); !isGone(err) {
			return id, err
		}
	}
	// Each attempt looks first, since an earlier one may have lost only its answer.
	err := guest.Retry(func() (err error) {
		id, err = c.findOrOrder()
		return err
	})
	return id, err
}

func (c client) findOrOrder() (id string, _ error) {
	found, err := c.find()
	if err != nil {
		return "", err
	}
	for _, b := range found {
		if err := c.connect(b.SandboxID); !isGone(err) { // the list may be behind
			return b.SandboxID, err
		}
	}
	return c.order()
}

// find returns the sandboxes that were made for this one, running or paused.
func (c client) find() ([]box, error) {
	query := url.Values{"metadata": {idLabel + "=" + c.ID}, "state": {"running,paused"}}
	var found []box
	err := c.host.JSON("GET", c.apiURL("/v2/sandboxes?"+query.Encode()), nil, &found)
	// They may be deleted next, so this does not rest on the service's filter.
	found = slices.DeleteFunc(found, func(b box) bool { return b.Metadata[idLabel] != c.ID })
	return found, goneAsWrongSetting(explain(err), "terminal.e2b_api_url")
}

func (c client) order() (id string, _ error) {
	template := c.setting("template")
	request := map[string]any{
		"templateID": template,
		"metadata":   map[string]string{idLabel: c.ID, templateLabel: template},
		"timeout":    int(c.lease().Seconds()),
		// For a throwaway one too, which would otherwise lose its files in use, at the plan's time limit.
		"autoPause": true,
		// Or else every port that a command opens is on the internet.
		"network": map[string]bool{"allowPublicTraffic": false},
	}
	var made box
	err := explain(c.host.JSON("POST", c.apiURL("/v2/sandboxes"), request, &made))
	return made.SandboxID, goneAsWrongSetting(err, "terminal.e2b_template and terminal.e2b_api_url")
}

// home also shows that envd answers.
func (c client) home() (string, error) {
	var printed strings.Builder
	err := guest.Retry(func() error {
		printed.Reset()
		response, err := c.start(`printf %s "$HOME"`, time.Minute)
		if err == nil {
			_, err = follow(response.Body, &printed)
		}
		return err
	})
	if err != nil || !strings.HasPrefix(printed.String(), "/") {
		return "", goneAsWrongSetting(err, "terminal.e2b_sandbox_url")
	}
	return printed.String(), nil
}

// differences names each setting that the sandbox does not follow.
func (c client) differences(b box) (notices []string) {
	if has, wanted := b.Metadata[templateLabel], c.setting("template"); has != wanted {
		notices = append(notices, fmt.Sprintf("the sandbox keeps its files, and with them the template %s; "+
			"%s applies after `hermbox sessions purge` has deleted them, so first save them with `hermbox files get`",
			has, wanted))
	}
	if r := c.Resources; r != nil {
		if r.CPU != 0 && r.CPU != float64(b.CPUCount) || r.MemoryMB != 0 && r.MemoryMB != b.MemoryMB {
			notices = append(notices, fmt.Sprintf("the template gives the sandbox %d processors and %d MB, so "+
				"terminal.container_cpu and container_memory are not applied; 0 leaves the choice to it",
				b.CPUCount, b.MemoryMB))
		}
		if r.DiskMB != 0 && r.DiskMB != defaultDisk {
			notices = append(notices, "terminal.container_disk is not applied: E2B chooses the size of the disk")
		}
	}
	if c.IdleSeconds <= 0 || c.idle() > maxLease/2 {
		notices = append(notices, fmt.Sprintf("E2B may pause the sandbox after %d idle minutes, "+
			"which is sooner than terminal.lifetime_seconds", int(maxLease.Minutes())/2))
	}
	return notices
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	c := client{host, sandbox}
	if err := c.checkAddresses(); err != nil {
		return err
	}
	// A create that failed may have made one that is not recorded. The list also shows that
	// the address is the API's, so that a 404 below is the sandbox's.
	var found []box
	err := guest.Retry(func() (err error) {
		found, err = c.find()
		return err
	})
	if err != nil {
		return err
	}
	id := c.state().SandboxID
	if id != "" && !slices.ContainsFunc(found, func(b box) bool { return b.SandboxID == id }) {
		found = append(found, box{SandboxID: id})
	}
	for _, b := range found {
		if err := guest.IgnoreGone(c.stop(b.SandboxID)); err != nil {
			return err
		}
	}
	return nil
}

func (c client) stop(id string) error {
	if !c.Persistent {
		return c.api("DELETE", "/sandboxes/"+id, nil, nil)
	}
	err := c.api("POST", "/sandboxes/"+id+"/pause", struct{}{}, nil)
	if guest.Status(err) == 409 { // it is paused already, or on its way
		return nil
	}
	return err
}
