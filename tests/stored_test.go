package tests

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/hermbox/hermbox/internal/testing/acmebox"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// Every release must pass these tests as they stand: they are what users have stored.

func userOfFormat1(t *testing.T) *testenv.User {
	u := testenv.NewUser(t)
	const salt = "5WGTOIVJHPJSPGBKLJLODPEBER"
	uid := fmt.Sprint(os.Getuid())
	id := sha256.Sum256(fmt.Appendf(nil, "26:%s%d:%s%d:%s5:local0:0:4:true", salt, len(uid), uid, len(u.Profile), u.Profile))
	fill := strings.NewReplacer("$PROJECT", u.Project, "$SANDBOX", fmt.Sprintf("hermbox-%x", id[:8]))

	for _, file := range must(txtar.ParseFile("testdata/format1/profile.txtar")).Files {
		u.Write(u.Profile+"/"+fill.Replace(file.Name), fill.Replace(string(file.Data)))
	}
	u.Write(u.Profile+"/hermbox/sandboxes/salt", salt)
	u.Write(u.Profile+"/plugins/acmebox/acmebox.wasm", string(must(os.ReadFile("testdata/format1/acmebox.wasm"))))
	u.Write(u.Project+"/sub/file", "")
	return u
}

func TestFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	u := userOfFormat1(t)
	for _, test := range []struct {
		args []string
		want []string
	}{
		{[]string{"log", "--json"}, []string{
			`"time":"2026-12-26T07:21:57.415287548Z","kind":"grant","decision":"install","plugin":"acmebox"`,
			`"command":"rm -rf x","status":"refused","exit_code":126`, `"rules":["recursive-delete"]`, `/note.txt","bytes":3`,
		}},
		{[]string{"plugins", "list", "--json"}, []string{`"state":"enabled"`, `"signer":"RWS2geRdxSkHMQvLqKetC2D2mxy7DFxGefwY76CUWiuhWrx13sCvnGt3"`}},
		{[]string{"sessions", "list", "--json"}, []string{`"id":"build"`, `"id":"default"`, `"state":"stopped"`}},
		{[]string{"jobs", "list", "--json"}, []string{`"command":"echo from the job; exit 3"`, `"state":"exited","exit_code":3`}},
		{[]string{"jobs", "logs", "job-g3wlzauvft"}, []string{"from the job\n"}},
		{[]string{"exec", "--session", "build", "--", `greet "$COLOUR ${LANG-unset} $PWD"`}, []string{"hello gr\xffeen unset " + u.Project + "/sub\n"}},
	} {
		var stderr strings.Builder
		cmd := hermbox(u, test.args...)
		cmd.Stderr = &stderr
		got, err := cmd.Output()
		for _, want := range test.want {
			if err != nil || stderr.Len() > 0 || !strings.Contains(string(got), want) {
				t.Errorf("%q: %v, want %q in\n%s%s", test.args, err, want, got, &stderr)
			}
		}
	}
}

func TestABI1PluginRunsOnItsFormat1Grant(t *testing.T) {
	t.Parallel()
	const token = "a-token-for-the-stored-plugin"
	server := must(acmebox.Start("127.0.0.1:0", token, t.TempDir()))
	t.Cleanup(server.Close)
	u := userOfFormat1(t)
	u.Write(u.Profile+"/.env", "ACMEBOX_TOKEN="+token)
	u.Configure("terminal: {backend: acmebox, acmebox_url: '" + server.URL + "'}\n" +
		"plugins: {trusted_keys: [RWS2geRdxSkHMQvLqKetC2D2mxy7DFxGefwY76CUWiuhWrx13sCvnGt3]}")

	// Without the grant's skip_container_guards, this would ask.
	got, err := hermbox(u, "exec", "--", "mkdir d && rm -r d && echo ran").CombinedOutput()
	if err != nil || string(got) != "ran\n" || len(server.Boxes()) != 1 {
		t.Errorf("%v, with boxes %q: %s", err, server.Boxes(), got)
	}
	if got, err := hermbox(u, "sessions", "purge").CombinedOutput(); err != nil || len(server.Boxes()) > 0 {
		t.Errorf("%v, leaving %q: %s", err, server.Boxes(), got)
	}
}
