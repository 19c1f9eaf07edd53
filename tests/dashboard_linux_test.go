package tests

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of the dashboard")

// A viewer is a user with a server and a browser.
type viewer struct {
	author
	*browser
	api *served
}

func newViewer(t *testing.T) viewer {
	testenv.NeedJail(t)
	b, a := newBrowser(t), newAuthor(t)
	// The page asks every backend after its health, and none may find this machine's own peers.
	// The short paths are for the pictures.
	a.Home = shortDir(t)
	a.Profile, a.Project = a.Home+"/.hermes", a.Home+"/app"
	a.Write(a.Project+"/README", "")
	a.Environ = append(a.Environ, "HOME="+a.Home, "DOCKER_HOST=unix://"+a.Home+"/docker.sock", "KUBECONFIG="+a.Home+"/none")
	a.Open() // to close the sessions
	return viewer{a, b, serve(a.User)}
}

func row(backend string) string { return "label:has([value=" + backend + "])" }

func TestPluginInstalledWhileServingAppearsEverywhere(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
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
	v.pressUntil("Tab", "plugin:acmebox")
	v.press("Enter")
	v.shows("#plugins", "POST /v1/boxes/*/exec", "with ACMEBOX_TOKEN", "no valid signature")
	if strings.Contains(v.text("body"), pluginToken) {
		t.Error("the page shows a credential")
	}
}

func TestDashboardByKeyboard(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	job := v.api.exec(map[string]any{"command": "sleep 600", "background": true, "session": "build"}).Job
	v.open(v.api.URL)
	v.shows("#problem", "Open the Dashboard link")
	if strings.Contains(v.text("body"), "sleep") {
		t.Fatal("the page shows data without the token")
	}
	v.open(v.api.Dashboard)
	v.shows("#jobs", "sleep 600", "running")
	v.shows(row("ssh"), "not ready")
	v.shows(row("local"), "in use", "\nready")
	if address := v.eval("location.href"); strings.Contains(address, v.api.Token) {
		t.Errorf("the token stays in %s", address)
	}

	v.pressUntil("Tab", "backend:local")
	v.pressUntil("ArrowUp", "backend:docker")
	v.shows(row("docker"), "does not answer")
	v.pressUntil("ArrowUp", "backend:jail")
	v.pressUntil("Tab", "use")
	v.press("Enter")
	v.shows("#summary", "jail")
	if got := v.hermbox("config", "get", "terminal.backend"); got != "jail" {
		t.Errorf("the page chose jail, and commands run on %s", got)
	}

	v.pressUntil("Tab", "Kill:"+job)
	v.press("Enter")
	if jobs := string(v.api.call("GET", "/v1/jobs", nil)); !strings.Contains(jobs, "running") {
		t.Errorf("the user said no: %s", jobs)
	}
	v.accept = true
	v.press("Enter")
	v.shows("#jobs", "killed")
	if focus := v.eval("document.activeElement.id"); focus != "jobs-heading" {
		t.Errorf("when its button went, the focus went to %q", focus)
	}
	v.pressUntil("Tab", "Close:build")
	v.press("Enter")
	v.shows("#sessions", "No sessions")

	const usable = "document.querySelectorAll('#picker :is(input:enabled, button:not([hidden]))').length"
	unlocked := v.eval(usable)
	v.Write(v.Managed+"/config.yaml", "terminal: {backend: local}")
	v.shows("#origin", "Locked to local", v.Managed+"/config.yaml")
	if locked := v.eval(usable); locked != "0" || unlocked == "0" {
		t.Errorf("the picker has %s controls when pinned, and %s when not", locked, unlocked)
	}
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

	v.open(v.api.Dashboard)
	for _, part := range []string{row("idle"), "#sessions", "#jobs", "#commands", "#deliveries"} {
		v.shows(part, markup)
	}
	if images := v.eval("document.querySelectorAll('main img').length"); images != "0" || strings.Contains(v.text("body"), "\u202e") {
		t.Errorf("text became %s images, or reordered the page:\n%s", images, v.text("body"))
	}
	// Nor could a slip in the page's code make markup of it.
	v.call("Log.disable", nil, nil)
	if got := v.eval("document.body.innerHTML = '<b>slip</b>'"); !strings.Contains(got, "TrustedHTML") {
		t.Errorf("assigning markup gave %s", got)
	}
}

// contrast is the lowest ratio, as WCAG defines it, of any text's colour to that of a card.
const contrast = `(() => {
	const luminance = (colour) => colour.match(/[\d.]+/g).slice(0, 3).map((c) => c / 255)
		.map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
		.reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
	const card = luminance(getComputedStyle(document.querySelector("section")).backgroundColor);
	const texts = [...document.querySelectorAll("main :not(#use, input)")].map((e) => luminance(getComputedStyle(e).color));
	return [card > 0.5 ? "light" : "dark", Math.min(...texts.map((text) => Math.max(text / card, card / text)))].join(" ");
})()`

func TestDashboardInLightAndDark(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.Configure("terminal: {backend: jail}")
	v.Write(v.Project+"/report.csv", "a,b\n")
	for _, text := range []string{"ls -l", "wc -l report.csv", "grep -rn TODO .", "cat ~/.ssh/id_ed25519", "git push --force"} {
		v.api.exec(map[string]any{"command": text})
	}
	v.api.exec(map[string]any{"command": "tail -f report.csv", "background": true, "session": "review"})
	v.api.call("POST", "/v1/media", map[string]any{"text": "MEDIA:" + v.Project + "/report.csv\nMEDIA:" + v.Profile + "/config.yaml"})
	v.open(v.api.Dashboard)
	v.shows("#commands", "exit 0", "exit 1", "refused", "started")
	v.pressUntil("Tab", "plugin:jail")
	v.press("Enter")
	v.shows("#plugins", "within the workspace")
	v.shows("#deliveries", "delivered", "denied")
	await(t, "every backend has been checked", func() bool { return !strings.Contains(v.text("#backends"), "checking") })

	for _, scheme := range []string{"light", "dark"} {
		for _, width := range []int{1200, 400} {
			v.emulate(scheme, width)
			var shown string
			var ratio float64
			if must(fmt.Sscan(v.eval(contrast), &shown, &ratio)); shown != scheme || ratio < 4.5 {
				t.Errorf("asked for %s, the page is %s with a contrast of %.1f", scheme, shown, ratio)
			}
			if v.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
				t.Errorf("the page is wider than %d pixels", width)
			}
			if *screenshots != "" {
				noError(t, os.MkdirAll(*screenshots, 0o755))
				v.screenshot(fmt.Sprintf("%s/%s-%d.png", *screenshots, scheme, width))
			}
		}
	}
}
