package httpapi

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakebackend"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A fixture is a running server, with the backends local, jail and fake.
type fixture struct {
	*testenv.User
	server  *Server
	address string
	client  *http.Client
	// stop tells the server to stop, and waits until it has.
	stop func() error
}

func start(t *testing.T, adjust ...func(*Server)) *fixture {
	u := testenv.NewUser(t)
	server := New(u.Open(fakebackend.New(abi.Duplex, u.Root)), log.New(failWriter{t}, "", 0))
	for _, f := range adjust {
		f(server)
	}
	listener := must(ListenLoopback("localhost:0"))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Serve(ctx, listener) }()
	f := &fixture{User: u, server: server, address: listener.Addr().String(), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	f.stop = sync.OnceValue(func() error {
		f.client.CloseIdleConnections()
		cancel()
		return <-done
	})
	t.Cleanup(func() {
		if err := f.stop(); err != nil {
			t.Error(err)
		}
	})
	return f
}

// A failWriter makes a failure of what the server logs, such as a handler's panic.
type failWriter struct{ t *testing.T }

func (w failWriter) Write(p []byte) (int, error) {
	w.t.Errorf("the server logged: %s", p)
	return len(p), nil
}

// request returns a call such as "GET /v1/jobs", with the token.
func (f *fixture) request(call string, body io.Reader) *http.Request {
	method, target, _ := strings.Cut(call, " ")
	request := must(http.NewRequest(method, "http://"+f.address+target, body))
	request.Header.Set("Authorization", "Bearer "+f.server.Token())
	return request
}

// An answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

func (f *fixture) send(request *http.Request) answer {
	response, err := f.client.Do(request)
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

func (f *fixture) call(call, body string) answer {
	return f.send(f.request(call, strings.NewReader(body)))
}

func (a answer) want(t testing.TB, status int, words string) answer {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, words) {
		t.Errorf("got %d %.500s, want %d with %q", a.status, a.body, status, words)
	}
	return a
}

func (f *fixture) exec(request object) (result runtime.Result) {
	f.T.Helper()
	a := f.call("POST /v1/exec", string(must(json.Marshal(request)))).want(f.T, http.StatusOK, "")
	if err := json.Unmarshal([]byte(a.body), &result); err != nil {
		f.T.Error(err)
	}
	return result
}

// A stream is a call of /v1/exec/stream on a connection of its own, read only on demand.
type stream struct {
	*net.TCPConn
	events func() *json.Decoder
}

func (f *fixture) dial() *net.TCPConn { return must(net.Dial("tcp", f.address)).(*net.TCPConn) }

func (f *fixture) stream(request object) stream {
	conn := f.dial()
	if err := f.request("POST /v1/exec/stream", strings.NewReader(string(must(json.Marshal(request))))).Write(conn); err != nil {
		panic(err)
	}
	return stream{conn, sync.OnceValue(func() *json.Decoder {
		return json.NewDecoder(must(http.ReadResponse(bufio.NewReader(conn), nil)).Body) //nolint:bodyclose // it ends with the connection
	})}
}

func (s stream) next() (e event) {
	if err := s.events().Decode(&e); err != nil {
		panic(fmt.Errorf("the stream ended early: %w", err))
	}
	return e
}

// rest reads to the end, and hangs up.
func (s stream) rest() (stdout, stderr string, _ runtime.Result) {
	defer s.Close()
	var out, errs strings.Builder
	for {
		e := s.next()
		if e.Result != nil {
			return out.String(), errs.String(), *e.Result
		}
		out.Write(e.Stdout)
		errs.Write(e.Stderr)
	}
}

// await waits for something that must happen, for far longer than it should take.
func await(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) awaitQuestions(t *testing.T, n int) (all []runtime.WaitingQuestion) {
	t.Helper()
	await(t, "the questions are as expected", func() bool {
		all = nil
		return json.Unmarshal([]byte(f.call("GET /v1/approvals", "").body), &all) == nil && len(all) == n
	})
	return all
}
