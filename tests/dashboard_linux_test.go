package tests

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// A viewer is a user with a server and a browser.
type viewer struct {
	author
	*browser
	api *served
}

func newViewer(t testing.TB, serveArgs ...string) viewer {
	return viewerAt(t, shortDir(t), serveArgs...)
}

func viewerAt(t testing.TB, home string, serveArgs ...string) viewer {
	testenv.NeedJail(t)
	a := newAuthor(t)
	// The page asks every backend after its health, and none may find this machine's own peers.
	a.Home, a.Profile, a.Project = home, home+"/.hermes", home+"/shop"
	a.Write(a.Project+"/README", "")
	a.Environ = append(a.Environ, "HOME="+a.Home, "DOCKER_HOST=unix://"+a.Home+"/docker.sock", "KUBECONFIG="+a.Home+"/none")
	noError(t, os.MkdirAll(a.Profile, 0o700), testenv.ShareCompiled(a.Profile))
	t.Cleanup(func() { a.hermbox("sessions", "purge") })
	api := serve(a.User, serveArgs...)
	return viewer{a, newBrowser(t), api}
}

// compilePlugins does the slow part of the page's health checks beforehand, with no deadline.
func (v viewer) compilePlugins() {
	for _, name := range []string{"jail", "kubernetes", "singularity"} {
		v.api.call("GET", "/v1/backends/"+name+"/health", nil)
	}
}

// in returns the same user in another directory.
func (v viewer) in(dir string) viewer {
	moved := *v.User
	moved.Project = dir
	noError(v.t, os.MkdirAll(dir, 0o755))
	v.User = &moved
	return v
}

// A caller is a run of hermbox with no terminal, as a headless agent makes it.
type caller struct {
	cmd    *exec.Cmd
	output bytes.Buffer
	ended  chan struct{}
}

func (v viewer) start(args ...string) *caller {
	c := &caller{cmd: hermbox(v.User, args...), ended: make(chan struct{})}
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.SysProcAttr = &c.output, &c.output, &syscall.SysProcAttr{Setsid: true}
	noError(v.t, c.cmd.Start())
	go func() {
		defer close(c.ended)
		_ = c.cmd.Wait() // its status is read later
	}()
	v.t.Cleanup(c.leave)
	return c
}

func (c *caller) leave() {
	_ = c.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	<-c.ended
}

func (c *caller) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

func (v viewer) wantExit(c *caller, status int) {
	v.t.Helper()
	await(v.t, fmt.Sprintf("%q ends", c.cmd.Args[1:]), c.hasEnded)
	if got := c.cmd.ProcessState.ExitCode(); got != status {
		v.t.Fatalf("%q: status %d, want %d\n%s", c.cmd.Args[1:], got, status, &c.output)
	}
}

// confirm presses a button, checks what the page then asks, and says yes.
func (v viewer) confirm(button string, asked ...string) {
	v.t.Helper()
	v.enter(button)
	v.shows("dialog[open]", asked...)
	v.enter("#confirm-yes")
}

// expand opens a part, unless it is open.
func (v viewer) expand(details string) {
	v.t.Helper()
	v.has(1, details)
	if v.eval(fmt.Sprintf("document.querySelector(%q).open", details)) == "false" {
		v.enter(details + " > summary")
	}
}

func withID(id string) string          { return fmt.Sprintf("[id=%q]", id) }
func row(backend string) string        { return withID("choice:" + backend) }
func sessionRow(session string) string { return fmt.Sprintf("#sessions > [id$=%q]", ":"+session) }

func TestPluginInstalledWhileServingAppearsEverywhere(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.compilePlugins()
	v.open(v.api.Dashboard)
	views := map[string]func() string{
		"the picker":     func() string { return v.text("#backends") },
		"the plugins":    func() string { return v.text("#plugins") },
		"status":         func() string { return v.hermbox("status") },
		"doctor":         func() string { return v.hermbox("doctor") },
		"status by HTTP": func() string { return string(v.api.call("GET", "/v1/status", nil)) },
		"doctor by HTTP": func() string { return string(v.api.call("POST", "/v1/doctor", nil)) },
		"setup": func() string {
			shown, _ := onTerminal(v.User, []string{"setup"}, "Which backend?", "\x04")
			return shown
		},
	}
	lists := func(view func() string, name string) func() bool {
		return func() bool { return strings.Contains(view(), name) }
	}
	for name, view := range views {
		await(t, name+" lists jail", lists(view, "jail"))
		if lists(view, "acmebox")() {
			t.Fatalf("%s lists a plugin that is not installed", name)
		}
	}
	v.installAcmebox()
	for name, view := range views {
		await(t, name+" lists the new plugin", lists(view, "acmebox"))
	}
	if got := v.api.exec(map[string]any{"command": "echo ran", "backend": "acmebox"}); got.Stdout != "ran\n" {
		t.Errorf("got %+v", got)
	}
	v.expand(withID("plugin:acmebox"))
	v.shows("#plugins", "POST /v1/boxes/*/exec", "with ACMEBOX_TOKEN", "no valid signature")
	if strings.Contains(v.text("body"), pluginToken) {
		t.Error("the page shows a credential")
	}

	v.shows(row("acmebox"), "\nready")
	v.hermbox("sessions", "purge") // while the plugin still works
	v.Write(v.Profile+"/.env", "")
	v.shows(row("acmebox"), "not ready", "ACMEBOX_TOKEN")

	// The open audit follows. Without its token, the plugin calls nothing.
	v.hermbox("config", "set", "terminal.acmebox_url", v.api.URL+"/moved")
	v.shows(withID("plugin:acmebox"), v.api.URL)
	v.hermbox("plugins", "disable", "acmebox")
	v.shows(withID("plugin:acmebox")+"[open]", "disabled")
	if !v.focused(withID("plugin:acmebox") + " > summary") {
		t.Error("the focus left the audit")
	}
}

func TestDashboardFollowsTheSettings(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.compilePlugins()
	v.open(v.api.Dashboard)
	v.shows(row("ssh"), "not ready")
	v.shows(row("local"), "in use", "\nready")
	v.shows(row("docker"), "not ready", "does not answer")
	v.shows(row("jail"), "\nready", "no network")

	v.tabTo("[value=local]")
	v.pressUntil("ArrowUp", "[value=docker]")
	v.enter("#use")
	v.shows("dialog[open]", "docker, which is not ready", "does not answer")
	v.press("Escape")
	v.tabTo("[value=docker]")
	v.pressUntil("ArrowUp", "[value=jail]")
	v.enter("#use")
	v.shows("#summary", "jail")
	if got := v.hermbox("config", "get", "terminal.backend"); got != "jail" {
		t.Errorf("the page chose jail, and commands run on %s", got)
	}

	v.shows("#access", "Writes", v.Project)
	v.hermbox("network", "allow", "packages.example")
	v.shows("#access", "packages.example")
	await(t, "the jail's description follows", func() bool { return !strings.Contains(v.text(row("jail")), "no network") })

	const usable = "#picker :is(input:enabled, button:not([hidden]))"
	v.until("document.querySelectorAll(%q).length > 0", usable)
	v.Write(v.Managed+"/config.yaml", "terminal: {backend: jail}")
	v.shows("#origin", "Locked to jail", v.Managed+"/config.yaml")
	v.has(0, usable)

	v.Write(v.Managed+"/config.yaml", "terminal: {backend: [")
	v.shows("#warnings", v.Managed+"/config.yaml")
	noError(t, os.Remove(v.Managed+"/config.yaml"))
	v.has(0, "#warnings p")

	v.open(serve(v.in(v.Home).User).Dashboard)
	v.shows(row("jail"), "not ready", "a project's own directory")
}

func TestDashboardSaysWhyItIsCutOff(t *testing.T) {
	t.Parallel()
	// No other test listens on this address, so its port stays free for the restart.
	v := newViewer(t, "--listen", "127.0.0.20:0")
	v.api.exec(params{"command": "echo private"})
	for _, address := range []string{v.api.URL, v.api.URL + "/#token=wrong"} {
		v.open(address)
		v.shows("#problem", "missing or wrong", "Open the Dashboard link")
		if strings.Contains(v.text("body"), "private") {
			t.Fatal("the page shows data without the token")
		}
	}
	v.enter("#refresh")
	v.has(1, ".failure")
	recovers := func(text string) {
		t.Helper()
		v.shows("#sessions", text)
		v.has(1, "#problem:empty")
		v.has(0, ".failure")
	}
	v.open(v.api.Dashboard)
	recovers("echo private")
	if address := v.eval("location.href"); strings.Contains(address, v.api.Token) {
		t.Errorf("the token stays in %s", address)
	}

	server := v.api.cmd.Process
	t.Cleanup(func() { _ = server.Signal(syscall.SIGCONT) })
	noError(t, server.Signal(syscall.SIGSTOP))
	v.shows("#problem", "does not answer", "resume it")
	noError(t, server.Signal(syscall.SIGCONT))
	v.hermbox("exec", "--", "echo resumed")
	recovers("echo resumed")

	noError(t, server.Signal(syscall.SIGTERM))
	v.shows("#problem", "has stopped", "Start it again")
	v.api.awaitExit(t)
	again := serve(v.User, "--listen", strings.TrimPrefix(v.api.URL, "http://"))
	v.shows("#problem", "Open the Dashboard link")
	again.exec(params{"command": "echo restarted"})
	v.open(again.Dashboard)
	recovers("echo restarted")
}

func TestDashboardShowsHostileTextAsText(t *testing.T) {
	t.Parallel()
	const markup = "<img src=x onerror=alert(1)>"
	v := newViewer(t)
	manifest := fmt.Sprintf(`{name: idle, version: '1', kind: backend, abi: 1, transport: simple, description: %q}`, markup)
	v.Write(v.Root+"/idle.wasm", string(must(plugins.Pack([]byte(idleModule), []byte(manifest)))))
	v.hermbox("plugins", "install", v.Root+"/idle.wasm")
	v.Write(v.Project+"/"+markup+"/file.txt", "")
	call := map[string]any{"command": "cd '" + markup + "' # \u202edesrever", "session": markup, "approve": true}
	v.api.exec(call)
	call["background"] = true
	v.api.exec(call)
	v.api.call("POST", "/v1/media", map[string]any{"text": `MEDIA:"` + v.Project + "/" + markup + `/file.txt"`})

	v.Configure("approvals: {queue: true}")
	v.start("exec", "--", "git push --force '"+markup+"' # \u202e")

	v.open(v.api.Dashboard)
	for _, part := range []string{row("idle"), "#questions", "#sessions", "#jobs", "#deliveries"} {
		v.shows(part, markup)
	}
	v.shows("#sessions .contents", `# \u202edesrever`)
	if images := v.eval("document.querySelectorAll('main img').length"); images != "0" || strings.Contains(v.text("body")+v.eval("document.title"), "\u202e") {
		t.Errorf("text became %s images, or reordered the page:\n%s", images, v.text("body"))
	}
	// Nor could a slip in the page's code make markup of it.
	v.call("Log.disable", nil, nil)
	if got := v.eval("document.body.innerHTML = '<b>slip</b>'"); !strings.Contains(got, "TrustedHTML") {
		t.Errorf("assigning markup gave %s", got)
	}
}
