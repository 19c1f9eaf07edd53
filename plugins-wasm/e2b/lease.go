package main

import (
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// E2B pauses a sandbox at a set time, busy or not. So it is given a short lease, which commands
// renew once half of it has gone, and which runs out soon if hermbox is never heard from.

// maxLease is the longest run that every plan allows.
const maxLease = time.Hour

func (c client) idle() time.Duration { return time.Duration(c.IdleSeconds) * time.Second }

// lease is long enough that half of it outlasts the idle time.
func (c client) lease() time.Duration {
	if c.IdleSeconds <= 0 {
		return maxLease
	}
	return min(2*c.idle()+time.Minute, maxLease)
}

// askToConnect renews the lease, resumes a paused sandbox, and gives the host its token.
func (c client) askToConnect(id string) (*guest.Exchange, error) {
	request, err := guest.Request{Method: "POST", URL: c.apiURL("/v2/sandboxes/" + id + "/connect")}.
		WithJSON(map[string]int{"timeout": int(c.lease().Seconds())})
	if err != nil {
		return nil, err
	}
	return c.host.Send(request)
}

func awaitConnected(asked *guest.Exchange) error {
	response, err := asked.Response()
	if err == nil {
		err = explain(response.Decode(nil))
	}
	// The second comes between the end of the plan's longest run and the pause that follows.
	if guest.Status(err) == 409 || refusedWith(err, 400, "Max instance length") {
		return abi.Errorf(abi.Unreachable, "%v", err).WithHint("E2B is pausing or resuming the sandbox; try again")
	}
	return err
}

func (c client) connect(id string) error {
	return guest.Retry(func() error {
		asked, err := c.askToConnect(id)
		if err != nil {
			return err
		}
		return awaitConnected(asked)
	})
}

// renewed lets an instance that serves many commands skip the renewal for most of them.
var renewed = map[string]time.Time{}

// renewLease returns the function to call after the command, so that a renewal costs no round
// trip of its own. A failure is only logged: a sandbox that is paused gets resumed.
func (c client) renewLease(s state) (finish func()) {
	half, now := c.lease()/2, time.Now()
	if now.Sub(s.Attached) < half || now.Sub(renewed[s.SandboxID]) < half {
		return func() {}
	}
	asked, err := c.askToConnect(s.SandboxID)
	return func() {
		if err == nil {
			err = awaitConnected(asked)
		}
		if err != nil {
			c.host.Logf("renewing the lease: %v", err)
			return
		}
		renewed[s.SandboxID] = now
	}
}
