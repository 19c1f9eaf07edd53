package tests

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
)

// example returns the block of the manual that holds some text.
func example(t *testing.T, page, holding string) string {
	for _, block := range regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile("../"+page))), -1) {
		if strings.Contains(block[1], holding) {
			return block[1]
		}
	}
	t.Fatalf("%s has no example with %q", page, holding)
	return ""
}

// walkThrough joins the shell blocks of a page, and replaces the parts that a test cannot run as they are.
func walkThrough(t *testing.T, page string, oldNew ...string) (script string) {
	text := string(must(os.ReadFile("../" + page)))
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		script += block[1]
	}
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(script, oldNew[i]) {
			t.Fatalf("%s has no step with %q", page, oldNew[i])
		}
	}
	return strings.NewReplacer(oldNew...).Replace(script)
}

// follow runs a script in the project. Every line must succeed, and the output must hold each of wants.
func follow(t *testing.T, u *testenv.User, script string, wants ...string) {
	t.Helper()
	program(t, "../cmd/hermbox")
	cmd := exec.Command("bash", "-ec", `PATH=$0:$PATH; trap "hermbox sessions purge" EXIT`+"\n"+script, binDir)
	cmd.Env, cmd.Dir = u.Environ, u.Project
	got, err := cmd.CombinedOutput()
	for _, want := range wants {
		if err != nil || !strings.Contains(string(got), want) {
			t.Errorf("%v, want %q from\n%s\n%s", err, want, script, got)
			return
		}
	}
}

func TestManualOnThisMachine(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	for _, test := range []struct{ page, holding, want string }{
		{"README.md", "hermbox undo", "added  src/Makefile"},
		{"docs/approval.md", "hermbox check", "ask"},
		{"docs/commands.md", "--session build", `"stdout":"built with clang\n"`},
		{"docs/commands.md", "--background", "tested"},
		{"docs/configuration.md", "config explain", "ran on jail"},
		{"docs/jail.md", "make test", "tested"},
	} {
		t.Run(test.page+" "+test.holding, func(t *testing.T) {
			t.Parallel()
			u := testenv.NewUser(t).WithDefaultBackend()
			u.Write(u.Home+"/.gitconfig", "[user]\nname = Tester\nemail = tester@example.invalid\n")
			u.Write(u.Project+"/Makefile", "test:\n\t@echo tested\n")
			u.Write(u.Project+"/src/Makefile", "all:\n\t@echo built with $(CC)\n")
			follow(t, u, "git init -q; git add .\n"+example(t, test.page, test.holding), test.want)
		})
	}
}

func TestManualAllowsABlockedHost(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "a package")
	}))
	t.Cleanup(server.Close)
	host := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "localhost", 1)
	ours := strings.NewReplacer("https://packages.example", "-s http://"+host, "packages.example", host)
	fetch, allow, _ := strings.Cut(ours.Replace(example(t, "README.md", "network allow")), "\n")
	script := "if " + fetch + "\nthen exit 1; fi\n" + allow + fetch
	follow(t, testenv.NewUser(t).WithDefaultBackend(), script, "a package")
}

func TestManualForDevelopers(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t).WithDefaultBackend()
	u.Write(u.Project+"/Makefile", "test:\n\t@cat .env || echo tested without secrets\n")
	u.Write(u.Project+"/.env", "NAME=value\n")
	u.Write(u.Home+"/bin/claude", "#!/bin/sh\necho the agent has ${#ANTHROPIC_API_KEY} characters\n")
	script := walkThrough(t, "docs/for-developers.md", "=...", "=a-key-for-the-manual")
	follow(t, u, "git init -q; chmod +x ~/bin/claude; PATH=~/bin:$PATH\n"+script+"test ! -e notes.txt",
		"ran on jail", "tested without secrets", "the agent has 20 characters", "+oops")
}

func TestManualForAdministrators(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	const page = "docs/for-administrators.md"
	u := testenv.NewUser(t).WithDefaultBackend()
	u.Write(u.Project+"/policy.yaml", example(t, page, "backend: jail"))
	ours := []string{"sudo ", "", "/etc/hermes", u.Managed, "-- id", "-- id || echo status $?"}
	if os.Getuid() != 0 { // the one warning is then that the policy is not root's
		ours = append(ours, "doctor --strict", "doctor | awk '/^(warn|fail)/ && !/writ/ {print; bad=1} END {exit bad}'")
	}
	follow(t, u, walkThrough(t, page, ours...), u.Managed+"/config.yaml:2", "approvals.deny", "status 126")
}

func TestManualForReviewers(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	plugin := string(must(os.ReadFile("testdata/format1/acmebox.wasm")))
	u.Write(u.Project+"/acmebox.wasm", plugin)
	u.Write(u.Project+"/new.wasm", plugin)
	script := walkThrough(t, "docs/for-reviewers.md", "--keep-guards", "--keep-guards --yes")
	follow(t, u, script, "HTTP to", "It is sent", "Tokens in replies", "Findings", "enabled")
}

// TestPluginFromNothingToPublished runs more checks, and has a registry to push to.
func TestManualForVendors(t *testing.T) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	listener.Close()
	ours := []string{
		"8377 &", port + ` >log 2>&1 & trap "hermbox sessions purge; kill $!" EXIT`, "8377", port,
		"enable mybox", "enable mybox --yes", "hermbox plugins push", "ls mybox.wasm.minisig #",
		"plugins test", "plugins test --run 'doctor|kept apart'",
	}
	follow(t, newAuthor(t).User, walkThrough(t, "docs/writing-a-plugin.md", ours...), "Linux")
}

func TestManualsPoliciesApply(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Configure(example(t, "docs/approval.md", "command_allowlist") + example(t, "docs/jail.md", "jail_read"))
	follow(t, u, "hermbox exec -- 'rm -rf build'; hermbox exec -- 'git push' || echo status $?", "status 126")
	follow(t, u, "hermbox exec --backend jail -- 'echo by $GIT_AUTHOR_NAME'", "by Agent")

	u.Write(u.Managed+"/config.yaml", example(t, "docs/for-administrators.md", "backend: jail"))
	follow(t, u, "hermbox exec --json -- true", `"backend":"jail"`)
	follow(t, u, "hermbox exec --approve -- 'rm -rf build' || echo status $?", "status 126")
}

func TestManualOnDocker(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.Write(u.Project+"/data.csv", "a,b\n")
	first := strings.NewReplacer("debian:stable-slim", testhost.Image, "/etc/os-release", "/etc/passwd").Replace(example(t, "docs/docker.md", "config set"))
	follow(t, u.User, first+"hermbox exec -- 'mkdir dist; echo a chart | tee chart.png >dist/copy'\n"+
		example(t, "docs/files.md", "files put")+"hermbox exec -- cat data.csv | cat dist/copy -", "a chart\na,b\n")
}

func TestManualOverSSH(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t)
	u.useAlias("")
	follow(t, u.User, example(t, "docs/ssh.md", "config set"), "Linux")
}
