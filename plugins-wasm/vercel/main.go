// The vercel_sandbox backend runs commands in Vercel's sandboxes.
//
// A sandbox has a name and, one after another, sessions: runs of its machine, each with
// an id and a fixed end. Output comes as JSON text and input takes a request a piece, so
// the transport is simple: one request starts a command and streams its answer.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor, Upload: upload})
}

func main() {}

// A state is what create leaves for later calls.
type state struct {
	// Team and Project let cleanup find the sandbox after the settings have changed.
	Team, Project string
	// Source is the image or runtime that it was made from.
	Source  string
	Session string
	Ends    time.Time // of the session, unless it has been extended since
}

// A client serves one call for one sandbox.
type client struct {
	host guest.Host
	abi.Sandbox
	state
	notices []string
}

func (c *client) note(format string, args ...any) {
	c.notices = append(c.notices, fmt.Sprintf(format, args...))
}

// configured returns a client for the project of today's settings.
func configured(host guest.Host, sandbox abi.Sandbox) (*client, error) {
	c := &client{host: host, Sandbox: sandbox}
	c.Team, c.Project = c.setting("team_id"), c.setting("project_id")
	var missing []string
	if c.Team == "" {
		missing = append(missing, "VERCEL_TEAM_ID")
	}
	if c.Project == "" {
		missing = append(missing, "VERCEL_PROJECT_ID")
	}
	if missing != nil {
		return nil, abi.Errorf(abi.NotConfigured, "no value is set for %s", strings.Join(missing, " or ")).
			WithHint("put VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID in the profile's .env, or export them")
	}
	return c, nil
}

// recorded returns a client for the project that the sandbox was made in, if it was.
func recorded(host guest.Host, sandbox abi.Sandbox) (*client, error) {
	if sandbox.State == "" {
		return configured(host, sandbox)
	}
	c := &client{host: host, Sandbox: sandbox}
	return c, json.Unmarshal([]byte(sandbox.State), &c.state)
}

func (c *client) setting(name string) string { return guest.Setting[string](c.Sandbox, name) }

// url adds the team, and pairs of further names and values, to a path.
func (c *client) url(path string, pairs ...string) string {
	query := url.Values{"teamId": {c.Team}}
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	return guest.URL(c.Sandbox, "api_url", path+"?"+query.Encode())
}

func (c *client) sandboxURL(pairs ...string) string {
	return c.url("/v2/sandboxes/"+c.ID, append(pairs, "projectId", c.Project)...)
}

func (c *client) sessionURL(path string, pairs ...string) string {
	return c.url("/v2/sandboxes/sessions/"+c.Session+path, pairs...)
}

// api makes a request that can safely arrive twice.
func (c *client) api(method, url string, in, out any) error {
	return explain(guest.Retry(func() error { return c.host.JSON(method, url, in, out) }))
}

func explain(err error) error {
	if status := guest.Status(err); status == 401 || status == 403 {
		return guest.Hint(err, "check VERCEL_TOKEN, and that it is for VERCEL_TEAM_ID")
	}
	return err
}

// goneAsWrongSetting is for a request that names no sandbox, and so cannot find one gone.
func goneAsWrongSetting(err error) error {
	if err != nil && guest.IgnoreGone(err) == nil {
		// Not wrapped: callers take this status for a sandbox that is gone.
		return abi.Errorf(abi.NotConfigured, "%v", err).
			WithHint("check VERCEL_PROJECT_ID, terminal.vercel_image and terminal.vercel_api_url")
	}
	return err
}

// code returns Vercel's name for a failure.
func code(err error) string {
	var body struct{ Error struct{ Code string } }
	if failure, ok := errors.AsType[*guest.StatusError](err); ok {
		_ = json.Unmarshal(failure.Body, &body) // a gateway's page has none
	}
	return body.Error.Code
}

// refusedWith is for failures that have no code but bad_request.
func refusedWith(err error, words string) bool {
	failure, ok := errors.AsType[*guest.StatusError](err)
	return ok && failure.Status == 400 && strings.Contains(string(failure.Body), words)
}

// isStopping reports whether a request met a session on its way to being stopped.
func isStopping(err error) bool {
	return code(err) == "sandbox_stopping" || code(err) == "sandbox_snapshotting"
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	var detail string
	c, err := configured(host, sandbox)
	if err == nil {
		detail = "VERCEL_TOKEN is accepted for the project " + c.Project + " of " + c.Team
		err = c.probe()
	}
	return abi.Diagnosis{Checks: []abi.Check{guest.Check("API", detail, err)}}, nil
}

// probe fails unless the address is the API's, and the token is accepted for the project.
func (c *client) probe() error {
	list := c.url("/v2/sandboxes", "project", c.Project, "limit", "1")
	return goneAsWrongSetting(c.api("GET", list, nil, &struct{}{}))
}
