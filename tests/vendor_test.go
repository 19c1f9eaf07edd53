//go:build linux

package tests

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A cloud is a user of one cloud backend. Its runtime opens at the first command.
type cloud struct {
	*testenv.User
	*fakevendors.Server // nil for the live service
	backend             string
	credential          string
	// These end the requests that make a sandbox, start a command, and write a file.
	creates, executes, uploads string
	keys                       []string
	rt                         func() *runtime.Runtime
}

func newCloud(t testing.TB, backend, credential string, server *fakevendors.Server) *cloud {
	c := &cloud{User: testenv.NewUser(t), Server: server, backend: backend, credential: credential}
	c.rt = sync.OnceValue(c.open)
	if server != nil {
		c.export("HTTPS_PROXY=" + server.URL) // so that not even a faulty plugin reaches the live service
	}
	return c
}

var spritesPlugin = sync.OnceValues(func() (*plugins.File, error) {
	module, err := plugins.Build(context.Background(), "../plugins-wasm/sprites", os.Environ())
	if err != nil {
		return nil, err
	}
	return plugins.Parse("sprites.wasm", module, nil)
})

// open has the plugin compiled before a command's timeout starts.
func (c *cloud) open() *runtime.Runtime {
	rt := c.Open()
	if c.backend == "sprites" {
		c.install(rt, must(spritesPlugin()))
	}
	if must(rt.Health(c.T.Context(), c.backend)); c.Server != nil {
		c.Requests()
	}
	return rt
}

func (c *cloud) install(rt *runtime.Runtime, file *plugins.File) {
	yes := plugins.Consent{Ask: func(context.Context, *plugins.Report) (bool, error) { return true, nil }}
	_, _, err := must(rt.Plugins()).Install(c.T.Context(), file, plugins.InstallOptions{Consent: yes})
	if err == nil {
		err = must(rt.Plugins()).Enable(c.T.Context(), file.Manifest().Name, yes)
	}
	if err != nil {
		c.T.Fatal(err)
	}
}

// set adds keys under terminal, or replaces them.
func (c *cloud) set(keys ...string) *cloud {
	for _, key := range keys {
		name, _, _ := strings.Cut(key, " ")
		c.keys = append(slices.DeleteFunc(c.keys, func(old string) bool { return strings.HasPrefix(old, name) }), key)
	}
	c.Configure("terminal:\n  " + strings.Join(c.keys, "\n  ") + "\n")
	return c
}

// export sets variables for the launch.
func (c *cloud) export(variables ...string) *cloud {
	c.Environ = append(c.Environ, variables...)
	return c
}

func (c *cloud) try(text string) runtime.Result {
	result, _ := c.rt().Session("").Exec(c.T.Context(), command(c.backend, text)) // the result holds the error
	return result
}

// prints returns the notices of a command that must succeed.
func (c *cloud) prints(text, want string) (notices string) {
	c.T.Helper()
	result := c.try(text)
	if result.ExitCode != 0 || result.Stdout != want {
		c.T.Fatalf("%s: want %q, got %+v, %v", text, want, result, result.Error)
	}
	return strings.Join(result.Notices, "\n")
}

func (c *cloud) notices(text, stdout, words string) {
	c.T.Helper()
	if notices := c.prints(text, stdout); !strings.Contains(notices, words) {
		c.T.Errorf("want a notice with %q, got %q", words, notices)
	}
}

func (c *cloud) fails(text string, kind abi.Kind, words string) {
	c.T.Helper()
	result := c.try(text)
	if all := fmt.Sprintf("%#v", result.Error); !failedWith(result, kind) || !strings.Contains(all, words) || strings.Contains(all, fakevendors.Token) {
		c.T.Fatalf("want %s with %q, got %+v, %s", kind, words, result, all)
	}
}

// close ends the only session, and with it the sandbox.
func (c *cloud) close() {
	c.T.Helper()
	if err := c.rt().Session("").Close(c.T.Context()); err != nil {
		c.T.Fatal(err)
	}
}

// count returns how many of the requests since the last look end in suffix.
func (c *cloud) count(suffix string) int {
	return len(slices.DeleteFunc(c.Requests(), func(request string) bool { return !strings.HasSuffix(request, suffix) }))
}

func (c *cloud) health() abi.Check { return must(c.rt().Health(c.T.Context(), c.backend))[0] }

var fakeClouds = map[string]func(testing.TB) *cloud{
	"daytona": func(t testing.TB) *cloud { c, _ := onDaytona(t); return c },
	"e2b":     func(t testing.TB) *cloud { c, _ := onE2B(t); return c },
	"vercel":  func(t testing.TB) *cloud { c, _ := onVercel(t); return c },
	"sprites": func(t testing.TB) *cloud { c, _ := onSprites(t); return c },
}

func onClouds(t *testing.T, test func(t *testing.T, c *cloud)) {
	t.Parallel()
	for name, newFake := range fakeClouds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFake(t))
		})
	}
}

func TestCloudConforms(t *testing.T) {
	shares := map[string]int{"daytona": 0, "e2b": 1, "vercel_sandbox": 2, "sprites": 0}
	onClouds(t, func(t *testing.T, c *cloud) { conformInPart(t, c.rt(), c.backend, shares[c.backend]) })
}

func (c *cloud) checkFiles() {
	content := make([]byte, 600<<10)
	rand.Read(content)
	copy(content[1000:], fakevendors.Token) // which is masked in output, and must not be in a file
	session, options := c.rt().Session(""), runtime.FileOptions{Backend: c.backend}
	var back bytes.Buffer
	_, err := session.WriteFile(c.T.Context(), "~/random bytes", bytes.NewReader(content), options)
	if err == nil {
		_, err = session.ReadFile(c.T.Context(), "~/random bytes", &back, options)
	}
	if err != nil || !bytes.Equal(back.Bytes(), content) {
		c.T.Errorf("%d bytes came back as %d others: %v", len(content), back.Len(), err)
	}
}

func TestCloudFilesMoveByteForByte(t *testing.T) {
	onClouds(t, func(_ *testing.T, c *cloud) { c.checkFiles() })
}

func TestCloudOutputIsMaskedUnlessRaw(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		leak := command(c.backend, "echo "+fakevendors.Token[:5]+`""`+fakevendors.Token[5:])
		c.prints(leak.Text, "[REDACTED]\n")
		leak.Raw = true
		if got := must(c.rt().Session("").Exec(t.Context(), leak)); got.Stdout != fakevendors.Token+"\n" {
			t.Errorf("%+v", got)
		}
	})
}

func (c *cloud) checkPersistence() {
	c.prints(`[[ $PWD == "$HOME" ]] && echo kept >file`, "")
	c.close()
	c.prints("cat file", "kept\n")
}

func TestCloudPersistentSandboxKeepsItsFiles(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.checkPersistence()
		_ = filepath.WalkDir(c.Root, func(path string, _ fs.DirEntry, _ error) error {
			if text, _ := os.ReadFile(path); bytes.Contains(text, []byte(fakevendors.Token)) {
				t.Errorf("%s holds the credential", path)
			}
			return nil
		})
		if err := c.rt().RemoveSandbox(t.Context(), c.Names()[0], false); err != nil || len(c.Names()) > 0 {
			t.Errorf("a purge left %q: %v", c.Names(), err)
		}
	})
}

func TestCloudThrowawaySandboxIsDeleted(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.set("container_persistent: false").prints("touch file", "")
		if c.close(); len(c.Names()) > 0 {
			t.Errorf("%q is left", c.Names())
		}
		c.prints("ls", "")
	})
}

func TestCloudVanishedSandboxIsCreatedAgain(t *testing.T) {
	onClouds(t, func(_ *testing.T, c *cloud) {
		c.prints("true", "")
		c.Vanish()
		c.notices("echo once", "once\n", "vanished")
		c.Vanish()
		c.close()
	})
}

func TestCloudSaysThatAStoppedSandboxWasDeleted(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.prints("touch file", "")
		c.close()
		if notices := c.prints("ls", "file\n"); strings.Contains(notices, "without its files") {
			t.Error(notices)
		}
		c.close()
		c.Vanish()
		c.notices("ls", "", "without its files")
	})
}

func TestCloudPurgeAtAWrongAddressFails(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.prints("true", "")
		name, lost := c.Names()[0], fakevendors.Fault{Status: 404}
		c.rt().Close() // so that no runner asks meanwhile
		c.rt = sync.OnceValue(c.open)
		rt := c.rt()
		c.Fail("", lost, lost)
		if err := rt.RemoveSandbox(t.Context(), name, false); err == nil {
			t.Error("a sandbox that exists was reported as removed")
		}
		c.Fail("")
		c.Vanish()
		if err := rt.RemoveSandbox(t.Context(), name, false); err != nil {
			t.Error(err)
		}
	})
}

func TestCloudMissingCredentialContactsNobody(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.export(c.credential+"=").fails("true", abi.NotConfigured, c.credential+" is not set")
		if check, requests := c.health(), c.Requests(); check.OK || !strings.Contains(check.Detail, c.credential) || len(requests) > 0 {
			t.Errorf("doctor said %+v, after the requests %q", check, requests)
		}
		if left := must(c.rt().Sandboxes()); len(left) > 0 {
			t.Errorf("%+v is recorded, and cannot be purged", left)
		}
	})
}

func TestCloudLostCredentialKeepsTheRecord(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.prints("touch file", "")
		c.close()
		c.Write(c.Profile+"/.env", c.credential+"=")
		if c.fails("true", abi.NotConfigured, c.credential); len(must(c.rt().Sandboxes())) != 1 {
			t.Error("a sandbox that exists was forgotten")
		}
		c.Write(c.Profile+"/.env", "")
		c.prints("ls", "file\n")
	})
}

func TestCloudWrongCredentialIsNamedAndNotShown(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		c.export(c.credential+"="+fakevendors.Token+"-old").fails("true", abi.Denied, c.credential)
		if c.Requests(); c.health().OK || len(c.Requests()) != 1 {
			t.Error("doctor passed, or asked more than once")
		}
	})
}

func TestCloudDoctorCreatesNothing(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		if check := c.health(); !check.OK || len(c.Names()) > 0 {
			t.Errorf("doctor said %+v, and made %q", check, c.Names())
		}
	})
}

func busy(retryAfter string) fakevendors.Fault {
	return fakevendors.Fault{Status: 429, Header: http.Header{"Retry-After": {retryAfter}}}
}

func TestCloudFailuresOfCreate(t *testing.T) {
	onClouds(t, func(t *testing.T, c *cloud) {
		thrice := func(fault fakevendors.Fault) []fakevendors.Fault { return []fakevendors.Fault{fault, fault, fault} }
		for _, test := range []struct {
			faults []fakevendors.Fault
			kind   abi.Kind
			words  string
		}{
			{[]fakevendors.Fault{{Status: 403}}, abi.Denied, "403"},
			{[]fakevendors.Fault{{Status: 404}}, abi.NotConfigured, "url"},
			{[]fakevendors.Fault{{Status: 400}}, abi.Invalid, "400"},
			{[]fakevendors.Fault{busy("3600")}, abi.RateLimited, "try again in 1h"},
			{thrice(busy("0")), abi.RateLimited, "429"},
			{thrice(fakevendors.Fault{Status: 503}), abi.Unreachable, "503"},
			{thrice(fakevendors.Fault{}), abi.Unreachable, "EOF"},
		} {
			c.Fail(c.creates, test.faults...)
			c.fails("true", test.kind, test.words)
			if got := c.count(c.creates); got != len(test.faults) {
				t.Errorf("%+v: %d attempts", test.faults, got)
			}
		}
		// The repeat finds the name taken, or looks before it asks again.
		c.Fail(c.creates, fakevendors.Fault{Status: 502, Late: true})
		if c.prints("true", ""); len(c.Names()) != 1 || !slices.Contains([]int{1, 2}, c.count(c.creates)) {
			t.Errorf("a lost answer made %q", c.Names())
		}
	})
}

// countRuns prints how often it has run.
const countRuns = "echo >>~/runs; wc -l <~/runs"

func TestCloudRefusedCommandIsRepeated(t *testing.T) {
	onClouds(t, func(_ *testing.T, c *cloud) {
		c.Fail(c.executes, busy("1"), busy("0"))
		c.prints(countRuns, "1\n")
		c.rt().Close()
		c.rt = sync.OnceValue(c.open) // with no runner
		c.Fail(c.executes, busy("0"), busy("0"))
		c.prints(countRuns, "2\n")
		c.rt().Close()
		c.rt = sync.OnceValue(c.open)
		c.Fail(c.executes, fakevendors.Fault{Status: 410})
		c.notices(countRuns, "3\n", "vanished")
	})
}

// checkRequests is for a backend that takes a request for each command.
func (c *cloud) checkRequests() {
	c.prints("true", "")
	c.Requests()
	if c.prints("echo hi", "hi\n"); len(c.Requests()) != 1 {
		c.T.Error("a warm command took more than one request")
	}
	for _, fault := range []fakevendors.Fault{{Status: 502, Late: true}, {Late: true}, {Cut: 20}} {
		c.Fail(c.executes, fault)
		c.fails("echo >>~/runs", abi.Unreachable, "")
	}
	c.prints(`until (($(wc -l <~/runs) >= 3)); do sleep 0.1; done; sleep 0.3; wc -l <~/runs`, "3\n")
}

func BenchmarkCloud(b *testing.B) {
	content := make([]byte, 50<<20)
	rand.Read(content)
	for name, newFake := range fakeClouds {
		measure := func(what string, size int64, work func(*cloud) error) {
			b.Run(name+"/"+what, func(b *testing.B) {
				c := newFake(b)
				c.prints("head -c 50M /dev/urandom >large", "")
				c.prints("true", "")
				c.Requests()
				b.SetBytes(size)
				for b.Loop() {
					if err := work(c); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(len(c.Requests()))/float64(b.N), "requests/op")
			})
		}
		measure("command", 0, func(c *cloud) error {
			_, err := c.rt().Session("").Exec(b.Context(), runtime.Command{Backend: c.backend, Text: "/bin/true", Timeout: time.Minute})
			return err
		})
		measure("download", 50<<20, func(c *cloud) error {
			_, err := c.rt().Session("").ReadFile(b.Context(), "large", io.Discard, runtime.FileOptions{Backend: c.backend})
			return err
		})
		measure("upload", 50<<20, func(c *cloud) error {
			_, err := c.rt().Session("").WriteFile(b.Context(), "copy", bytes.NewReader(content), runtime.FileOptions{Backend: c.backend})
			return err
		})
	}
}
