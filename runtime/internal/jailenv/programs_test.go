//go:build linux

package jailenv

import (
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/paths"
)

// In each layout, the files that are open are the control for those that are closed.
func TestToolsAreOpenedWithoutCredentials(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ script, variables, open, closed, sets string }{
		"pyenv": {
			script: `program .pyenv/shims/python .pyenv/libexec/pyenv .pyenv/versions/3.12/bin/python
				file .pyenv/version .pyenv/.git/config .pyenv/versions/3.12/lib/os.py
				text .pyenv/versions/3.12/pip.conf "index-url = https://me:$CANARY@example.invalid"
				text .pyenv/versions/3.11/pip.conf "index-url = https://example.invalid"`,
			variables: "PATH=~/.pyenv/shims", sets: "PYENV_ROOT=~/.pyenv",
			open:   ".pyenv/libexec/pyenv .pyenv/version .pyenv/versions/3.12/lib/os.py .pyenv/versions/3.11/pip.conf",
			closed: ".pyenv/.git/config .pyenv/versions/3.12/pip.conf",
		},
		"pyenv in a place that no variable names": {
			script: `p=srv/.pyenv; program $p/shims/python $p/libexec/pyenv $p/versions/3/bin/python
				file $p/.git/config`,
			variables: "PATH=~/srv/.pyenv/shims", sets: "PYENV_ROOT=~/srv/.pyenv",
			open: "srv/.pyenv/libexec/pyenv srv/.pyenv/versions/3/bin/python", closed: "srv/.pyenv/.git/config",
		},
		"a toolchain that is not on PATH": {
			script: "program .pyenv/shims/python bin/tool", variables: "PATH=~/bin", open: "bin/tool",
			closed: ".pyenv/shims/python",
		},
		"nvm in XDG's place": {
			script: `n=.config/nvm/versions/node; program $n/v22/bin/node $n/v20/bin/node; file .config/gh/hosts.yml
				text $n/v20/etc/npmrc "//example.invalid/:_authToken=$CANARY"`,
			variables: "PATH=~/.config/nvm/versions/node/v22/bin", sets: "NVM_DIR=~/.config/nvm",
			open:   ".config/nvm/versions/node/v20/bin/node",
			closed: ".config/nvm/versions/node/v20/etc/npmrc .config/gh/hosts.yml",
		},
		"rustup and Cargo": {
			script: `program .cargo/bin/rustup .rustup/toolchains/stable/bin/cargo; link rustup .cargo/bin/cargo
				file .cargo/credentials.toml .cargo/config.toml .cargo/git/db/x/FETCH_HEAD
				file .cargo/registry/cache/r/a.crate`,
			variables: "PATH=~/.cargo/bin", sets: "RUSTUP_HOME=~/.rustup",
			open:   ".cargo/bin/cargo .rustup/toolchains/stable/bin/cargo .cargo/registry/cache/r/a.crate",
			closed: ".cargo/credentials.toml .cargo/config.toml .cargo/git/db/x/FETCH_HEAD",
		},
		"Go": {
			script: `program tools/go/bin/go go/bin/linter sdk/go1.25/bin/go
				file tools/go/pkg/tool/vet tools/go/src/fmt/print.go go/src/other/main.go sdk/android/key
				file go/pkg/mod/cache/download/a/list go/pkg/mod/cache/vcs/a/config`,
			variables: "PATH=~/tools/go/bin:~/go/bin",
			open:      "tools/go/src/fmt/print.go go/bin/linter sdk/go1.25/bin/go go/pkg/mod/cache/download/a/list",
			closed:    "go/src/other/main.go sdk/android/key go/pkg/mod/cache/vcs/a/config",
		},
		"conda": {
			script: `program conda/condabin/conda conda/bin/python conda/envs/ml/bin/python
				file conda/conda-meta/history conda/envs/ml/conda-meta/history conda/pkgs/urls.txt conda/.condarc
				text conda/envs/ml/conda-meta/state "{\"env_vars\": {\"API_TOKEN\": \"$CANARY\"}}"`,
			variables: "PATH=~/conda/condabin",
			open:      "conda/bin/python conda/envs/ml/bin/python conda/envs/ml/conda-meta/history",
			closed:    "conda/pkgs/urls.txt conda/.condarc conda/envs/ml/conda-meta/state",
		},
		"sdkman": {
			script: `m=.sdkman/candidates/maven; program $m/3/bin/mvn $m/4/bin/mvn; link 3 $m/current
				text $m/3/conf/settings.xml '<!-- <password>example</password> -->'
				text $m/4/conf/settings.xml '<password>plain</password>'`,
			variables: "PATH=~/.sdkman/candidates/maven/current/bin",
			open:      ".sdkman/candidates/maven/3/conf/settings.xml",
			closed:    ".sdkman/candidates/maven/4/conf/settings.xml",
		},
		"mise, by its program": {
			script: `program .local/bin/mise .local/share/mise/installs/node/22/bin/node
				file .local/share/keyrings/login`,
			variables: "PATH=~/.local/bin", sets: "MISE_DATA_DIR=~/.local/share/mise",
			open: ".local/share/mise/installs/node/22/bin/node", closed: ".local/share/keyrings/login",
		},
		"pipx, and the Python of its environment": {
			script: `v=.local/share/pipx/venvs/black; program $v/bin/black python/bin/python3
				file $v/pyvenv.cfg $v/lib/python3.12/black.py python/lib/os.py .local/share/app/token
				file .local/lib/python3.12/site-packages/a.py .local/lib/app/state
				link "$HOME/python/bin/python3" $v/bin/python; link "$HOME/$v/bin/black" .local/bin/black`,
			variables: "PATH=~/.local/bin",
			open: `.local/bin/black .local/share/pipx/venvs/black/lib/python3.12/black.py python/lib/os.py
				.local/lib/python3.12/site-packages/a.py`,
			closed: ".local/share/app/token .local/lib/app/state",
		},
		"a Python that lies in a checkout": {
			script: `program tools/3/bin/python; file tools/.git/HEAD tools/3/lib/python3/os.py tools/notes
				link "$HOME/tools/3/bin/python" bin/python`,
			variables: "PATH=~/bin", open: "tools/3/lib/python3/os.py", closed: "tools/notes",
		},
		"a script's interpreter": {
			script: `program env/bin/python; file env/pyvenv.cfg env/lib/python3/a.py env/notes
				text bin/tool "#!$HOME/env/bin/python"; chmod +x bin/tool`,
			variables: "PATH=~/bin", open: "env/lib/python3/a.py", closed: "env/notes",
		},
		"npm's global packages": {
			script: `program .local/lib/node_modules/a/cli.js; file .local/lib/node_modules/b/index.js .local/state/x
				link ../lib/node_modules/a/cli.js .local/bin/a`,
			variables: "PATH=~/.local/bin", open: ".local/lib/node_modules/b/index.js", closed: ".local/state/x",
		},
		"Homebrew": {
			script: `program .linuxbrew/Cellar/jq/1/bin/jq; link ../Cellar/jq/1/bin/jq .linuxbrew/bin/jq
				file .linuxbrew/var/postgres/data .linuxbrew/etc/redis.conf`,
			variables: "PATH=~/.linuxbrew/bin", open: ".linuxbrew/bin/jq",
			closed: ".linuxbrew/var/postgres/data .linuxbrew/etc/redis.conf",
		},
		"an unknown prefix": {
			script: `program .acme/bin/acme
				file .acme/lib/libacme.so .acme/share/data .acme/config.yml .acme/etc/login`,
			variables: "PATH=~/.acme/bin", open: ".acme/bin/acme .acme/lib/libacme.so .acme/share/data",
			closed: ".acme/config.yml .acme/etc/login",
		},
		"a JDK that only JAVA_HOME names": {
			script: "program jdk/bin/java; file jdk/lib/jvm.cfg jdk/conf/net jdk/notes", variables: "JAVA_HOME=~/jdk",
			sets: "JAVA_HOME=~/jdk", open: "jdk/bin/java jdk/conf/net", closed: "jdk/notes",
		},
		"another project": {
			script: `program other/bin/run other/tools/bin/gen other/start
				file other/.git/HEAD other/.env other/lib/app.rb other/bin/main.dart
				file other/tools/lib/gen.rb other/main.c`,
			variables: "PATH=~/other/bin:~/other/tools/bin:~/other",
			open:      "other/bin/run other/tools/bin/gen other/start",
			closed:    "other/.env other/lib/app.rb other/bin/main.dart other/tools/lib/gen.rb other/main.c",
		},
		"another project's virtual environment": {
			script: `v=other/.venv; program $v/bin/python
				file other/.env other/app.py $v/pyvenv.cfg $v/lib/python3/a.py
				text $v/bin/activate "export DB_PASSWORD=hunter"; file taxes/2025; link "$HOME/taxes" $v/share`,
			variables: "PATH=~/other/.venv/bin VIRTUAL_ENV=~/other/.venv", sets: "VIRTUAL_ENV=~/other/.venv",
			open: "other/.venv/lib/python3/a.py", closed: "other/.env other/app.py other/.venv/bin/activate taxes/2025",
		},
		"a directory that the user fills": {
			script: `program bin/tool bin/token bin/deploy bin/login
				file bin/.env bin/clone/.git/HEAD bin/helpers/a.sh lib/x
				chmod +x bin/.env; echo "export API_TOKEN=$CANARY" >>bin/deploy
				echo 'API_TOKEN=$(cat token); password = ask()' >>bin/login
				text bin/settings.sh "export API_TOKEN=$CANARY"; text bin/colors.sh RED=31`,
			variables: "PATH=~/bin", open: "bin/tool bin/token bin/login bin/helpers/a.sh bin/colors.sh",
			closed: "bin/.env bin/clone/.git/HEAD bin/deploy bin/settings.sh lib/x",
		},
		"places that are never opened whole": {
			script: `program .ssh/bin/tool .hermes/node/bin/node .config/tool Downloads/tool run
				file .config/app/token .local/share/app/token Downloads/tax.pdf notes lib/x versions/x`,
			variables: `PATH=~:~/.ssh/bin:~/.hermes/node/bin:~/.config:~/.local/share:~/Downloads:/
				PYENV_ROOT=~ JAVA_HOME=~`,
			open: ".config/tool Downloads/tool run",
			closed: `.ssh/bin/tool .hermes/node/bin/node .config/app/token .local/share/app/token
				Downloads/tax.pdf notes lib/x versions/x`,
		},
		"links to what is no program": {
			script: `program tools/real .ssh/script; file .ssh/id diary; chmod +x diary
				for f in tools/real .ssh/script .ssh/id .ssh diary; do link "$HOME/$f" "bin/$(basename $f)"; done
				link loop bin/loop`,
			variables: "PATH=~/bin", open: "tools/real", closed: ".ssh/script .ssh/id diary",
		},
		"links that a command could have made": {
			script: `program a/bin/tool b/bin/tool c/bin/tool d/bin/tool e/bin/tool
				link "$HOME/a/bin" work/node_modules/.bin; link "$HOME/b/bin/tool" work/.venv/bin/tool
				link "$HOME/c/bin" "$JAIL/bin"; link "$HOME/d/bin/tool" work/out; link "$HOME/work/out" bin/built
				link "$HOME/e/bin" users`,
			variables: "PATH=~/work/node_modules/.bin:~/work/.venv/bin:~/.hermes/sandbox/home/bin:~/bin:~/users",
			open:      "e/bin/tool", closed: "a/bin/tool b/bin/tool c/bin/tool d/bin/tool",
		},
		"links that another project's jail could have made": {
			script: `program a/bin/tool other/own/bin/tool; file other/.git/HEAD a/lib/x photos/x
				link "$HOME/a/bin" other/bin; link "$HOME/a" other/.venv; link "$HOME/photos" other/wheels
				link own other/current`,
			variables: "PATH=~/other/bin:~/other/current/bin VIRTUAL_ENV=~/other/.venv PIP_FIND_LINKS=~/other/wheels",
			open:      "other/own/bin/tool", closed: "a/bin/tool a/lib/x photos/x",
		},
		"certificates and wheels that settings name": {
			script: `text ca.pem '-----BEGIN CERTIFICATE-----'; file wheels/a.whl
				printf -- '-----BEGIN CERTIFICATE-----\n-----BEGIN PRIVATE KEY-----\n' >client.pem`,
			variables: "SSL_CERT_FILE=~/ca.pem CURL_CA_BUNDLE=~/client.pem PIP_FIND_LINKS=~/wheels",
			open:      "ca.pem wheels/a.whl", closed: "client.pem",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, test.script, strings.Fields(test.variables)...)
			env := f.prepare()
			f.expect(env, test.open, test.closed)
			if name, want, _ := strings.Cut(test.sets, "="); f.variable(env, name) != want {
				t.Errorf("%s is %q, want %q", name, f.variable(env, name), want)
			}
		})
	}
}

func TestPathKeepsWhatCanRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "program go/bin/a dotfiles/bin/b .hermes/bin/c; file closed/text; link dotfiles/bin bin",
		"PATH=node_modules/.bin:~/work/.venv/bin:~/go/bin:~/bin:~/.hermes/bin:~/closed:~/absent:/mnt/c/Windows:/bin")
	const want = "node_modules/.bin:~/work/.venv/bin:JAIL/go/bin:~/go/bin:~/dotfiles/bin:/bin:" +
		"JAIL/.local/bin:JAIL/.npm-global/bin"
	if got := f.variable(f.prepare(), "PATH"); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	f.in.Environ = nil
	if got := f.variable(f.prepare(), "PATH"); !strings.HasPrefix(got, systemPath) {
		t.Errorf("with no PATH: got %s", got)
	}
}

func TestLinksOnTheWayAreKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `program apps/tool-2/bin/tool; link tool-2 apps/current
		link "$HOME/apps/current/bin/tool" bin/tool`,
		"PATH=~/bin")
	if env := f.prepare(); !slices.Equal(env.Links, []string{f.home + "/apps/current"}) {
		t.Errorf("got %v", env.Links)
	}
}

func TestOperatorCanOpenAHiddenFile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "program bin/tool; file bin/.env", "PATH=~/bin")
	f.expect(f.prepare(), "bin/tool", "bin/.env")
	f.in.Read = []string{f.home + "/bin/.env"}
	f.expect(f.prepare(), "bin/tool bin/.env", "")
}

func TestVariables(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "", "LOGNAME=ada", "TZ=Asia/Tokyo", "LC_TIME=C", "SHELL=~/absent", "PATH=/bin", "UNKNOWN=1",
		"SSH_AUTH_SOCK=/run/agent", "XDG_CACHE_HOME=~/cache", "NPM_TOKEN="+canary, "MAVEN_OPTS=-Ddb.password="+canary,
		"npm_config_registry=https://me:"+canary+"@example.invalid/npm/",
		"https_proxy=me:"+canary+"@proxy.invalid:3128",
		"EDITOR=edit known-secret")
	f.in.IsSecret = func(text string) bool { return strings.Contains(text, "known-secret") }
	check := func(want map[string]string) {
		t.Helper()
		env := f.prepare()
		for name, value := range want {
			if got := f.variable(env, name); got != value {
				t.Errorf("%s is %q, want %q", name, got, value)
			}
		}
	}
	check(map[string]string{
		"USER": "ada", "LOGNAME": "ada", "TZ": "Asia/Tokyo", "LC_TIME": "C", "SHELL": paths.Resolve("/bin") + "/bash",
		"HOME":                "JAIL",
		"npm_config_registry": "https://example.invalid/npm/",
		"UNKNOWN":             "", "SSH_AUTH_SOCK": "", "XDG_CACHE_HOME": "", "https_proxy": "", "EDITOR": "",
		"JAVA_TOOL_OPTIONS": "",
	})
	f.in.Network, f.in.Full = true, false
	check(map[string]string{
		"https_proxy":       "proxy.invalid:3128",
		"JAVA_TOOL_OPTIONS": `-Duser.home="JAIL" -Djava.io.tmpdir="~/.hermes/sandbox/tmp"`,
	})
}
