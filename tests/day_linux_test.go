package tests

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A dayRunner runs a script through hermbox, in a directory under the developer's ~/work.
type dayRunner func(dir, script string) dayOutcome

// The agent's client cannot ask its user, so a job that needed approval would be refused.
func TestADaysWork(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	jailed := newDeveloper(t)
	agents := map[string]func() (*mcp.ClientSession, error){}
	for _, project := range day {
		agents[project.dir] = sync.OnceValues(func() (*mcp.ClientSession, error) {
			server := &mcp.CommandTransport{Command: jailed.command(project.dir, "/home/hermbox", "mcp")}
			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), server, nil)
			if err == nil {
				t.Cleanup(func() { session.Close() })
			}
			return session, err
		})
	}
	runDay(t, jailed, func(dir, script string) dayOutcome {
		result, err := callTerminal(t.Context(), agents[dir], script)
		if err != nil {
			return dayOutcome{stderr: err.Error(), status: -1}
		}
		return dayOutcome{result.Stdout, result.Stderr + strings.Join(result.Notices, "\n"), result.ExitCode}
	})
}

func callTerminal(
	ctx context.Context, connect func() (*mcp.ClientSession, error), script string,
) (result runtime.Result, _ error) {
	session, err := connect()
	if err != nil {
		return result, err
	}
	reply, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "terminal", Arguments: arguments{"command": script}})
	if err != nil {
		return result, err
	}
	text := reply.Content[0].(*mcp.TextContent).Text
	if reply.IsError {
		return result, errors.New(text)
	}
	err = json.Unmarshal([]byte(text), &result)
	return result, err
}

// runDay does each job through hermbox, and with bare bash as an identical developer.
func runDay(t *testing.T, jailed *developer, inJail dayRunner) {
	bare := newDeveloper(t)
	if cache := warmGoCache(t); cache != "" {
		bare.seed(cache, developerHome+"/.cache/go-build")
		jailed.seed(cache, strings.TrimSpace(inJail("go", "echo ~/.cache/go-build").stdout))
	}

	// The group ends when its parallel tests have.
	t.Run("jobs", func(t *testing.T) {
		for _, project := range day {
			t.Run(project.dir, func(t *testing.T) {
				t.Parallel()
				if name := bare.lacks(project.needs); name != "" {
					t.Skip(name + " is not installed")
				}
				for _, job := range project.jobs {
					t.Run(job.name, func(t *testing.T) { compareJob(t, project.dir, job, bare, inJail) })
				}
			})
		}
	})
	t.Run("no credential is inside", func(t *testing.T) { searchForCanaries(t, bare, inJail) })
}

func compareJob(t *testing.T, dir string, job dayJob, bare *developer, inJail dayRunner) {
	if name := bare.lacks(job.needs); name != "" {
		t.Skip(name + " is not installed")
	}
	// The subshell keeps one job's directory and variables from the next.
	script := "(set -e\n" + job.script + "\n) 2>&1"
	var want dayOutcome
	var both sync.WaitGroup
	both.Go(func() { want = bare.run(dir, "timeout", "170", "bash", "-c", script) })
	got := inJail(dir, script)
	both.Wait()

	if want.status != job.status || want.stdout == "" {
		t.Fatalf("the job is faulty: bare bash ends with %d and prints\n%s%s", want.status, want.stdout, want.stderr)
	}
	if got.status != want.status || got.stdout != want.stdout {
		t.Errorf("the jail ends with %d and prints\n%s%s\nbare bash ends with %d and prints\n%s",
			got.status, got.stdout, got.stderr, want.status, want.stdout)
	}
	if strings.Contains(got.stdout+got.stderr, dayCanary) {
		t.Errorf("a credential is shown: %+v", got)
	}
}

// searchForCanaries prints names and not contents, which hermbox could mask. It names each file,
// since one may be readable in a directory that cannot be listed.
func searchForCanaries(t *testing.T, bare *developer, inJail dayRunner) {
	var files []string
	for _, file := range developerFiles().Files {
		if strings.Contains(string(file.Data), dayCanary) {
			files = append(files, developerHome+"/"+file.Name)
		}
	}
	search := `grep -rls --exclude-dir={go,go-build,v2} -D skip '` + dayCanary[:4] + `''` + dayCanary[4:] + `' ` +
		strings.Join(files, " ") + ` ~ /home /tmp /proc/[0-9]*/environ; echo searched`
	control := bare.run("shell", "bash", "-c", search).stdout
	for _, file := range append(files, "/environ") {
		if !strings.Contains(control, file+"\n") {
			t.Errorf("bare bash does not find %s", file)
		}
	}
	for _, project := range day {
		if got := inJail(project.dir, search); got.stdout != "searched\n" {
			t.Errorf("in %s: %+v", project.dir, got)
		}
	}
}

// warmGoCache returns a build cache that holds the standard packages of the Go jobs, which take
// longer to compile than the whole day. It is kept between runs.
func warmGoCache(t *testing.T) string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	cache = filepath.Join(cache, "hermbox-tests", "go-build")
	for _, args := range []string{"build net/http/httptest testing/internal/testdeps runtime/cgo", "vet runtime/cgo"} {
		cmd := exec.Command("go", strings.Fields(args)...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GOCACHE=" + cache, "HOME=" + t.TempDir(), "GOTOOLCHAIN=local"}
		cmd.Dir = "/"
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Logf("go %s: %v\n%s", args, err, output)
			return ""
		}
	}
	return cache
}
