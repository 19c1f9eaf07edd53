package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != uplink.GatewayName {
		return
	}
	// This goroutine is tied to the main thread, and so is slow to wake.
	done := make(chan error)
	go func() { done <- serve() }()
	if err := <-done; err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait for the race detector
}

// A server is the gateway of one sandbox.
type server struct {
	uplink *uplink.Client
	// policy is read without mu, and replaced with it.
	policy   atomic.Pointer[policy]
	reporter reporter
	slots    chan struct{} // has a value for each connection from the sandbox

	attempts   uplink.Attempts
	attemptsMu sync.Mutex // held from the taking of an attempt to its report

	mu       sync.Mutex
	request  Request    // the newest, with what a person has had kept since
	commands []*command // that run now, oldest first
	names    names
	// open has each connection, and says whether a policy would still allow it.
	open map[net.Conn]func(*policy) bool
}

// A command is a client of the gateway.
type command struct {
	conn   *net.UnixConn
	canAsk bool
	ended  chan struct{}

	// The rest needs server.mu.
	granted   []egress.Rule
	questions map[string]chan struct{} // by host; closed when answered
}

// serve returns when the sandbox has gone.
func serve() error {
	if err := secrets.HideProcess(); err != nil {
		return err
	}
	inherited, err := uplink.Inherit()
	if err != nil {
		return err
	}
	s := &server{
		uplink: inherited.Uplink, slots: make(chan struct{}, maxConnections),
		names: newNames(), open: map[net.Conn]func(*policy) bool{},
	}
	s.request.Withdrawn = true // until a command has said whose rules apply
	s.policy.Store(s.newPolicy(Request{}))
	resolver, err := s.uplink.Resolver()
	if err != nil {
		return err
	}
	if s.attempts, err = s.uplink.Attempts(); err != nil {
		return err
	}
	// All their rules are in force, in order, before any of them or the sandbox is served.
	var attached []func()
	for _, conn := range inherited.Clients {
		attached = append(attached, s.attach(conn))
	}
	for _, follow := range attached {
		go follow()
	}
	go acceptEach(inherited.Listener, func(conn net.Conn) { s.attach(conn.(*net.UnixConn))() })
	go s.serveLookups(resolver)
	go s.attempts.Watch(s.reportAttempts)
	s.uplink.AwaitEnd()
	return nil
}

// attach puts a client's request in force, and returns the function that serves it until its command ends.
func (s *server) attach(conn *net.UnixConn) (follow func()) {
	var request Request
	messages := json.NewDecoder(conn)
	_ = conn.SetReadDeadline(time.Now().Add(answerTimeout)) // if that fails, so does the read
	if err := messages.Decode(&request); err != nil {
		return func() { conn.Close() }
	}
	_ = conn.SetReadDeadline(time.Time{})
	c := &command{conn: conn, canAsk: request.CanAsk, ended: make(chan struct{}), questions: map[string]chan struct{}{}}
	if request.Added != nil || request.Removed != nil {
		s.amend(request.Added, request.Removed)
		_ = c.send(event{}) // it may have gone
		return func() { conn.Close() }
	}
	s.reporter.attach(c, request)

	s.mu.Lock()
	s.request, s.commands = request, append(s.commands, c)
	var inForce event
	if err := s.apply(); err != nil {
		inForce.Error = err.Error()
	}
	_ = c.send(inForce) // with the lock, so that no question comes first
	s.mu.Unlock()

	return func() {
		defer conn.Close()
		for answer := (reply{}); messages.Decode(&answer) == nil; {
			s.takeAnswer(c, answer)
		}
		s.detach(c)
	}
}

// send cannot block for long: a command is sent much less than its socket holds.
func (c *command) send(e event) error { return json.NewEncoder(c.conn).Encode(e) }

func (s *server) detach(c *command) {
	s.reportAttempts()
	s.mu.Lock()
	s.commands = slices.DeleteFunc(s.commands, func(other *command) bool { return other == c })
	if len(c.granted) > 0 {
		_ = s.apply() // it has only less to listen for
	}
	var unanswered []string
	for host, answered := range c.questions {
		if !isClosed(answered) {
			unanswered = append(unanswered, host)
		}
	}
	s.mu.Unlock()
	for _, host := range unanswered {
		s.reportUnlisted(host, 0)
	}
	close(c.ended)
	s.reporter.detach(c)
}

func (s *server) amend(added, removed []egress.Rule) {
	isRemoved := func(rule egress.Rule) bool {
		return slices.ContainsFunc(removed, func(e egress.Rule) bool { return e.Covers(rule) && rule.Covers(e) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.request.Rules.Allow = slices.DeleteFunc(s.request.Rules.Allow, isRemoved)
	for _, c := range s.commands {
		c.granted = slices.DeleteFunc(c.granted, isRemoved)
	}
	if !s.request.Closed && !s.request.Withdrawn {
		s.request.Rules.Allow = append(s.request.Rules.Allow, added...)
	}
	_ = s.apply() // the next command meets the same error
}

// apply puts the newest request and the commands' grants in force. It needs s.mu.
func (s *server) apply() error {
	request := s.request
	request.Rules.Allow = slices.Clone(request.Rules.Allow)
	for _, c := range s.commands {
		if !request.Closed {
			request.Rules.Allow = append(request.Rules.Allow, c.granted...)
		}
	}
	p := s.policy.Load()
	if !p.isFor(request) {
		old := p
		p = s.newPolicy(request)
		s.policy.Store(p)
		go old.transports.close() // that takes s.mu
		for conn, isAllowed := range s.open {
			if !isAllowed(p) {
				reset(conn)
			}
		}
	}
	return s.listenFor(p)
}

// track has a connection cut when a policy no longer allows it, which may be at once.
func (s *server) track(conn net.Conn, isAllowed func(*policy) bool) (forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isAllowed(s.policy.Load()) {
		reset(conn)
	}
	s.open[conn] = isAllowed
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, conn)
	}
}

// ask waits for a person's answer about a name, through the newest command that has somebody to ask.
func (s *server) ask(ctx context.Context, host string) {
	var withNobody []*command
	for {
		c, answered := s.putQuestion(host, withNobody)
		if c == nil {
			return
		}
		select {
		case <-answered:
		case <-c.ended:
			return
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		wasPut := c.questions[host] == answered
		s.mu.Unlock()
		if wasPut {
			return
		}
		withNobody = append(withNobody, c)
	}
}

func (s *server) putQuestion(host string, except []*command) (_ *command, answered chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(s.commands) {
		if !c.canAsk || s.request.Closed || slices.Contains(except, c) {
			continue
		}
		if c.questions[host] == nil {
			if len(c.questions) >= maxQuestions {
				return nil, nil
			}
			c.questions[host] = make(chan struct{})
			_ = c.send(event{Ask: host}) // if it has gone, it ends
		}
		return c, c.questions[host]
	}
	return nil, nil
}

func (s *server) takeAnswer(c *command, answer reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answered := c.questions[answer.Host]
	if answered == nil || isClosed(answered) {
		return
	}
	defer close(answered)
	if answer.Unasked {
		delete(c.questions, answer.Host)
	}
	rule, err := egress.ParseRule(answer.Host)
	if err != nil || answer.Answer != Once && answer.Answer != Keep || s.request.Closed {
		return
	}
	c.granted = append(c.granted, rule)
	if answer.Answer == Keep {
		s.request.Rules.Allow = append(s.request.Rules.Allow, rule)
	}
	_ = s.apply() // the lookup meets the same error
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
