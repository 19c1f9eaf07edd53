package fakevendors

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// Daytona serves the API under /api, and the toolbox proxy under /toolbox.
//
// A sandbox passes through states, one for each time that it is looked at, and refuses
// changes meanwhile. An image whose name holds "missing" fails to build.
type Daytona struct {
	*Server
	sandboxes map[*machine]*DaytonaSandbox
}

// A DaytonaSandbox is the API's request for a sandbox, and its description of one.
type DaytonaSandbox struct {
	ID          string            `json:"id"`
	Name        string            `json:"name"`
	State       string            `json:"state"`
	ErrorReason string            `json:"errorReason,omitempty"`
	Recoverable bool              `json:"recoverable"`
	Snapshot    string            `json:"snapshot,omitempty"`
	Target      string            `json:"target"`
	Toolbox     string            `json:"toolboxProxyUrl"`
	Env         map[string]string `json:"env"`
	Labels      map[string]string `json:"labels"`
	CPU         int               `json:"cpu"`
	Memory      int               `json:"memory"`
	Disk        int               `json:"disk"`
	AutoStop    *int              `json:"autoStopInterval"`
	AutoDelete  *int              `json:"autoDeleteInterval"`
	BuildInfo   struct {
		Dockerfile string `json:"dockerfileContent"`
	} `json:"buildInfo"`

	machine *machine
	coming  []string // states
}

// NewDaytona starts a fake that ends with the test.
func NewDaytona(t testing.TB) *Daytona {
	d := &Daytona{sandboxes: map[*machine]*DaytonaSandbox{}}
	d.Server = start(t, func(status int, message string) object {
		return object{
			"statusCode": status,
			"error":      http.StatusText(status),
			"message":    message,
			"timestamp":  timestamp(),
		}
	})
	route(d.Server, "POST /api/sandbox", d.create)
	route(d.Server, "GET /api/sandbox", func(*http.Request, none) (int, any) {
		return 200, object{"items": []any{}, "nextCursor": nil} // it lags behind
	})
	d.route("GET /api/sandbox/{key}", d.look)
	d.route("DELETE /api/sandbox/{key}", d.change("", func(b, _ *DaytonaSandbox) {
		d.destroy(b.Name)
		b.State = "destroyed"
	}))
	d.route("POST /api/sandbox/{key}/start", d.start)
	d.route("POST /api/sandbox/{key}/recover", d.recover)
	d.route("POST /api/sandbox/{key}/stop", d.change("started", func(b, _ *DaytonaSandbox) { d.halt(b) }))
	d.route("POST /api/sandbox/{key}/resize", d.resize)
	d.route("POST /api/sandbox/{key}/autostop/{minutes}", func(r *http.Request, b, _ *DaytonaSandbox) (int, any) {
		minutes, err := strconv.Atoi(r.PathValue("minutes"))
		if err != nil {
			return 400, err.Error()
		}
		b.AutoStop = &minutes
		return 200, b
	})
	route(d.Server, "GET /toolbox/{id}/user-home-dir", func(r *http.Request, _ none) (int, any) {
		m, status, message := d.reach(r)
		if m == nil {
			return status, message
		}
		return 200, object{"dir": m.home}
	})
	d.routes.HandleFunc("POST /toolbox/{id}/process/execute", d.execute)
	d.routes.HandleFunc("POST /toolbox/{id}/files/bulk-upload", d.upload)
	return d
}

// Sandbox describes the sandbox of a name.
func (d *Daytona) Sandbox(name string) DaytonaSandbox {
	d.mu.Lock()
	defer d.mu.Unlock()
	return *d.find(name)
}

// Idle does what the service would after that long without a request.
func (d *Daytona) Idle(idle time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, m := range d.machines {
		if b := d.sandboxes[m]; *b.AutoStop > 0 && idle >= time.Duration(*b.AutoStop)*time.Minute {
			d.halt(b)
		}
	}
}

// SetState stops every sandbox, and leaves it in a state that does not pass by itself.
func (d *Daytona) SetState(state, errorReason string, recoverable bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range d.sandboxes {
		b.machine.stop()
		b.pass(state)
		b.ErrorReason, b.Recoverable = errorReason, recoverable
	}
}

func (d *Daytona) start(r *http.Request, b, request *DaytonaSandbox) (int, any) {
	from := "stopped"
	if b.State == "archiving" {
		from = b.State
	}
	return d.change(from, func(b, _ *DaytonaSandbox) { b.pass(from, "starting", "started") })(r, b, request)
}

func (d *Daytona) recover(r *http.Request, b, request *DaytonaSandbox) (int, any) {
	if !b.Recoverable {
		return 400, "Sandbox is not in a recoverable state"
	}
	return d.change("error", func(b, _ *DaytonaSandbox) {
		b.ErrorReason, b.Recoverable = "", false
		b.pass("error", "starting", "started")
	})(r, b, request)
}

// diskInUse counts stopped sandboxes too.
func (d *Daytona) diskInUse() (gigabytes int) {
	for _, m := range d.machines {
		gigabytes += d.sandboxes[m].Disk
	}
	return gigabytes
}

func (d *Daytona) halt(b *DaytonaSandbox) {
	b.machine.stop()
	if b.pass("stopping", "stopped"); *b.AutoDelete == 0 {
		d.destroy(b.Name)
	}
}

func (b *DaytonaSandbox) pass(states ...string) { b.State, b.coming = states[0], states[1:] }

func (d *Daytona) find(key string) *DaytonaSandbox {
	for _, m := range d.machines {
		if b := d.sandboxes[m]; b.ID == key || b.Name == key {
			return b
		}
	}
	return nil
}

type daytonaHandler = func(r *http.Request, b, request *DaytonaSandbox) (int, any)

func (d *Daytona) route(pattern string, handle daytonaHandler) {
	route(d.Server, pattern, func(r *http.Request, request DaytonaSandbox) (int, any) {
		b := d.find(r.PathValue("key"))
		if b == nil {
			return 404, "Sandbox with ID or name " + r.PathValue("key") + " not found"
		}
		return handle(r, b, &request)
	})
}

func (*Daytona) look(_ *http.Request, b, _ *DaytonaSandbox) (int, any) {
	if len(b.coming) > 0 {
		b.pass(b.coming...)
	}
	return 200, b
}

// change makes a handler for a sandbox at rest in the given state, or in any.
func (*Daytona) change(from string, apply func(b, request *DaytonaSandbox)) daytonaHandler {
	return func(_ *http.Request, b, request *DaytonaSandbox) (int, any) {
		switch {
		case len(b.coming) > 0:
			return 409, "Sandbox state change in progress"
		case from != "" && b.State != from:
			return 400, "Sandbox is not " + from
		}
		apply(b, request)
		return 200, b
	}
}

func (b *DaytonaSandbox) excess() string {
	switch {
	case b.CPU > 4:
		return fmt.Sprintf("CPU request %d exceeds maximum allowed per sandbox (4)", b.CPU)
	case b.Memory > 8:
		return fmt.Sprintf("Memory request %dGB exceeds maximum allowed per sandbox (8GB)", b.Memory)
	case b.Disk > 10:
		return fmt.Sprintf("Disk request %dGB exceeds maximum allowed per sandbox (10GB)", b.Disk)
	}
	return ""
}

func (d *Daytona) resize(r *http.Request, b, request *DaytonaSandbox) (int, any) {
	if excess := request.excess(); excess != "" {
		return 400, excess
	}
	if request.Disk != 0 && request.Disk < b.Disk {
		return 400, "Sandbox disk size cannot be decreased"
	}
	return d.change("stopped", func(b, to *DaytonaSandbox) {
		b.CPU, b.Memory, b.Disk = cmp.Or(to.CPU, b.CPU), cmp.Or(to.Memory, b.Memory), cmp.Or(to.Disk, b.Disk)
		b.pass("resizing", "stopped")
	})(r, b, request)
}

func (d *Daytona) create(_ *http.Request, b DaytonaSandbox) (int, any) {
	b.ID = strings.ToLower(rand.Text())
	b.Name = cmp.Or(b.Name, b.ID)
	switch {
	case b.BuildInfo.Dockerfile == "" && b.CPU+b.Memory+b.Disk > 0:
		return 400, "Cannot specify Sandbox resources when using a snapshot"
	case b.excess() != "":
		return 400, b.excess()
	case d.find(b.Name) != nil:
		return 409, "Sandbox with name " + b.Name + " already exists"
	case d.diskInUse()+b.Disk > 30: // as on the lowest tier
		return 400, "Total disk limit exceeded. Maximum allowed: 30GiB."
	}
	var err error
	if b.machine, err = d.newMachine(b.Name); err != nil {
		return 500, err.Error()
	}
	d.sandboxes[b.machine] = &b
	b.CPU, b.Memory, b.Disk = cmp.Or(b.CPU, 1), cmp.Or(b.Memory, 1), cmp.Or(b.Disk, 3)
	b.AutoStop, b.AutoDelete = cmp.Or(b.AutoStop, new(15)), cmp.Or(b.AutoDelete, new(-1))
	b.Target, b.Toolbox = cmp.Or(b.Target, "us"), d.URL+"/toolbox"
	b.pass("pending_build", "a_state_added_later", "started")
	if strings.Contains(b.BuildInfo.Dockerfile, "missing") {
		b.pass("pending_build", "build_failed")
		b.ErrorReason = "pull access denied"
	}
	return 200, b
}

// reach is the proxy, which knows only ids, and calls a stopped sandbox a bad request. It checks
// the key by asking after the sandbox, so for one that does not exist it blames the key.
func (d *Daytona) reach(r *http.Request) (_ *machine, status int, message string) {
	b := d.find(r.PathValue("id"))
	switch {
	case b == nil || b.ID != r.PathValue("id"):
		return nil, 401, "unauthorized: authentication failed: Bearer token is invalid"
	case b.State != "started":
		return nil, 400, "bad request: no IP address found. Is the Sandbox started?"
	}
	return b.machine, 0, ""
}

// reachOrRefuse is reach for a handler that does not hold the lock. If it returns nil, it has answered.
func (d *Daytona) reachOrRefuse(w http.ResponseWriter, r *http.Request) *machine {
	d.mu.Lock()
	m, status, message := d.reach(r)
	d.mu.Unlock()
	if m == nil {
		d.refuse(w, status, message)
	}
	return m
}

// execute gives the command to the shell as its stdin, and answers with both streams as one
// text once nothing holds them open. The command goes on if its caller hangs up.
func (d *Daytona) execute(w http.ResponseWriter, r *http.Request) {
	request := struct {
		Command string
		Timeout int
	}{Timeout: 10}
	if !d.decode(w, r, &request) {
		return
	}
	m := d.reachOrRefuse(w, r)
	if m == nil {
		return
	}
	shell, _ := exec.LookPath("zsh")
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(request.Timeout)*time.Second)
	defer cancel()
	cmd := m.command(ctx, cmp.Or(shell, "bash"))
	cmd.Stdin = strings.NewReader(request.Command)
	output, _ := cmd.CombinedOutput() // the exit code tells
	if ctx.Err() != nil {
		answer(w, 408, object{
			"statusCode": 408,
			"message":    "command execution timeout",
			"code":       "PROCESS_EXECUTION_TIMEOUT",
			"timestamp":  timestamp(),
		})
		return
	}
	answer(w, 200, object{"exitCode": cmd.ProcessState.ExitCode(), "result": string(output)})
}
