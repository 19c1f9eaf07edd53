package tests

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// A networkClient is a real program, with a script that prints the greeting if the server takes its token.
// None is told of a proxy or a certificate.
type networkClient struct {
	needs string
	// refusal is what it says when the server turns it away.
	refusal string
	script  string
}

var networkClients = map[string]networkClient{
	"npm install": {"npm", "E401", `
		echo '{}' >package.json
		printf '%s\n' registry=https://npm.corp.example/ '//npm.corp.example/:_authToken=${CORP_TOKEN}' >.npmrc
		npm install --no-audit --no-update-notifier --cache cache --fetch-retries 0 greeting
		node -p 'require("greeting")'`},
	"pip install": {"python3", "No matching distribution", `
		python3 -m pip install --no-input --disable-pip-version-check --retries 0 --target . \
			--index-url "https://__token__:$CORP_TOKEN@pypi.corp.example/simple" greeting
		python3 -c 'import greeting; print(greeting.text)'`},
	"go mod download": {"go", "401 Unauthorized", `
		printf '%s\n' 'module app' 'go 1.21' 'require corp.example/greeting v1.0.0' >go.mod
		export GOPROXY=https://ada:$CORP_TOKEN@go.corp.example GOSUMDB=off GOMODCACHE=$PWD/modules GOFLAGS=-modcacherw
		go mod download corp.example/greeting
		cat modules/corp.example/greeting@v1.0.0/greeting.txt`},
	// git sends a push of this size in chunks.
	"git clone and push": {"git", "could not read Username", `
		git clone https://git.corp.example/greeting.git .
		head -c 3M /dev/urandom >pushed
		git add pushed
		git -c user.name=Ada -c user.email=ada@corp.example commit -m Push
		git push
		cat greeting.txt`},
	"curl": {"curl", "error: 401", greetWithToken},
	"fetch": {"node", "missing or wrong", `
		node -e 'fetch("https://api.corp.example/", {headers: {authorization: "Bearer " + process.env.CORP_TOKEN}})
			.then(async r => { console.log(await r.text()); process.exitCode = r.ok ? 0 : 1 })'`},
	"java": {"javac", "code: 401", `
		echo 'class Get { public static void main(String[] args) throws Exception {
			var connection = java.net.URI.create("https://api.corp.example/").toURL().openConnection();
			connection.setRequestProperty("Authorization", "Bearer " + System.getenv("CORP_TOKEN"));
			connection.getInputStream().transferTo(System.out);
			System.out.flush();
		}}' >Get.java
		java -XX:TieredStopAtLevel=1 Get.java`},
}

// run keeps the client's files and its output in the project, where a search finds them unmasked.
func (c networkClient) run(u *cliUser) (printed string, succeeded bool) {
	result := u.exec(`(set -e; cd "$(mktemp -d -p .)"
		` + c.script + `) 2>&1 | tee "$(mktemp -p .)"; exit $PIPESTATUS`)
	return fmt.Sprintf("%s%s%q %v", result.Stdout, result.Stderr, result.Notices, result.Error), result.ExitCode == 0
}

const (
	corpHosts = "npm.corp.example, pypi.corp.example, go.corp.example, git.corp.example, " +
		"api.corp.example, echo.corp.example"
	bindToken = "network_credentials: {CORP_TOKEN: [" + corpHosts + "]}"
)

// jailedEmployee has the system's programs, and this machine's Go and Node.js.
func jailedEmployee(t *testing.T, m *mirror, keys ...string) *cliUser {
	u := newCLIUser(t, testenv.NewUser(t), nil)
	path := "PATH=/usr/bin:/bin"
	for _, name := range []string{"go", "node"} {
		if found, err := exec.LookPath(name); err == nil {
			path += ":" + filepath.Dir(must(filepath.EvalSymlinks(found)))
		}
	}
	u.Environ = append(u.Environ, path)
	m.employ(u)
	u.Configure(withKeys("terminal:\n  backend: jail\n", keys))
	return u
}

func TestRealClientsUseATokenThatTheJailNeverSees(t *testing.T) {
	t.Parallel()
	needFullJail(t)
	withMirror(t, func(t *testing.T, m *mirror) {
		u := jailedEmployee(t, m, bindToken)
		// The control reaches the same servers, with some other token and no binding.
		unbound := jailedEmployee(t, m, "network_allow: ["+corpHosts+"]", "env_passthrough: [CORP_TOKEN]")
		unbound.Write(unbound.Profile+"/.env", "CORP_TOKEN=ghp_someOtherToken\n")

		t.Run("clients", func(t *testing.T) {
			for name, client := range networkClients {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					if u.exec("command -v "+client.needs).ExitCode != 0 {
						t.Skip(client.needs + " is not installed")
					}
					if printed, ok := client.run(u); !ok || !strings.Contains(printed, testnet.Greeting) {
						t.Errorf("it failed:\n%s", printed)
					}
					if printed, ok := client.run(unbound); ok || !strings.Contains(printed, client.refusal) {
						t.Errorf("without the token, want a failure with %q:\n%s", client.refusal, printed)
					}
				})
			}
		})
		if err := exec.Command("git", "-C", m.repository, "cat-file", "-e", "main:pushed").Run(); err != nil {
			t.Errorf("the push did not arrive: %v", err)
		}
		t.Run("the token is nowhere inside", func(t *testing.T) {
			if found := searchForToken(t, u); len(found) > 0 {
				t.Errorf("the token is in %q", found)
			}
			// The control: a token that is passed in is found in each kind of place.
			shown := jailedEmployee(t, m, "network_allow: [echo.corp.example]", "env_passthrough: [CORP_TOKEN]")
			wantWords(t, strings.Join(searchForToken(t, shown), "\n"),
				"/environ", "./environment", "./bearer-reply", "./basic-reply", shown.Project+"/bearer-reply")
		})
	})
}

// searchScript leaves an environment, a process and two echoed replies, and then names the files that match. Names,
// unlike contents, cannot be masked on their way out. It leaves out only the system's programs.
const searchScript = `
	env >environment; sleep 600 >/dev/null 2>&1 &
	curl -sSik -o bearer-reply -H "Authorization: Bearer $CORP_TOKEN" https://echo.corp.example/
	curl -sSik -o basic-reply -u "ada:$CORP_TOKEN" https://echo.corp.example/
	grep -q 'echo: Bearer' bearer-reply && grep -q 'echo: Basic' basic-reply || echo the server echoed nothing
	grep -rlsaE %q -D skip . ~ /tmp /etc /run /dev/shm "${SSL_CERT_FILE%%/*}" %q %[2]q/.env \
		/proc/[0-9]*/{environ,cmdline}
	kill $!`

// searchForToken returns the places that have the token: as the jail sees them, and then on this machine.
func searchForToken(t *testing.T, u *cliUser) (found []string) {
	forms := []string{mirrorToken, base64.RawStdEncoding.EncodeToString([]byte("ada:" + mirrorToken))[:52]}
	var patterns []string
	for _, form := range forms { // written so that the pattern does not match itself
		patterns = append(patterns, form[:10]+"["+form[10:11]+"]"+form[11:])
	}
	result := u.exec(fmt.Sprintf(searchScript, strings.Join(patterns, "|"), u.Profile))
	if found = strings.Fields(result.Stdout); result.ExitCode != 0 {
		t.Fatalf("the search failed: %+v", result)
	}
	// The profile has the jail's own directories, the sessions and the log.
	err := filepath.WalkDir(u.Root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || path == u.Profile+"/.env" {
			return nil //nolint:nilerr // the jail's files come and go
		}
		content, _ := os.ReadFile(path)
		if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(content, []byte(form)) }) {
			found = append(found, path)
		}
		return nil
	})
	wantNoError(t, "searching this machine", err)
	return found
}
