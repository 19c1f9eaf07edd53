package tests

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// The steps are those of docs/plugins.md, under "For every user".
func TestManagedPluginRunsANewUsersFirstCommand(t *testing.T) {
	t.Parallel()
	server := must(acmebox.Start("127.0.0.1:0", pluginToken, t.TempDir()))
	t.Cleanup(server.Close)
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a user's setting redirected the plugin")
	}))
	t.Cleanup(elsewhere.Close)

	admin, machines := author{testenv.NewUser(t)}, shortDir(t)
	wantNoError(t, "opening the folder", os.Chmod(machines, 0o755))
	staged, managed := machines+"/first/hermes", machines+"/second"
	admin.Environ = append(admin.Environ, "HERMES_MANAGED_DIR="+staged)
	const rollOut = `umask 077
		"$0" plugins install "$1" --managed && "$0" plugins enable acmebox --managed --yes && cp -a "$2" "$3"`
	admin.exits(0, admin.command("sh", "-c", rollOut,
		hermbox(admin.User).Path, must(filepath.Abs("testdata/format1/acmebox.wasm")), staged, managed))
	wantNoError(t, "walking", filepath.WalkDir(machines, func(path string, entry fs.DirEntry, _ error) error {
		if mode := must(entry.Info()).Mode(); mode != 0o644 && mode != fs.ModeDir|0o755 {
			t.Errorf("%s has mode %v", path, mode)
		}
		return nil
	}))
	wantNoError(t, "removing the original", os.RemoveAll(staged))
	admin.Write(managed+"/config.yaml", "terminal: {backend: acmebox, acmebox_url: '"+server.URL+"'}")
	admin.Write(managed+"/.env", "ACMEBOX_TOKEN="+pluginToken)
	admin.Write(managed+"/enforce", "")

	user := ordinaryUser(t)
	user.Environ = append(user.Environ, "HERMES_MANAGED_DIR="+managed, "TERMINAL_ACMEBOX_URL="+elsewhere.URL)
	u := newCLIUser(t, user, asOrdinaryUser(user))
	if result := u.exec(`echo "${ACMEBOX_TOKEN-no token}"`); result.Backend != "acmebox" || result.Stdout != "no token\n" {
		t.Fatalf("the first command gave %+v, %v", result, result.Error)
	}
	if said, err := u.try("status"); err != nil || !strings.Contains(said, "(managed): ready") {
		t.Errorf("status gave %v: %s", err, said)
	}

	another := machines + "/another.wasm"
	admin.Write(another, string(must(plugins.Pack(must(os.ReadFile(managed+"/plugins/acmebox/acmebox.wasm")),
		[]byte("{name: acmebox, version: 9.0.0, kind: backend, abi: 1, transport: simple}")))))
	wantNoError(t, "opening the file", os.Chmod(another, 0o644))
	if said, err := u.try("plugins", "test", another); err == nil || !strings.Contains(said, "is not managed") {
		t.Errorf("a test of another version gave %v: %s", err, said)
	}

	if os.Getuid() == 0 {
		sudo := hermbox(user, "plugins", "disable", "acmebox", "--managed")
		sudo.Env = append(sudo.Env, "SUDO_UID=65534")
		if _, said := admin.exits(1, sudo); !strings.Contains(said, "sudo -H") {
			t.Errorf("root with the user's HOME was told: %s", said)
		}
	} else { // the user is then the directory's owner
		wantNoError(t, "closing the directory", os.Chmod(managed, 0o555))
		defer func() { wantNoError(t, "opening the directory", os.Chmod(managed, 0o755)) }()
	}
	if said, err := u.try("plugins", "disable", "acmebox", "--managed"); err == nil || !strings.Contains(said, "with sudo") {
		t.Errorf("a user's --managed gave %v: %s", err, said)
	}
	if result := u.exec("echo still"); result.Stdout != "still\n" {
		t.Errorf("afterwards: %+v, %v", result, result.Error)
	}
}
