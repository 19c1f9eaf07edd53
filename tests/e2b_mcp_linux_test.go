package tests

import (
	"strings"
	"testing"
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
}
