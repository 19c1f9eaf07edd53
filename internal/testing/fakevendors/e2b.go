package fakevendors

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
)

// E2BOtherKey is accepted as well as [Token], as another key of the same team.
const E2BOtherKey = "e2b_0123456789abcdef0123456789abcdef01234567"

// E2BRuleKey is in each sandbox's description, as a header that E2B adds to the sandbox's traffic.
const E2BRuleKey = "key-of-another-service"

// E2B serves E2B's API, and under /envd its proxy with each sandbox's envd behind it. Its
// templates are "base" and "large". A paused sandbox cannot be reached, but its processes go on.
type E2B struct {
	*Server

	boxes  map[string]*e2bBox // by id
	tokens []string
}

type e2bBox struct {
	id, name, envdToken, trafficToken string
	machine                           *machine
	E2BSandbox
}

// An E2BSandbox is what a sandbox was ordered with, and its state.
type E2BSandbox struct {
	TemplateID string
	Metadata   map[string]string
	Timeout    int
	AutoPause  bool
	Network    struct{ AllowPublicTraffic *bool }

	Paused bool `json:"-"`
}

var e2bTemplates = map[string]struct{ cpus, memoryMB int }{"base": {2, 512}, "large": {8, 8192}}

// NewE2B starts a fake that ends with the test.
func NewE2B(t testing.TB) *E2B {
	e := &E2B{boxes: map[string]*e2bBox{}}
	e.Server = start(t, func(status int, message string) object { return object{"code": status, "message": message} })
	e.credential = func(r *http.Request) (sent string, accepted bool) {
		if strings.HasPrefix(r.URL.Path, "/envd/") {
			return r.Header.Get("X-Access-Token"), r.Header.Get("X-API-Key") == "" // envd checks the token
		}
		sent = r.Header.Get("X-API-Key")
		return sent, (sent == Token || sent == E2BOtherKey) && r.Header.Get("X-Access-Token") == ""
	}
	route(e.Server, "GET /v2/sandboxes", e.list)
	route(e.Server, "POST /v2/sandboxes", e.create)
	e2bRoute(e, "GET /sandboxes/{id}", func(b *e2bBox, _ none) (int, any) {
		detail := b.listed()
		detail["envdAccessToken"] = b.envdToken
		rule := object{"transform": object{"headers": object{"X-Key": E2BRuleKey}}}
		detail["network"] = object{"rules": object{"api.example": []object{rule}}}
		return 200, detail
	})
	e2bRoute(e, "POST /v2/sandboxes/{id}/connect", e.connect)
	e2bRoute(e, "POST /sandboxes/{id}/pause", func(b *e2bBox, _ none) (int, any) {
		if b.Paused {
			return 409, "Error pausing sandbox - sandbox '" + b.id + "' is already paused"
		}
		b.Paused = true
		return 204, nil
	})
	e2bRoute(e, "DELETE /sandboxes/{id}", func(b *e2bBox, _ none) (int, any) {
		e.destroy(b.name)
		return 204, nil
	})
	e.routes.HandleFunc("POST /envd/process.Process/Start", e.envd(e.startProcess))
	e.routes.HandleFunc("POST /envd/files", e.envd(e.writeFile))
	e.routes.HandleFunc("GET /envd/files", e.envd(e.readFile))
	return e
}

func e2bRoute[Request any](e *E2B, pattern string, handle func(*e2bBox, Request) (int, any)) {
	route(e.Server, pattern, func(r *http.Request, request Request) (int, any) {
		b := e.living()[r.PathValue("id")]
		if b == nil {
			return 404, `Sandbox "` + r.PathValue("id") + `" doesn't exist or you don't have access to it`
		}
		return handle(b, request)
	})
}

// living forgets the sandboxes that have been destroyed, and returns the rest.
func (e *E2B) living() map[string]*e2bBox {
	maps.DeleteFunc(e.boxes, func(_ string, b *e2bBox) bool { return e.machines[b.name] != b.machine })
	return e.boxes
}

// Sandbox describes the sandbox that has one of [Server.Names].
func (e *E2B) Sandbox(name string) E2BSandbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.living() {
		if b.name == name {
			return b.E2BSandbox
		}
	}
	return E2BSandbox{}
}

// Tokens returns every token that has been issued: for each sandbox, envd's and then the proxy's.
func (e *E2B) Tokens() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.tokens)
}

// Expire has every sandbox's time run out.
func (e *E2B) Expire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, b := range e.living() {
		if b.AutoPause {
			b.Paused = true
		} else {
			e.destroy(b.name)
		}
	}
}

const e2bTooLong = "Timeout cannot be greater than 1 hours"

func (e *E2B) create(_ *http.Request, order E2BSandbox) (int, any) {
	if _, known := e2bTemplates[order.TemplateID]; !known {
		return 404, "template '" + order.TemplateID + "' not found"
	}
	if order.Timeout > 3600 {
		return 400, e2bTooLong
	}
	id := "i" + strings.ToLower(rand.Text()[:20])
	// Tests know a sandbox by hermbox's name for it, which E2B does not keep from being used twice.
	name := cmp.Or(order.Metadata["hermbox"], id)
	if e.machines[name] != nil {
		name = id
	}
	m, err := e.newMachine(name)
	if err != nil {
		return 500, err.Error()
	}
	b := &e2bBox{id: id, name: name, envdToken: rand.Text(), trafficToken: rand.Text(), machine: m, E2BSandbox: order}
	e.boxes[id], e.tokens = b, append(e.tokens, b.envdToken, b.trafficToken)
	return 201, b.attached()
}

func (e *E2B) connect(b *e2bBox, request struct{ Timeout int }) (int, any) {
	if request.Timeout > 3600 {
		return 400, e2bTooLong
	}
	b.Timeout = request.Timeout
	if !b.Paused {
		return 200, b.attached()
	}
	b.Paused = false
	return 201, b.attached()
}

func (e *E2B) list(r *http.Request, _ none) (int, any) {
	wanted, err := url.ParseQuery(r.URL.Query().Get("metadata"))
	if err != nil {
		return 400, "Error parsing metadata: " + err.Error()
	}
	states := strings.Split(cmp.Or(r.URL.Query().Get("state"), "running,paused"), ",")
	found := []object{}
	for _, b := range e.living() {
		matches := slices.Contains(states, b.state())
		for key := range wanted {
			matches = matches && b.Metadata[key] == wanted.Get(key)
		}
		if matches {
			found = append(found, b.listed())
		}
	}
	return 200, found
}

func (b *e2bBox) state() string {
	if b.Paused {
		return "paused"
	}
	return "running"
}

func (b *e2bBox) identity() object {
	return object{"sandboxID": b.id, "templateID": b.TemplateID, "clientID": "6532622b", "envdVersion": "0.6.13"}
}

func (b *e2bBox) attached() object {
	reply := b.identity()
	reply["envdAccessToken"], reply["trafficAccessToken"], reply["domain"] = b.envdToken, nil, nil
	if public := b.Network.AllowPublicTraffic; public != nil && !*public {
		reply["trafficAccessToken"] = b.trafficToken
	}
	return reply
}

func (b *e2bBox) listed() object {
	reply, size := b.identity(), e2bTemplates[b.TemplateID]
	maps.Copy(reply, object{
		"state": b.state(), "cpuCount": size.cpus, "memoryMB": size.memoryMB, "diskSizeMB": 10240,
		"startedAt": timestamp(), "endAt": time.Now().Add(time.Duration(b.Timeout) * time.Second).UTC(),
	})
	if b.Metadata != nil {
		reply["metadata"] = b.Metadata
	}
	return reply
}
