package guest_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/abi/guest/guesttest"
)

// echo answers with the request's body, and the status that its path names.
func echo(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestStatusBecomesAKind(t *testing.T) {
	host, url := guesttest.New(t), echo(t)
	for status, want := range map[int]abi.Kind{
		302: abi.NotConfigured, 400: abi.Invalid, 401: abi.Denied, 403: abi.Denied, 404: abi.SandboxGone, 408: abi.Unreachable,
		409: abi.Invalid, 410: abi.SandboxGone, 429: abi.RateLimited, 500: abi.Unreachable, 503: abi.Unreachable,
	} {
		err := fmt.Errorf("asking: %w", host.JSON("POST", fmt.Sprint(url, "/", status), "why", nil))
		got := abi.AsError(err)
		if got.Kind != want || got.Message != fmt.Sprintf(`asking: the service answered %d: "why"`, status) || guest.Status(err) != status {
			t.Errorf("%d gave %+v", status, got)
		}
		if ignored := guest.IgnoreGone(err) == nil; ignored != (want == abi.SandboxGone) {
			t.Errorf("%d: ignored is %t", status, ignored)
		}
	}
}

func TestJSONOfAnySize(t *testing.T) {
	host, url := guesttest.New(t), echo(t)+"/201"
	for _, size := range []int{0, abi.MaxData - 2, abi.MaxData - 1, 5 * abi.MaxData} {
		var got string
		if err := host.JSON("POST", url, strings.Repeat("x", size), &got); err != nil || len(got) != size {
			t.Errorf("%d bytes came back as %d, with %v", size, len(got), err)
		}
	}
	if err := host.JSON("POST", url, "text", new(int)); err == nil || abi.AsError(err).Kind != abi.Unreachable {
		t.Errorf("an answer of the wrong type gave %v", err)
	}
}

func TestSpliceThroughARequest(t *testing.T) {
	host, want := guesttest.New(t), bytes.Repeat([]byte("\x00\xff"), abi.MaxData)
	exchange, err := host.Start("PUT", echo(t)+"/200", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	up, upErr := host.Splice(exchange.Body.Handle(), host.Reader(bytes.NewReader(want)))
	ready, waitErr := host.Wait(0, exchange.Handle)
	response, err := exchange.Response()
	if err := errors.Join(upErr, waitErr, err); err != nil || ready != exchange.Handle {
		t.Fatal(ready, err)
	}
	var got bytes.Buffer
	down, err := host.Splice(host.Writer(&got), response.Body.Handle())
	if err := errors.Join(err, host.Finish(up, down)); err != nil || !bytes.Equal(got.Bytes(), want) {
		t.Errorf("%d bytes came back as %d, with %v", len(want), got.Len(), err)
	}
}

func TestSettingsHaveTheirTypes(t *testing.T) {
	// These are the types that JSON leaves.
	sandbox := abi.Sandbox{Settings: map[string]any{"count": 3.0, "list": []any{"a"}}}
	if guest.Setting[int](sandbox, "count") != 3 || !slices.Equal(guest.Setting[[]string](sandbox, "list"), []string{"a"}) ||
		guest.Setting[string](sandbox, "count") != "" || guest.Setting[bool](sandbox, "absent") {
		t.Error("a setting has the wrong value")
	}
}

// A plugin's project carries a copy of these packages, and net/http would triple its size.
func TestSDKStandsAlone(t *testing.T) {
	dependencies := func(format string, packages ...string) []string {
		output, err := exec.Command("go", append([]string{"list", "-deps", "-f", format}, packages...)...).Output()
		if err != nil {
			t.Fatal(err)
		}
		return strings.Fields(string(output))
	}
	own := dependencies("{{if not .Standard}}{{.ImportPath}}{{end}}", "./...")
	for _, path := range own {
		if !strings.HasPrefix(path, own[0]) || !strings.HasSuffix(own[0], "/abi") {
			t.Errorf("the SDK imports %s", path)
		}
	}
	if slices.Contains(dependencies("{{.ImportPath}}", "."), "net") {
		t.Error("package guest imports net")
	}
}
