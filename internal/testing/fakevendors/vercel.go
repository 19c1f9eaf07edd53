package fakevendors

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"
)

// The only team and project that [Vercel] has.
const (
	VercelTeam    = "team_0123456789"
	VercelProject = "prj_0123456789"
)

// These are in milliseconds.
const (
	vercelMaxSession   = 45 * 60_000 // as on the Hobby plan
	vercelSnapshotLife = 30 * 24 * 60 * 60_000
)

// Vercel serves the sandbox routes of Vercel's API.
//
// A session is pending until it is looked at, and one that is stopped is snapshotting for
// one more request. A sandbox that is not persistent has no snapshot to resume from.
type Vercel struct {
	*Server
	// SnapshotDeletions counts the sandboxes that were deleted with their snapshots.
	SnapshotDeletions atomic.Int32

	sandboxes map[*machine]*VercelSandbox
	commands  map[string]*vercelCommand
}

// A VercelSandbox is the API's request for a sandbox, and what it remembers of one.
type VercelSandbox struct {
	Name, ProjectID, Image, Runtime string
	Persistent                      *bool
	Timeout                         int64
	Resources                       struct{ VCPUs int }
	KeepLastSnapshots               struct{ Count int }
	SnapshotExpiration              *int64 // ms; zero is never
	Session                         VercelSession

	machine      *machine
	past         []string // sessions
	stoppedAt    time.Time
	snapshotLost bool
}

// A VercelSession is one run of a sandbox. Times are in milliseconds.
type VercelSession struct {
	ID          string `json:"id"`
	Status      string `json:"status"`
	Region      string `json:"region"`
	Cwd         string `json:"cwd"`
	VCPUs       int    `json:"vcpus"`
	Memory      int    `json:"memory"`
	Timeout     int64  `json:"timeout"`
	RequestedAt int64  `json:"requestedAt"`
	CreatedAt   int64  `json:"createdAt"`
	UpdatedAt   int64  `json:"updatedAt"`
}

// NewVercel starts a fake that ends with the test.
func NewVercel(t testing.TB) *Vercel {
	v := &Vercel{sandboxes: map[*machine]*VercelSandbox{}, commands: map[string]*vercelCommand{}}
	v.Server = start(t, func(status int, message string) object {
		codes := map[int]string{
			400: "bad_request",
			401: "forbidden",
			403: "forbidden",
			404: "not_found",
			410: "sandbox_stopped",
			422: "sandbox_snapshotting",
		}
		return vercelProblem(cmp.Or(codes[status], "unknown"), message)
	})
	route(v.Server, "POST /v2/sandboxes", v.create)
	route(v.Server, "POST /v3/sandboxes", v.create)
	route(v.Server, "GET /v2/sandboxes", func(r *http.Request, _ none) (int, any) {
		if status, message := vercelScope(r, r.URL.Query().Get("project")); status != 0 {
			return status, message
		}
		return 200, object{"sandboxes": []any{}, "pagination": object{"count": 0, "next": nil}}
	})
	v.routeSandbox("GET", v.get)
	v.routeSandbox("PATCH", func(_ *http.Request, b *VercelSandbox, to VercelSandbox) (int, any) {
		if fault := to.fault(); fault != "" {
			return 400, fault
		}
		b.Timeout, b.Resources.VCPUs = cmp.Or(to.Timeout, b.Timeout), cmp.Or(to.Resources.VCPUs, b.Resources.VCPUs)
		b.snapshotLost = b.snapshotLost || b.Session.Status != "running" && b.snapshotExpired()
		b.SnapshotExpiration = cmp.Or(to.SnapshotExpiration, b.SnapshotExpiration)
		return 200, object{"sandbox": b.describe()["sandbox"]}
	})
	v.routeSandbox("DELETE", func(r *http.Request, b *VercelSandbox, _ VercelSandbox) (int, any) {
		if r.URL.Query().Get("deleteOrphanSnapshots") == "true" {
			v.SnapshotDeletions.Add(1)
		}
		v.destroy(b.Name)
		return 200, object{"sandbox": b.describe()["sandbox"]}
	})
	route(v.Server, "GET /v2/sandboxes/sessions/{session}", func(r *http.Request, _ none) (int, any) {
		b, status, message := v.reach(r)
		if b == nil || b.Session.ID != r.PathValue("session") {
			return status, message
		}
		return 200, object{"session": b.Session, "routes": []any{}}
	})
	v.routeSession("stop", func(b *VercelSandbox, _ int64) bool {
		b.halt()
		return true
	})
	v.routeSession("extend-timeout", func(b *VercelSandbox, duration int64) bool {
		if duration <= 0 || b.Session.Timeout+duration > vercelMaxSession {
			return false
		}
		b.Session.Timeout += duration
		return true
	})
	v.routeCommands()
	v.routes.HandleFunc("POST /v2/sandboxes/sessions/{session}/fs/write", v.write)
	return v
}

func vercelProblem(code, message string) object {
	return object{"error": object{"code": code, "message": message}}
}

func vercelScope(r *http.Request, project string) (status int, message string) {
	switch {
	case r.URL.Query().Get("teamId") != VercelTeam:
		return 403, "Not authorized"
	case project != VercelProject:
		return 404, "Project not found"
	}
	return 0, ""
}

// Sandbox describes the sandbox of a name.
func (v *Vercel) Sandbox(name string) VercelSandbox {
	v.mu.Lock()
	defer v.mu.Unlock()
	return *v.sandboxes[v.machines[name]]
}

// Idle makes every session older, ends those whose time is then up, and lets snapshots expire.
func (v *Vercel) Idle(idle time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, b := range v.sandboxes {
		if b.Session.CreatedAt -= idle.Milliseconds(); b.Session.CreatedAt+b.Session.Timeout < time.Now().UnixMilli() {
			b.halt()
		}
		b.stoppedAt = b.stoppedAt.Add(-idle)
	}
}

// ResetExpiration makes each sandbox one that was created with no expiration for its snapshots.
func (v *Vercel) ResetExpiration() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, b := range v.sandboxes {
		b.SnapshotExpiration = nil
	}
}

// LoseSnapshots leaves stopped sandboxes with nothing to resume from.
func (v *Vercel) LoseSnapshots() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, b := range v.sandboxes {
		b.snapshotLost = true
	}
}

func (b *VercelSandbox) halt() {
	b.machine.stop()
	b.Session.Status, b.stoppedAt = "snapshotting", time.Now()
	if !*b.Persistent {
		b.Session.Status = "stopped"
	}
}

func (b *VercelSandbox) snapshotExpired() bool {
	life := *cmp.Or(b.SnapshotExpiration, new(int64(vercelSnapshotLife)))
	return life > 0 && !b.stoppedAt.IsZero() && time.Since(b.stoppedAt).Milliseconds() >= life
}

func (b *VercelSandbox) boot() {
	now := time.Now().UnixMilli()
	b.past = append(b.past, b.Session.ID)
	b.Session = VercelSession{
		ID: "sbx_" + rand.Text(), Status: "pending", Region: "iad1", Cwd: b.machine.dir, // which is not the home
		VCPUs: b.Resources.VCPUs, Memory: 2048 * b.Resources.VCPUs, Timeout: b.Timeout, RequestedAt: now,
		CreatedAt: now, UpdatedAt: now,
	}
}

func (b *VercelSandbox) describe() object {
	s := b.Session
	sandbox := object{
		"name": b.Name, "persistent": b.Persistent, "vcpus": b.Resources.VCPUs, "timeout": b.Timeout,
		"status": s.Status, "currentSessionId": s.ID, "createdAt": s.CreatedAt, "updatedAt": s.UpdatedAt,
	}
	if b.SnapshotExpiration != nil {
		sandbox["snapshotExpiration"] = *b.SnapshotExpiration
	}
	return object{"session": s, "routes": []any{}, "sandbox": sandbox}
}

func (b *VercelSandbox) fault() string {
	switch n := b.Resources.VCPUs; {
	case n > 4 || n > 1 && n%2 == 1:
		return "vcpus must be 1, 2 or 4"
	case b.Timeout > vercelMaxSession:
		return "timeout is more than the plan allows"
	}
	return ""
}

func (v *Vercel) create(r *http.Request, b VercelSandbox) (int, any) {
	if status, message := vercelScope(r, b.ProjectID); status != 0 {
		return status, message
	}
	switch legacy := r.URL.Path == "/v2/sandboxes"; {
	case legacy && b.Image != "" || !legacy && b.Runtime != "":
		return 400, "v2 takes a runtime, and v3 an image"
	case b.fault() != "":
		return 400, b.fault()
	case v.machines[b.Name] != nil:
		return 400, "A sandbox with the name '" + b.Name + "' already exists for this project."
	}
	var err error
	if b.machine, err = v.newMachine(b.Name); err != nil {
		return 500, err.Error()
	}
	v.sandboxes[b.machine] = &b
	b.Persistent = cmp.Or(b.Persistent, new(true))
	b.Timeout = cmp.Or(b.Timeout, 300_000)
	b.Resources.VCPUs = cmp.Or(b.Resources.VCPUs, 2)
	b.boot()
	return 200, b.describe()
}

func (v *Vercel) routeSandbox(method string, handle func(*http.Request, *VercelSandbox, VercelSandbox) (int, any)) {
	route(v.Server, method+" /v2/sandboxes/{name}", func(r *http.Request, request VercelSandbox) (int, any) {
		if status, message := vercelScope(r, r.URL.Query().Get("projectId")); status != 0 {
			return status, message
		}
		b := v.sandboxes[v.machines[r.PathValue("name")]]
		if b == nil {
			return 404, "Sandbox not found"
		}
		return handle(r, b, request)
	})
}

func (*Vercel) get(r *http.Request, b *VercelSandbox, _ VercelSandbox) (int, any) {
	switch {
	case r.URL.Query().Get("resume") != "true":
	case b.Session.Status == "snapshotting":
		b.Session.Status = "stopped"
		return 422, "Sandbox is snapshotting"
	case b.Session.Status == "stopped" && !*b.Persistent:
		return 400, "Cannot resume sandbox: no snapshot available."
	case b.Session.Status == "stopped" && (b.snapshotLost || b.snapshotExpired()):
		return 410, vercelProblem("snapshot_not_found", "Snapshot not found")
	case b.Session.Status == "stopped":
		b.boot()
	}
	return 200, b.describe()
}

// reach finds a session's sandbox. The status is zero if that session runs.
func (v *Vercel) reach(r *http.Request) (_ *VercelSandbox, status int, message string) {
	if status, message := vercelScope(r, VercelProject); status != 0 {
		return nil, status, message
	}
	for _, m := range v.machines {
		b, id := v.sandboxes[m], r.PathValue("session")
		switch {
		case slices.Contains(b.past, id) || b.Session.ID == id && b.Session.Status == "stopped":
			return b, 410, "Sandbox has stopped"
		case b.Session.ID == id && b.Session.Status == "snapshotting":
			return b, 422, "Sandbox is snapshotting"
		case b.Session.ID == id:
			b.Session.Status = "running"
			return b, 0, ""
		}
	}
	return nil, 404, "Session not found"
}

func (v *Vercel) routeSession(action string, apply func(b *VercelSandbox, duration int64) (allowed bool)) {
	route(v.Server, "POST /v2/sandboxes/sessions/{session}/"+action,
		func(r *http.Request, request struct{ Duration int64 }) (int, any) {
			b, status, message := v.reach(r)
			if status != 0 {
				return status, message
			}
			if !apply(b, request.Duration) {
				return 400, "The plan does not allow that"
			}
			return 200, object{"session": b.Session}
		})
}
