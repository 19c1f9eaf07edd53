package main

import (
	"time"

	"github.com/hermbox/hermbox/abi/guest"
)

// A session ends at a set time, busy or not. So it is given a short lease, which commands
// renew once half of it has gone, and which runs out soon if hermbox is never heard from.

// maxLease is the longest session that every plan allows.
const maxLease = 45 * time.Minute

func (c *client) idle() time.Duration { return time.Duration(c.IdleSeconds) * time.Second }

// lease is long enough that half of it outlasts the idle time.
func (c *client) lease() time.Duration {
	if c.IdleSeconds <= 0 {
		return maxLease
	}
	return min(2*c.idle()+time.Minute, maxLease)
}

// nextLeaseCheck lets an instance that serves many commands skip the check for most of them.
var nextLeaseCheck struct {
	session string
	at      time.Time
}

// renewLease returns the function to call after the command. If a renewal may be due it
// asks for the session now, so that the answer costs no round trip of its own. A failure is
// only logged: the command has run, and a session that ends is resumed.
func (c *client) renewLease() (finish func()) {
	half, now := c.lease()/2, time.Now()
	if c.Ends.Sub(now) > half || nextLeaseCheck.session == c.Session && now.Before(nextLeaseCheck.at) {
		return func() {}
	}
	asked, err := c.host.Send(guest.Request{Method: "GET", URL: c.sessionURL("")})
	return func() {
		ends := now
		if err == nil {
			ends, err = c.extend(asked)
		}
		nextLeaseCheck.session, nextLeaseCheck.at = c.Session, ends.Add(-half)
		if err != nil {
			nextLeaseCheck.at = now.Add(half / 10)
			c.host.Logf("extending the session: %v", err)
		}
	}
}

func (c *client) extend(asked *guest.Exchange) (ends time.Time, _ error) {
	var latest description
	response, err := asked.Response()
	if err == nil {
		err = response.Decode(&latest)
	}
	left := time.Until(latest.Session.ends())
	if err == nil && latest.Session.Status == "running" && left <= c.lease()/2 {
		more := c.lease() - max(left, 0)
		err = c.host.JSON("POST", c.sessionURL("/extend-timeout"), map[string]int64{"duration": more.Milliseconds()},
			&latest)
	}
	return latest.Session.ends(), err
}
