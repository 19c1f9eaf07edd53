package tests

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

const pluginToken = "a-token-for-plugin-tests"

// An author is a user with a Go compiler, and no way to download anything for it.
type author struct{ *testenv.User }

func newAuthor(t testing.TB) author {
	u := testenv.NewUser(t)
	cache := strings.TrimSpace(string(must(exec.Command("go", "env", "GOCACHE").Output())))
	u.Environ = append(u.Environ, "GOCACHE="+cache, "GOPROXY=off", "GOTOOLCHAIN=local", "TMPDIR="+t.TempDir())
	return author{u}
}

// exits returns the stdout and stderr of a command that must end with the given status.
func (a author) exits(status int, cmd *exec.Cmd) (stdout, stderr string) {
	a.T.Helper()
	var out, errs bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != status || strings.Contains(out.String()+errs.String(), pluginToken) {
		a.T.Fatalf("%q: %v, want status %d and no token\n%s%s", cmd.Args, err, status, &out, &errs)
	}
	return strings.TrimSpace(out.String()), errs.String()
}

func (a author) hermbox(args ...string) string {
	a.T.Helper()
	stdout, _ := a.exits(0, hermbox(a.User, args...))
	return stdout
}

func (a author) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Env = a.Project, slices.Clone(a.Environ)
	return cmd
}

func (a author) background(cmd *exec.Cmd) {
	if err := cmd.Start(); err != nil {
		a.T.Fatal(err)
	}
	a.T.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	})
}

// registry starts a real one that wants a password, and returns its address and Docker's
// configuration for it.
func (a author) registry(t *testing.T) (address, dockerConfig string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	address = listener.Addr().String()
	listener.Close()
	a.Write(a.Root+"/htpasswd", "author:"+string(must(bcrypt.GenerateFromPassword([]byte("password"), bcrypt.MinCost))))
	a.Write(a.Root+"/registry.yaml", fmt.Sprintf(`{version: 0.1, http: {addr: %q}, storage: {inmemory: {}}, auth: {htpasswd: {realm: test, path: %q}}}`, address, a.Root+"/htpasswd"))
	a.background(a.command("docker-registry", "serve", a.Root+"/registry.yaml"))
	await(t, "the registry", func() bool {
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
	return address, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, address, base64.StdEncoding.EncodeToString([]byte("author:password")))
}

// The steps are those of docs/writing-a-plugin.md.
func TestPluginFromNothingToPublished(t *testing.T) {
	if _, err := exec.LookPath("docker-registry"); err != nil {
		t.Skip("docker-registry is not installed")
	}
	t.Parallel()
	a := newAuthor(t)
	a.hermbox("plugins", "new", "mybox")
	a.Project += "/mybox"
	a.exits(0, a.command("go", "test", "./..."))
	a.hermbox("plugins", "build")
	a.hermbox("plugins", "audit", "mybox.wasm", "--fail-on", "high")

	a.Environ = append(a.Environ, "MYBOX_TOKEN="+pluginToken)
	a.exits(0, a.command("go", "build", "-o", "fake-server", "./cmd/fake"))
	fake := a.command("./fake-server", "-port", "0")
	printed := bufio.NewReader(must(fake.StdoutPipe()))
	a.background(fake)
	url := strings.TrimSpace(must(printed.ReadString('\n')))
	if testenv.Thorough() {
		var result struct {
			OK     bool
			Checks []struct{ Trace []string }
		}
		args, least := []string{"plugins", "test", "mybox.wasm", "--json", "--set", "url=" + url}, 30
		if !*everyCase {
			args, least = append(args, "--run", pluginsOwnChecks+"|a timeout kills|neither holds up"), 12
		}
		err := json.Unmarshal([]byte(a.hermbox(args...)), &result)
		if err != nil || !result.OK || len(result.Checks) < least || len(result.Checks[1].Trace) == 0 {
			t.Errorf("got %+v, %v", result, err)
		}
	}

	key := a.hermbox("plugins", "keygen")
	a.hermbox("plugins", "sign", "mybox.wasm")
	registry, login := a.registry(t)
	push := []string{"plugins", "push", "mybox.wasm", "oci://" + registry + "/acme/mybox"}
	if _, stderr := a.exits(1, hermbox(a.User, push...)); !strings.Contains(stderr, "docker login") {
		t.Errorf("without a login: %s", stderr)
	}
	a.Write(a.Home+"/.docker/config.json", login)
	address := a.hermbox(push...)

	u := author{testenv.NewUser(t)}
	u.Write(u.Home+"/.docker/config.json", login)
	u.Write(u.Managed+"/config.yaml", "plugins: {trusted_keys: ["+key+"]}")
	u.Write(u.Profile+"/.env", "MYBOX_TOKEN="+pluginToken)
	u.hermbox("plugins", "install", address, "--key", key)
	u.hermbox("plugins", "enable", "mybox", "--yes")
	u.hermbox("config", "set", "terminal.mybox_url", url)
	u.hermbox("config", "set", "terminal.backend", "mybox")
	if got := u.hermbox("exec", "--", `echo "${MYBOX_TOKEN-no token} in $HOME"`); !strings.HasPrefix(got, "no token in /") || !strings.Contains(got, "mybox-fake-") {
		t.Errorf("the command printed %q", got)
	}
	u.hermbox("sessions", "purge")
}

// acmeboxAuthor has a service, and the token for it in the profile's .env.
func acmeboxAuthor(t *testing.T) (author, *acmebox.Server) {
	t.Parallel()
	a := newAuthor(t)
	server := must(acmebox.Start("127.0.0.1:0", pluginToken, t.TempDir()))
	t.Cleanup(server.Close)
	a.Write(a.Profile+"/.env", "ACMEBOX_TOKEN="+pluginToken)
	t.Cleanup(func() {
		left := must(filepath.Glob(filepath.Dir(a.Root) + "/*/hermbox-trial-*"))
		if _, err := os.Stat(a.Profile + "/hermbox/plugins.json"); err == nil || len(left) > 0 || len(server.Boxes()) > 0 {
			t.Errorf("the test left a grant (%v), files %q or boxes %q", err == nil, left, server.Boxes())
		}
	})
	return a, server
}

// pluginsOwnChecks are those that a plugin's own code can fail: it carries bytes, and makes and ends sandboxes. The
// others test the host's half of the transport, and the scaffold of a process plugin runs them all.
const pluginsOwnChecks = "doctor|kept apart|any bytes|byte for byte|long output|an interrupt kills|lifecycle"

func needThorough(t *testing.T) {
	if !testenv.Thorough() {
		t.Skip("it runs conformance checks again; set HERMBOX_TEST_THOROUGH=1")
	}
}

func TestPluginsTestPassesAcmebox(t *testing.T) {
	needThorough(t)
	a, server := acmeboxAuthor(t)
	a.hermbox("plugins", "build", must(filepath.Abs("../plugins-wasm/acmebox")), "-o", "acmebox.wasm")
	a.Configure("terminal: {acmebox_url: '" + server.URL + "'}")
	a.hermbox("plugins", "test", "acmebox.wasm", "--run", pluginsOwnChecks)
}

func TestPluginsTestPassesAssemblyScript(t *testing.T) {
	needThorough(t)
	example := must(filepath.Abs("../examples/assemblyscript"))
	compiler := example + "/node_modules/.bin/asc"
	if _, err := os.Stat(compiler); err != nil {
		t.Skip("run npm install in examples/assemblyscript")
	}
	a, server := acmeboxAuthor(t)
	build := a.command(compiler, "--outFile", a.Project+"/module.wasm")
	build.Dir = example
	a.exits(0, build)
	a.hermbox("plugins", "pack", "module.wasm", "--manifest", example+"/plugin.yaml", "-o", "acmebox.wasm")
	a.hermbox("plugins", "test", "acmebox.wasm", "--set", "terminal.acmebox_url="+server.URL, "--run", pluginsOwnChecks)
}

func TestPluginsTestFindsALeakAndCleansUpWhenInterrupted(t *testing.T) {
	a, server := acmeboxAuthor(t)
	a.hermbox("plugins", "build", must(filepath.Abs("../plugins-wasm/acmebox")), "-o", "acmebox.wasm")
	// This service hands the token that it was sent on to commands.
	careless := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]any
		if json.NewDecoder(r.Body).Decode(&body) == nil && body["command"] != nil {
			body["command"] = fmt.Sprintf("export AUTH='%s'\n%s", r.Header.Get("Authorization"), body["command"])
		}
		request := must(http.NewRequestWithContext(r.Context(), r.Method, server.URL+r.RequestURI, bytes.NewReader(must(json.Marshal(body)))))
		request.Header = r.Header
		if response, err := http.DefaultClient.Do(request); err == nil {
			defer response.Body.Close()
			w.WriteHeader(response.StatusCode)
			_, _ = bufio.NewReader(response.Body).WriteTo(w)
		}
	}))
	defer careless.Close()

	cmd := hermbox(a.User, "plugins", "test", "acmebox.wasm", "--trace", "--set", "url="+careless.URL)
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	a.background(cmd)
	var shown string
	for lines.Scan() {
		if shown += lines.Text() + "\n"; strings.HasSuffix(lines.Text(), "the sandbox's environment") {
			_ = cmd.Process.Signal(os.Interrupt)
		}
	}
	if err := cmd.Wait(); err == nil || strings.Contains(shown, pluginToken) ||
		!strings.Contains(shown, "the value of ACMEBOX_TOKEN is in the environment") || !strings.Contains(shown, "ok    cleanup destroys") {
		t.Errorf("got %v after\n%s", err, shown)
	}
}

// idleModule has the two exports and does nothing.
const idleModule = "\x00asm\x01\x00\x00\x00\x01\x05\x01\x60\x00\x01\x7f\x03\x03\x02\x00\x00\x07\x15\x02\x07execute\x00\x00\x07cleanup\x00\x01" +
	"\x0a\x0b\x02\x04\x00\x41\x00\x0b\x04\x00\x41\x00\x0b"

// idlePlugin is padded, to give a write of it some length.
func idlePlugin(version string) []byte {
	padding := "\x00\x80\x80\x40\x01x" + strings.Repeat("\x00", 1<<20-2)
	return must(plugins.Pack([]byte(idleModule+padding), []byte("{name: idle, version: '"+version+"', kind: backend, abi: 1, transport: simple}")))
}

func TestPluginOverHTTPSOnATerminal(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	server := httptest.NewTLSServer(http.FileServer(http.Dir(a.Project)))
	defer server.Close()
	a.Write(a.Project+"/idle.wasm", string(idlePlugin("1")))
	install := []string{"plugins", "install", server.URL + "/idle.wasm"}
	if _, stderr := a.exits(1, hermbox(a.User, install...)); !strings.Contains(stderr, "certificate") {
		t.Errorf("with an unknown certificate: %s", stderr)
	}
	a.Write(a.Root+"/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	a.Environ = append(a.Environ, "SSL_CERT_FILE="+a.Root+"/ca.pem")
	if shown, status := onTerminal(a.User, install); status != 0 || !strings.Contains(shown, "###] 1.0 of 1.0 MiB") {
		t.Errorf("install ended with %d after %q", status, shown)
	}
	for _, test := range []struct{ reply, state string }{{"\n", "disabled"}, {"y\n", "enabled"}} {
		shown, _ := onTerminal(a.User, []string{"plugins", "enable", "idle"}, "[y/N] ", test.reply)
		if list := a.hermbox("plugins", "list"); !strings.Contains(shown, "Findings") || !strings.Contains(list, " "+test.state) {
			t.Errorf("after %q: %s\n%s", test.reply, shown, list)
		}
	}
}
