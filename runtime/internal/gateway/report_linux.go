package gateway

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/internal/logfile"
)

// The decisions in the log.
const (
	allowed = "allowed"
	refused = "refused"
)

// entryFor returns the line of network_allow that would allow a host.
func entryFor(host string, port int) string {
	if port == 80 || port == 443 {
		port = 0
	}
	return egress.JoinHost(host, port)
}

// reportUnlisted reports a host that the rules do not allow, and says whether it is one.
func (s *server) reportUnlisted(host string, port int) bool {
	verdict := s.policy.Load().rules.Judge(host, port)
	if !verdict.Allowed {
		s.reporter.refuse(target{host, port}, verdict.Reason, entryFor(host, port))
	}
	return !verdict.Allowed
}

// reportFailure reports why a listed host was not reached.
func (s *server) reportFailure(to target, err error) {
	if refusal, ok := errors.AsType[*egress.AddressError](err); ok {
		s.reporter.refuse(to, refusal.Reason, refusal.Entry)
		return
	}
	s.reporter.notify(fmt.Sprintf("%s is allowed, but could not be reached from this machine: %.300v", to, err))
}

// A reporter tells commands what was refused, and logs each decision. The gateway cannot tell whose a
// process is, so it tells every command that runs, or else the next. The zero value is ready.
type reporter struct {
	mu sync.Mutex
	// notices are by command. Those under nil wait for one.
	notices map[*command][]string

	// owners has the commands that run, oldest first. Decisions are logged as the newest one's, or else as
	// those of last's session.
	owners []owner
	last   owner

	logDir, backend string
	isClosed        bool
	unwritten       []logfile.Entry // until a command says where the log is
	// logged has the decisions since the last command began, or the last minute did.
	logged map[string]bool
	counts map[string]int // in this minute, by decision
	minute time.Time
}

// An owner is whom a decision is logged for.
type owner struct {
	command *command
	session string
	origin  logfile.Origin
}

func (r *reporter) attach(c *command, request Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.notices == nil {
		r.notices = map[*command][]string{}
	}
	r.notices[c] = r.notices[nil]
	delete(r.notices, nil)
	r.logDir, r.backend = request.LogDir, request.Backend
	r.last = owner{c, request.Session, request.Origin}
	r.owners = append(r.owners, r.last)
	r.isClosed = request.Closed
	clear(r.logged)
	r.flush()
}

// detach gives a command its notices, or keeps them for the next if it has gone.
func (r *reporter) detach(c *command) {
	r.mu.Lock()
	defer r.mu.Unlock()
	notices := r.notices[c]
	delete(r.notices, c)
	r.owners = slices.DeleteFunc(r.owners, func(o owner) bool { return o.command == c })
	r.last.origin.Call = ""
	if len(r.owners) > 0 {
		r.last = r.owners[len(r.owners)-1]
	}
	if c.send(event{Notices: notices}) != nil {
		for _, notice := range notices {
			r.add(notice)
		}
	}
}

func (r *reporter) notify(notice string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(notice)
}

// add needs r.mu.
func (r *reporter) add(notice string) {
	if len(r.notices) == 0 {
		r.notices = map[*command][]string{nil: nil}
	}
	for c, notices := range r.notices {
		text := notice
		if c == nil {
			text = "in the background, " + notice
		}
		switch {
		case slices.Contains(notices, text) || len(notices) > maxNotices:
		case len(notices) == maxNotices:
			r.notices[c] = append(notices, "more connections failed; `hermbox network` lists the hosts")
		default:
			r.notices[c] = append(notices, text)
		}
	}
}

// refuse reports a refusal. entry would allow it, unless it is empty.
func (r *reporter) refuse(to target, reason, entry string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	logged := logfile.Entry{Decision: refused, Host: to.host, Port: to.port, Reason: reason}
	advice := "terminal.network_allow lists the hosts that commands may reach"
	if r.logDir == "" {
		logged.Reason, advice = "the gateway had stopped", "it has its rules again from this command on"
	} else if _, err := egress.ParseRule(entry); err == nil {
		logged.Rules = []string{entry}
		remedy := "ask the user to run `hermbox network allow " + entry + "`"
		if r.isClosed {
			remedy = "only the administrator can add " + entry
		}
		advice += ". Trying again will not help; if it is needed, " + remedy
	}
	r.add(fmt.Sprintf("the network refused %s: %s; %s", to, logged.Reason, advice))
	r.write(logged)
}

func (r *reporter) allow(to target, verdict egress.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.write(logfile.Entry{
		Decision: allowed, Host: to.host, Port: to.port,
		Rules: []string{verdict.Rule.String()}, Credentials: verdict.Credentials,
	})
}

// write logs a decision once for each command and minute. It needs r.mu.
func (r *reporter) write(entry logfile.Entry) {
	if time.Since(r.minute) > time.Minute {
		r.minute, r.logged, r.counts = time.Now(), map[string]bool{}, map[string]int{}
	}
	key := fmt.Sprint(entry.Decision, entry.Host, entry.Port, entry.Reason, entry.Credentials)
	if r.logged[key] || r.counts[entry.Decision] > maxLogged || len(r.unwritten) > maxLogged {
		return
	}
	r.logged[key] = true
	r.counts[entry.Decision]++
	if r.counts[entry.Decision] > maxLogged {
		entry = logfile.Entry{Decision: entry.Decision, Reason: "the rest of this minute's are not logged"}
	}
	entry.Kind, entry.Time = logfile.Network, time.Now()
	r.unwritten = append(r.unwritten, entry)
	r.flush()
}

func (r *reporter) flush() {
	if r.logDir == "" || len(r.unwritten) == 0 {
		return
	}
	if _, err := os.Stat(filepath.Dir(r.logDir)); err != nil {
		return // the profile has moved, and must not be made again here
	}
	for _, entry := range r.unwritten {
		entry.Backend, entry.Session, entry.Origin = r.backend, r.last.session, r.last.origin
		if err := logfile.New(r.logDir).Append(entry); err != nil {
			r.add(err.Error())
		}
	}
	r.unwritten = nil
}
