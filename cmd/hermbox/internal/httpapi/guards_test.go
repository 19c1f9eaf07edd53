package httpapi

import (
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func TestWhoMayCall(t *testing.T) {
	t.Parallel()
	f := start(t)
	token := f.server.Token()
	for _, test := range []struct {
		header, value string
		status        int
	}{
		{"Authorization", "bearer " + token, 200},
		{"Authorization", "", 401},
		{"Authorization", "Bearer ", 401},
		{"Authorization", token, 401},
		{"Authorization", "Basic " + token, 401},
		{"Authorization", "Bearer " + token[1:], 401},
		{"Authorization", "Bearer " + New(nil, nil).Token(), 401},

		{"Host", "localhost:8700", 200},
		{"Host", "[::1]", 200},
		{"Host", "rebound.invalid", 403},
		{"Host", "localhost.rebound.invalid", 403},
		{"Host", "127.0.0.1.rebound.invalid:80", 403},
		{"Host", "0.0.0.0", 403},

		{"Origin", "http://" + f.address, 200},
		{"Origin", "http://site.invalid", 403},
		{"Origin", "http://127.0.0.1:1", 403},
		{"Origin", "null", 403},
	} {
		request := f.request("POST /v1/exec", strings.NewReader(`{"command": "touch ran"}`))
		request.Header.Set(test.header, test.value)
		if test.header == "Host" {
			request.Host = test.value
		}
		a := f.send(request)
		if ran := os.Remove(f.Project+"/ran") == nil; a.status != test.status || ran != (test.status == 200) {
			t.Errorf("%s: %s gave %d %s, and the command ran: %v", test.header, test.value, a.status, a.body, ran)
		}
		if allowed := a.header.Get("Access-Control-Allow-Origin"); allowed != "" {
			t.Errorf("%s may read the answer", allowed)
		}
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	t.Parallel()
	f := start(t)
	anonymous := func(call string) answer {
		request := f.request(call, nil)
		request.Header.Del("Authorization")
		return f.send(request)
	}
	for _, route := range f.server.routes() {
		anonymous(route.pattern).want(t, 401, "token")
	}
	anonymous("GET /v1/status?token="+f.server.Token()).want(t, 401, "token")
	anonymous("GET /x/../v1/status").want(t, 401, "token")
	anonymous("GET /%761/status").want(t, 401, "token")

	anonymous("GET /openapi.json").want(t, 200, `"openapi"`)
	if page := anonymous("GET /").want(t, 200, "<title>hermbox"); strings.Contains(page.body, f.server.Token()) {
		t.Error("the page holds the token")
	}
}

func TestBodyLimits(t *testing.T) {
	t.Parallel()
	f := start(t)
	for _, declared := range []bool{true, false} {
		send := func(call, body string) answer {
			request := f.request(call, strings.NewReader(body))
			if !declared {
				request.ContentLength = -1
			}
			return f.send(request)
		}
		const command = `{"command": "touch ran"}`
		full := command + strings.Repeat(" ", maxJSONSize-len(command))
		send("POST /v1/exec", full+" ").want(t, 413, "64 MiB")
		send("PUT /v1/files?path=file&max_bytes=4", "12345").want(t, 413, "limit")
		if exists(f.Project+"/ran") || exists(f.Project+"/file") {
			t.Fatal("a request that was too large had its effect")
		}
		send("POST /v1/exec", full).want(t, 200, `"status":"ok"`)
		send("PUT /v1/files?path=file&max_bytes=4", "1234").want(t, 200, `"size":4`)
		if os.Remove(f.Project+"/ran") != nil || os.Remove(f.Project+"/file") != nil {
			t.Fatal("a request at the limit had no effect")
		}
	}

	request := f.request("GET /v1/status", nil)
	request.Header.Set("Padding", strings.Repeat("x", 80<<10))
	f.send(request).want(t, 431, "")
}

func TestBadRequestsRunNothing(t *testing.T) {
	t.Parallel()
	f := start(t)
	for body, words := range map[string]string{
		``:                                   "not the JSON",
		`null`:                               "the command is missing",
		`{"command": "touch ran"} {}`:        "something follows",
		`{"command": ["touch", "ran"]}`:      "not the JSON",
		"{\"command\": \"touch ran #\xff\"}": "not UTF-8",
		`{"command": "touch ran", "bakend": "jail"}`:                    "bakend",
		`{"command": "touch ran", "backend": " "}`:                      "the backend is empty",
		`{"command": "touch ran", "timeout": 0}`:                        "the timeout must be",
		`{"command": "touch ran", "timeout": 1e30}`:                     "the timeout must be",
		`{"command": "touch ran", "stdin": "", "stdin_base64": "AA=="}`: "cannot go with",
	} {
		f.call("POST /v1/exec", body).want(t, 400, words)
		f.call("POST /v1/exec/stream", body).want(t, 400, words)
	}
	f.call("POST /v1/exec?backend=jail", `{"command": "touch ran"}`).want(t, 400, "no parameter")
	f.call("PUT /v1/files?path=ran&backend=", "").want(t, 400, "empty or repeated")
	f.call("PUT /v1/files?path=ran&path=other", "").want(t, 400, "empty or repeated")
	f.call("DELETE /v1/sessions", "").want(t, 400, "is missing")
	f.call("POST /v1/reload", "{}").want(t, 400, "takes no body")
	f.call("GET /v1/log?limit=-1", "").want(t, 400, "whole number")
	f.call("GET /v1/exec", "").want(t, 404, "there is no call")
	if exists(f.Project + "/ran") {
		t.Error("a bad request had its effect")
	}
}

func TestSilentClientsAreDropped(t *testing.T) {
	t.Parallel()
	f := start(t, func(s *Server) { s.stallTimeout = 500 * time.Millisecond })
	headers := " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + f.server.Token() + "\r\nContent-Length: 100\r\n\r\n"
	for _, begun := range []string{"GET /v1/sta", "POST /v1/exec" + headers + "{", "PUT /v1/files?path=part" + headers + "half"} {
		conn := f.dial()
		defer conn.Close()
		must(io.WriteString(conn, begun))
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // if it fails, so does the read
		if response, err := io.ReadAll(conn); err != nil || strings.Contains(string(response), "200 OK") {
			t.Errorf("after %.20q: %v, %s", begun, err, response)
		}
	}
	if exists(f.Project + "/part") {
		t.Error("part of a file was kept")
	}
	// A command that is slower than that is not a silent client.
	f.call("POST /v1/exec", `{"command": "sleep 1.5; echo slow"}`).want(t, http.StatusOK, `"stdout":"slow\n"`)
}

func TestListensOnThisMachineOnly(t *testing.T) {
	t.Parallel()
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "host.invalid:0", "127.0.0.1", ""} {
		if listener, err := ListenLoopback(address); err == nil {
			listener.Close()
			t.Errorf("it listens on %q", address)
		}
	}
	must(ListenLoopback("127.0.0.1:0")).Close()
}

func TestSocketReplacesOnlyAnAbandonedOne(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("file", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	first := must(ListenUnix("s"))
	if mode := must(os.Stat("s")).Mode().Perm(); mode != 0o600 {
		t.Errorf("the socket's mode is %v", mode)
	}
	for _, taken := range []string{"file", "s"} {
		if _, err := ListenUnix(taken); err == nil || !exists(taken) {
			t.Errorf("%s was replaced", taken)
		}
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	first.Close()
	must(ListenUnix("s")).Close()
}
