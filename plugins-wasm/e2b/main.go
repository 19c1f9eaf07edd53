// The e2b backend runs commands in E2B's sandboxes.
//
// The API makes, pauses and resumes a sandbox. Commands and files go to envd, a daemon inside it,
// with a token that the API returns. The host keeps that token, and the plugin never sees it.
//
// envd takes a request for each piece of a process's input, and drops output while nobody is
// connected. So the transport is simple, with which a command also outlasts a pause.
package main

import (
	"errors"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() {
	guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup, Doctor: doctor, Upload: upload})
}

func main() {}

// A client serves one call for one sandbox.
type client struct {
	host guest.Host
	abi.Sandbox
}

func (c client) setting(name string) string { return guest.Setting[string](c.Sandbox, name) }

func (c client) apiURL(path string) string  { return guest.URL(c.Sandbox, "api_url", path) }
func (c client) envdURL(path string) string { return guest.URL(c.Sandbox, "sandbox_url", path) }

// api makes a request that can safely arrive twice.
func (c client) api(method, path string, in, out any) error {
	return explain(guest.Retry(func() error { return c.host.JSON(method, c.apiURL(path), in, out) }))
}

func explain(err error) error {
	if guest.Status(err) == 401 {
		return guest.Hint(err, "check E2B_API_KEY")
	}
	return err
}

// refusedWith is for failures that only their text tells apart.
func refusedWith(err error, status int, words string) bool {
	failure, ok := errors.AsType[*guest.StatusError](err)
	return ok && failure.Status == status && strings.Contains(string(failure.Body), words)
}

func isGone(err error) bool { return err != nil && guest.IgnoreGone(err) == nil }

// goneAsWrongSetting is for a request that names no sandbox, and so cannot find one gone.
func goneAsWrongSetting(err error, keys string) error {
	if isGone(err) {
		// Not wrapped: callers take this status for a sandbox that is gone.
		return abi.Errorf(abi.NotConfigured, "%v", err).WithHint("check %s", keys)
	}
	return err
}

// checkAddresses keeps the key and the commands that are meant for another installation from E2B's own.
func (c client) checkAddresses() error {
	ownAPI, ownProxy := c.apiURL("") == "https://api.e2b.app", c.envdURL("") == "https://sandbox.e2b.app"
	switch domain := c.setting("domain"); {
	case domain != "" && domain != "e2b.app" && (ownAPI || ownProxy):
		return abi.Errorf(abi.NotConfigured, "the domain is %s, but an address is still E2B's own", domain).
			WithHint("set terminal.e2b_api_url to https://api.%[1]s "+
				"and terminal.e2b_sandbox_url to https://sandbox.%[1]s", domain)
	case ownProxy && !ownAPI:
		return abi.Errorf(abi.NotConfigured, "the API is at another address, but commands would go to E2B's own").
			WithHint("set terminal.e2b_sandbox_url too")
	}
	return nil
}

func doctor(host guest.Host, sandbox abi.Sandbox) (abi.Diagnosis, error) {
	c := client{host, sandbox}
	err := c.checkAddresses()
	if err == nil {
		err = goneAsWrongSetting(c.api("GET", "/v2/sandboxes?limit=1", nil, &[]box{}), "terminal.e2b_api_url")
	}
	return abi.Diagnosis{Checks: []abi.Check{guest.Check("API", "E2B_API_KEY is accepted", err)}}, nil
}
