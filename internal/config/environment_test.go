package config

import (
	"os"
	"strings"
	"testing"
)

func TestEnvironmentOrder(t *testing.T) {
	m := newMachine(t, files{
		managedEnv: "A=managed",
		userEnv:    "A=profile\nB=profile-${C}",
		projectEnv: "A=project\nB=project\nC=project\nD=project",
	}, "A=launch", "B=launch", "C=launch")
	equal(t, m.load().Env(), []Variable{
		{Name: "A", Value: "managed", FromFile: true},
		{Name: "B", Value: "profile-launch", FromFile: true},
		{Name: "C", Value: "launch"},
		{Name: "D", Value: "project", FromProject: true},
		{Name: "HOME", Value: m.path("home")},
	})

	m.write(managedYAML, pinDocker)
	m.makeUnreadable(userEnv)
	equal(t, environment(m.load())["C"], "launch")

	m.must(os.Remove(m.path(userEnv)))
	equal(t, environment(m.load())["C"], "project")
	equal(t, environment(m.load())["A"], "managed")
}

func TestProjectCannotConfigureHermbox(t *testing.T) {
	for _, name := range []string{
		"TERMINAL_ENV", "HERMES_MANAGED_DIR", "HERMBOX_DEBUG", "DOCKER_HOST", "PATH", "BASH_ENV", "BASH_FUNC_ls%%",
		"LD_PRELOAD", "https_proxy", "GIT_SSH_COMMAND", "KUBECONFIG", "DAYTONA_API_URL", "ACME_ENDPOINT", "VENDOR_LOGIN",
	} {
		text := name + "=canary\nPORT=80"
		c := newMachine(t, files{projectEnv: text}).load()
		equal(t, environment(c)[name], "")
		equal(t, environment(c)["PORT"], "80")
		equal(t, c.String(KeyBackend), "local")
		wantOne(t, c.Warnings(), name, "cannot configure")
		wantNone(t, c.Warnings(), "canary")

		equal(t, environment(newMachine(t, files{userEnv: text}).load())[name], "canary")
	}
}

func TestProjectCannotFeedSettings(t *testing.T) {
	const yaml, env = "terminal: {cwd: '${DIR}'}", "DIR=/chosen"
	equal(t, newMachine(t, files{userYAML: yaml, projectEnv: env}).load().String(KeyCwd), "${DIR}")
	equal(t, newMachine(t, files{userYAML: yaml, userEnv: env}).load().String(KeyCwd), "/chosen")
}

func TestProjectCannotRenameSecrets(t *testing.T) {
	c := newMachine(t, files{userEnv: "PRIVATE=canary", projectEnv: "COPY=${MY_TOKEN}${VENDOR_LOGIN}${PRIVATE}${PLAIN}"},
		"MY_TOKEN=canary", "VENDOR_LOGIN=canary", "PLAIN=plain").load()
	equal(t, environment(c)["COPY"], "plain")
}

func TestProjectFileNeverStopsHermbox(t *testing.T) {
	m := newMachine(t, files{projectEnv + "/bin/python": ""})
	wantNone(t, m.load().Warnings())

	m.write(projectEnv, "A=x\n"+strings.Repeat("A=${A}${A}\n", 40))
	wantOne(t, m.load().Warnings(), "limit of 1 MiB", "ignored")

	m.write(projectEnv, strings.Repeat("not an assignment\n", 100)+"LD_\x1b[2J=1")
	equal(t, len(m.load().Warnings()), 7)
	wantNone(t, m.load().Warnings(), "\x1b")
}

func TestLaunchingInTheProfile(t *testing.T) {
	m := newMachine(t, files{userEnv: "TERMINAL_ENV=jail"})
	m.Dir = m.path("home/.hermes")
	equal(t, m.load().String(KeyBackend), "jail")
	wantNone(t, m.load().Warnings())
}

func TestBadLineIsSkipped(t *testing.T) {
	m := newMachine(t, files{userEnv: "A=1\nB_TOKEN='canary\nC=3"})
	c := m.load()
	equal(t, environment(c), map[string]string{"HOME": m.path("home"), "A": "1", "C": "3"})
	equal(t, c.Warnings(), []string{m.path(userEnv) + ":2: the quote is never closed; the line is skipped"})
}

func TestUnreadableProfileEnv(t *testing.T) {
	for policy, tolerated := range map[string]bool{
		"": false, "terminal: {timeout: 5}": false, "terminal: {backend: ''}": false, "terminal: {backend: null}": false,
		"terminal: {backend: [x]}": false, pinDocker: true,
	} {
		m := newMachine(t, files{userEnv: "A=file", managedYAML: policy, userYAML: pinDocker}, "A=inherited")
		m.makeUnreadable(userEnv)
		if !tolerated {
			wantError(t, m.loadError(), "cannot read "+m.path(userEnv))
			continue
		}
		c := m.load()
		equal(t, environment(c)["A"], "inherited")
		wantOne(t, c.Warnings(), "cannot read "+m.path(userEnv))
	}
}

func TestReloadRemovesOnlyWhatLeftTheFile(t *testing.T) {
	m := newMachine(t, files{userEnv: "A=file\nB=file\nTERMINAL_TIMEOUT=5", managedYAML: pinDocker}, "B=inherited")
	first := m.load()

	m.makeUnreadable(userEnv)
	c := m.reload(m.reload(first))
	equal(t, c.Env(), first.Env())
	equal(t, c.Int(KeyTimeout), 5)

	m.write(userEnv, "")
	c = m.reload(c)
	equal(t, environment(c), map[string]string{"HOME": m.path("home"), "B": "inherited"})
	equal(t, c.Int(KeyTimeout), 180)
	equal(t, environment(first)["A"], "file")
}
