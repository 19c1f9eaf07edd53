//go:build linux

package tests

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/runtime"
)

func onE2B(t testing.TB) (*cloud, *fakevendors.E2B) {
	fake := fakevendors.NewE2B(t)
	c := newCloud(t, "e2b", "E2B_API_KEY", fake.Server)
	c.creates, c.executes, c.uploads = "POST /v2/sandboxes", "/Start", "POST /envd/files"
	c.export("E2B_API_KEY=" + fakevendors.Token)
	return c.set("e2b_api_url: "+fake.URL, "e2b_sandbox_url: "+fake.URL+"/envd"), fake
}

func TestE2BTakesOneRequestAndNeverRepeatsACommand(t *testing.T) {
	t.Parallel()
	c, _ := onE2B(t)
	c.prints("true", "")
	c.Requests()
	if c.prints("echo hi", "hi\n"); slices.ContainsFunc(c.Requests(), func(r string) bool { return !strings.HasSuffix(r, c.executes) }) {
		t.Error("a warm command asked the API")
	}
	for _, fault := range []fakevendors.Fault{{Status: 502, Late: true}, {Late: true}, {Cut: 20}} {
		c.Fail(c.executes, fault)
		c.fails("echo >>~/runs", abi.Unreachable, "")
	}
	c.prints(`until (($(wc -l <~/runs) >= 3)); do sleep 0.1; done; wc -l <~/runs`, "3\n")
}

func TestE2BSandboxIsPrivateAndPausesByItself(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	c.notices("true", "", "2 processors and 512 MB")
	name := c.Names()[0]
	got := fake.Sandbox(name)
	if public := got.Network.AllowPublicTraffic; got.Timeout != 660 || !got.AutoPause || public == nil || *public {
		t.Errorf("%+v", got)
	}
	if c.close(); !fake.Sandbox(name).Paused {
		t.Error("it was left running")
	}
	c.set("lifetime_seconds: 86400", "container_cpu: 0", "container_memory: 0")
	notices := c.prints("true", "")
	if got := fake.Sandbox(name); got.Paused || got.Timeout != 3600 || !strings.Contains(notices, "30 idle minutes") || strings.Contains(notices, "processors") {
		t.Errorf("%+v, with the notices %q", got, notices)
	}
	fake.Expire()
	c.close() // which finds it paused
}

func TestE2BCommandStreamsAndOutlastsThePlansTimeLimit(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	home := strings.TrimSpace(c.set("container_persistent: false").try("touch file; pwd").Stdout)
	output, printed := io.Pipe()
	defer output.Close()
	waits := command(c.backend, "echo first; until [[ -e go ]]; do sleep 0.05; done; ls")
	waits.Stdout = printed
	go func() {
		_, err := c.rt().Session("").Exec(t.Context(), waits)
		printed.CloseWithError(err)
	}()
	lines := bufio.NewReader(output)
	if line, err := lines.ReadString('\n'); line != "first\n" {
		t.Fatalf("got %q, %v", line, err)
	}

	fake.Expire()
	await(t, "the sandbox is resumed", func() bool { return !fake.Sandbox(c.Names()[0]).Paused })
	c.Write(home+"/go", "")
	if rest, err := io.ReadAll(lines); string(rest) != "file\ngo\n" || err != nil {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestE2BChangedTemplateKeepsTheFiles(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	c.set("e2b_template: nothing").fails("true", abi.NotConfigured, "terminal.e2b_template")
	c.set("e2b_template: base").prints("touch file", "")
	c.set("e2b_template: large").notices("ls", "file\n", "large applies after `hermbox sessions purge`")
	must(hermbox(c.User, "sessions", "purge").Output())
	if c.prints("ls", ""); fake.Sandbox(c.Names()[0]).TemplateID != "large" {
		t.Errorf("%+v", fake.Sandbox(c.Names()[0]))
	}
}

func TestE2BAnotherInstallationNeedsBothAddresses(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	c.keys = nil
	c.set("e2b_api_url: "+fake.URL).fails("true", abi.NotConfigured, "set terminal.e2b_sandbox_url too")
	c.keys = nil
	c.set("e2b_domain: e2b.corp.example").fails("true", abi.NotConfigured, "https://api.e2b.corp.example")
	if check, requests := c.health(), c.Requests(); check.OK || len(requests) > 0 {
		t.Errorf("doctor said %+v, after the requests %q", check, requests)
	}
}

func TestE2BLostTokenIsAskedForAgain(t *testing.T) {
	t.Parallel()
	c, _ := onE2B(t)
	c.prints("touch file", "")
	for _, lose := range []func(){
		func() { c.Write(c.Profile+"/.env", "E2B_API_KEY="+fakevendors.E2BOtherKey) },
		func() { c.Write(c.keptFile(), "") },
	} {
		lose()
		if notices := c.prints("ls", "file\n"); notices != "" || c.count("/connect") != 1 {
			t.Errorf("it did not connect once, or said %q", notices)
		}
	}
}

func (c *cloud) keptFile() string {
	return filepath.Join(c.Profile, "hermbox", "sandboxes", c.Names()[0], "kept.json")
}

// A command that is root in the sandbox could find a token. Here the test puts them in a file.
func TestE2BTokensAreNeitherShownNorStored(t *testing.T) {
	t.Parallel()
	c, fake := onE2B(t)
	home := strings.TrimSpace(c.try("pwd").Stdout)
	tokens := fake.Tokens()
	c.Write(home+"/tokens", strings.Join(tokens, " ")+"\n")
	const masked = "[REDACTED] [REDACTED]\n"

	c.rt().Close()
	c.rt = sync.OnceValue(c.open) // which has only what is stored
	session := c.rt().Session("")
	c.notices("cat tokens; export FOUND=$(<tokens)", masked, runtime.MaskedNotice)
	c.fails("echo "+tokens[0], abi.Denied, "holds a secret")
	if result := c.try(`mkdir "$(<tokens)" && cd "$(<tokens)"`); strings.Contains(fmt.Sprintf("%+v", result), tokens[0]) {
		t.Errorf("%+v", result)
	}
	job := command(c.backend, "cat ~/tokens")
	job.Background = true
	id := must(session.Exec(t.Context(), job)).Job
	if log := must(hermbox(c.User, "jobs", "logs", "--follow", id).Output()); string(log) != masked {
		t.Errorf("the job's log is %q", log)
	}

	_ = filepath.WalkDir(c.Root, func(path string, _ fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		if bytes.Contains(text, []byte(tokens[0])) || bytes.Contains(text, []byte(tokens[1])) {
			t.Errorf("%s holds a token", path)
		}
		return nil
	})
	raw := command(c.backend, "cat ~/tokens")
	raw.Raw = true
	if got := must(session.Exec(t.Context(), raw)).Stdout; !strings.Contains(got, tokens[0]) {
		t.Errorf("the control printed %q", got)
	}
	// A service could otherwise have any text hidden from a person, on any backend.
	if got := must(session.Exec(t.Context(), command("local", "echo "+tokens[0]))).Stdout; got != tokens[0]+"\n" {
		t.Errorf("another sandbox printed %q", got)
	}
}

func TestE2BKeptTokensAreOutOfReachAndGoWithTheSandbox(t *testing.T) {
	t.Parallel()
	c, _ := onE2B(t)
	c.set("container_persistent: false").prints("true", "")
	path, session := c.keptFile(), c.rt().Session("")
	for backend, reads := range map[string]bool{"local": true, "jail": false} {
		if got := must(session.Exec(t.Context(), command(backend, "cat "+path))); strings.Contains(got.Stdout, "encrypted") != reads {
			t.Errorf("on %s: %+v", backend, got)
		}
		var content bytes.Buffer
		if _, err := session.ReadFile(t.Context(), path, &content, runtime.FileOptions{Backend: backend}); err == nil || content.Len() > 0 {
			t.Errorf("the file tool of %s read %q", backend, &content)
		}
	}
	c.close()
	if _, err := os.Stat(path); err == nil {
		t.Error("they outlasted the sandbox")
	}
}
