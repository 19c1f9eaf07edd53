package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

const anothersSecret = "canary-k3Vq9xT2mW7z"

func TestPluginIsNotSentASecret(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.Write(c.Profile+"/.env", "OPENAI_API_KEY="+anothersSecret)
		session, options := c.rt().Session(""), runtime.FileOptions{Backend: c.backend}
		c.fails("echo "+anothersSecret, abi.Denied, "holds a secret")
		wantFileError(t, errorOf(session.StatFile(t.Context(), "/"+anothersSecret, options)), "holds a secret")
		if requests := c.Requests(); len(requests) > 0 {
			t.Errorf("the service got %q", requests)
		}
		output(t, c.rt(), "local", "echo "+anothersSecret)

		c.Write(c.Project+"/app/settings.json", anothersSecret)
		c.Write(c.Project+"/app/plain", "")
		if moved := must(session.PutFiles(t.Context(), "app", "~", options)); len(moved.Skipped) != 1 {
			t.Errorf("got %+v", moved)
		}
		c.prints("ls ~/app", "plain\n")
	})
}

// A plugin can write the state itself, so what is kept of it must not confirm a guess.
func TestSessionStateTellsAPluginNothing(t *testing.T) {
	t.Parallel()
	c, _ := onDaytona(t)
	c.Write(c.Profile+"/.env", "OPENAI_API_KEY="+anothersSecret)
	split := func(secret string) string { return secret[:3] + `""` + secret[3:] }
	c.notices("export GUESS="+split(anothersSecret)+" OWN="+split(fakevendors.Token), "", "holds a secret): OWN")
	c.prints(`echo ${#GUESS} ${#OWN}`, fmt.Sprintln(len(anothersSecret), 0))
}

func TestCacheSyncLeavesOutAFileWithASecret(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := b.user
	u.Write(u.Profile+"/.env", "OPENAI_API_KEY="+anothersSecret)
	u.Write(u.Profile+"/skills/x/SKILL.md", "")
	for i, step := range []struct {
		content, sent string
		notices       int
	}{
		{"{}", "SKILL.md settings.json", 0},
		{anothersSecret, "SKILL.md", 1},
		{"", "SKILL.md", 0},
		{"{ }", "SKILL.md settings.json", 0},
	} {
		if step.content != "" {
			u.Write(u.Profile+"/skills/x/settings.json", step.content)
		}
		u.Write(fmt.Sprint(u.Profile, "/skills/", i), "") // so that the folder is looked at now
		got := run(t, b.rt, "", "cd ~/.hermes/skills/x; printf %s \"$(echo *)\"")
		if got.Stdout != step.sent || strings.Count(fmt.Sprint(got.Notices), "settings.json holds a secret") != step.notices {
			t.Errorf("step %d: got %+v", i, got)
		}
	}
}

// spy puts a program on the user's PATH that records its environment and fails. It returns the record.
func spy(u *testenv.User, name string) (record string) {
	record = u.Root + "/" + name + ".record"
	u.Write(u.Root+"/bin/"+name, "#!/bin/sh\nenv >"+record+"\nexit 1\n")
	noError(u.T, os.Chmod(u.Root+"/bin/"+name, 0o755))
	u.Environ = append(u.Environ, "PATH="+u.Root+"/bin:/usr/bin:/bin")
	return record
}

func TestPluginsProgramIsNotGivenAProxysPassword(t *testing.T) {
	t.Parallel()
	for proxy, given := range map[string]bool{
		"http://proxy.invalid:3128": true, "http://me:password@proxy.invalid:3128": false, "me:pw@proxy.invalid:3128": false,
	} {
		u := testenv.NewUser(t)
		record := spy(u, "kubectl")
		u.Environ = append(u.Environ, "HTTPS_PROXY="+proxy)
		u.Configure("terminal: {backend: kubernetes, kubernetes_context: mine}")
		findings := fmt.Sprint(must(u.Open().Doctor(t.Context())))
		if got := fileText(record); got == "" || strings.Contains(got, "proxy.invalid") != given {
			t.Errorf("with %s, kubectl got %q", proxy, got)
		}
		if strings.Contains(findings, "HTTPS_PROXY is not given to kubectl") == given {
			t.Errorf("with %s, doctor said %s", proxy, findings)
		}
	}
}

func TestDoctorRunsNoBackendThatAPinExcludes(t *testing.T) {
	t.Parallel()
	c, _ := onDaytona(t)
	record := spy(c.User, "kubectl")
	c.set("kubernetes_context: mine")
	for _, pinned := range []bool{false, true} {
		if pinned {
			c.Write(c.Managed+"/config.yaml", "terminal: {backend: local}")
			noError(t, os.Remove(record))
		}
		must(c.rt().Doctor(t.Context()))
		must(c.rt().Health(t.Context(), "kubernetes"))
		_, err := os.Stat(record)
		if ran, asked := err == nil, len(c.Requests()) > 0; ran == pinned || asked == pinned {
			t.Errorf("pinned: %t; kubectl ran: %t; the service was asked: %t", pinned, ran, asked)
		}
	}
}

func TestDoctorCompilesOnlyWhatIsSetUp(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.CompileAlone()
	rt := u.Open()
	compiled := func() []string {
		must(rt.Doctor(t.Context()))
		return must(filepath.Glob(u.Profile + "/hermbox/compiled/*/tamed*"))
	}
	if got := compiled(); len(got) > 0 {
		t.Errorf("doctor compiled %q", got)
	}
	u.Configure("terminal: {backend: jail}")
	if got := compiled(); len(got) != 1 {
		t.Errorf("for the jail, doctor compiled %q", got)
	}
}

func TestRegistrysCredentialHelperIsGivenNoSecret(t *testing.T) {
	t.Parallel()
	a := author{testenv.NewUser(t)}
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer registry.Close()
	record := spy(a.User, "docker-credential-spy")
	a.Write(a.Home+"/.docker/config.json", `{"credsStore": "spy"}`)
	a.Environ = append(a.Environ, "OPENAI_API_KEY="+anothersSecret, "AWS_PROFILE=work")
	_, stderr := a.exits(1, hermbox(a.User, "plugins", "install", "oci://"+registry.Listener.Addr().String()+"/box"))
	if got := fileText(record); !strings.Contains(got, "AWS_PROFILE=work") || strings.Contains(got, anothersSecret) {
		t.Errorf("the helper got %q", got)
	}
	if !strings.Contains(stderr, "docker-credential-spy failed") || !strings.Contains(stderr, "docker login") {
		t.Errorf("got %s", stderr)
	}
}
