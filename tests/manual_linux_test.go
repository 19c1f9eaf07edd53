package tests

import (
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

// follow runs a script in the project. Every line must succeed, and the output must hold want.
func follow(t *testing.T, u *testenv.User, script, want string) {
	t.Helper()
	program(t, "../cmd/hermbox")
	cmd := exec.Command("bash", "-ec", `PATH=$0:$PATH; trap "hermbox sessions purge" EXIT`+"\n"+script, binDir)
	cmd.Env, cmd.Dir = u.Environ, u.Project
	if got, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(got), want) {
		t.Errorf("%v, want %q from\n%s\n%s", err, want, script, got)
	}
}

func TestManualOnThisMachine(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	for _, test := range []struct{ page, holding, want string }{
		{"README.md", "hermbox doctor", "ran on jail"},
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

func TestManualsPoliciesApply(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t)
	u.Configure(example(t, "docs/approval.md", "command_allowlist") + example(t, "docs/jail.md", "jail_read"))
	follow(t, u, "hermbox exec -- 'rm -rf build'; hermbox exec -- 'git push' || echo status $?", "status 126")
	follow(t, u, "hermbox exec --backend jail -- 'echo by $GIT_AUTHOR_NAME'", "by Agent")

	u.Write(u.Managed+"/config.yaml", example(t, "docs/configuration.md", "/etc/hermes/config.yaml"))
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
