package tests

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func TestE2BTokenInAFileIsMaskedForAModelAndKeptByAnEdit(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	path := strings.TrimSpace(c.try("pwd").Stdout) + "/app.yml"
	token := fake.Tokens()[0]
	c.Write(path, "token: "+token+"\nport: 1\n")
	m := newModel(t, c.export("TERMINAL_ENV=e2b").User, c.Project)
	m.calls("read_file", arguments{"path": path}, true, `token: [REDACTED]\nport: 1`)
	m.calls("edit_file", arguments{"path": path, "old_text": "port: 1", "new_text": "port: 2"}, true, "")
	if got := fileText(path); got != "token: "+token+"\nport: 2\n" {
		t.Errorf("the file holds %q", got)
	}

	// The colours split the token until they are taken out.
	grep := "grep --color=always -F -e " + token[4:8] + " -e ort " + path
	m.calls("terminal", arguments{"command": grep}, true, `token: [REDACTED]\nport: 2`)
	m.calls("jobs", arguments{"action": "wait", "job": m.startsJob(grep)}, true, `token: [REDACTED]\nport: 2`)
}

// A job's log is masked for the folder that it was started from, whoever reads it.
func TestAJobsSecretInColourIsMaskedForAModelElsewhere(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.git/HEAD", "ref: refs/heads/main\n")
	u.Write(u.Project+"/app/.env", "APP_TOKEN="+anothersSecret+"\n")
	job := newModel(t, u, u.Project+"/app").startsJob("grep --color=always -F " + anothersSecret[2:5] + " .env")
	newModel(t, u, u.Project).calls("jobs", arguments{"action": "wait", "job": job}, true, "APP_TOKEN=[REDACTED]")
}

func (m model) startsJob(command string) (id string) {
	var started struct{ Job string }
	result := m.calls("terminal", arguments{"command": command, "background": true}, true, "")
	noError(m.t, json.Unmarshal([]byte(result), &started))
	return started.Job
}
