package hostfuncs

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func get(host guest.Host, url string) (string, error) {
	response, err := host.Do(guest.Request{Method: "GET", URL: url})
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return string(body), err
}

func TestRequestArrivesAsAsked(t *testing.T) {
	for _, size := range []int{0, abi.MaxData, 3*abi.MaxData + 1} {
		body := bytes.Repeat([]byte{0}, size)
		r := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["X-Left"] = []string{"1", "2"}
			w.Header().Set("Set-Cookie", "session=1")
			fmt.Fprint(w, r.RequestURI, r.Header.Get("X-Api-Key") == "Key "+token, r.Header["X-Daytona-Sdk-Version"],
				r.ContentLength, bytes.Equal(must(io.ReadAll(r.Body)), body))
		})
		r.set("url", r.url+"/api/")
		response := must(r.start().Do(guest.Request{
			Method: "POST", URL: r.url + "/api/boxes/a%20b?cmd=x%3By&cmd=z", Body: body,
			Headers: map[string]string{"X-Daytona-SDK-Version": "0.167.0"},
		}))
		if got, want := string(must(io.ReadAll(response.Body))), fmt.Sprintf("/api/boxes/a%%20b?cmd=x%%3By&cmd=ztrue [0.167.0] %d true", size); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if response.Headers["x-left"] != "1, 2" || response.Headers["set-cookie"] != "" {
			t.Errorf("got headers %q", response.Headers)
		}
	}
}

func TestEachOriginHasItsOwnRoutesAndCredential(t *testing.T) {
	tell := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("X-Api-Key") != "") }
	r, other := serve(t, tell), serve(t, tell).url
	_, err := get(r.start(), other+"/files")
	wantError(t, err, abi.Denied, "not among the plugin's origins")

	r.set("toolbox", other)
	r.Manifest.Capabilities.HTTP = append(r.Manifest.Capabilities.HTTP, abi.Origin{Origin: "{toolbox}", Allow: []string{"GET /files"}})
	if first, second := must(get(r.start(), r.url+"/boxes/1")), must(get(r.start(), other+"/files")); first != "true" || second != "false" {
		t.Errorf("the credential was sent: %s, %s", first, second)
	}
	for _, url := range []string{other + "/boxes/1", r.url + "/files", r.url + "/exec"} {
		_, err = get(r.start(), url)
		wantError(t, err, abi.Denied, "not among the plugin's routes")
	}
}

func TestMistakesOfTheOperatorAreNamed(t *testing.T) {
	for words, spoil := range map[string]func(*rig){
		"ACME_TOKEN is not set":            func(r *rig) { r.env["ACME_TOKEN"] = "" },
		"at least 8 characters":            func(r *rig) { r.env["ACME_TOKEN"] = "short" },
		"holds a line break":               func(r *rig) { r.env["ACME_TOKEN"] = token + "\nX: y" },
		"terminal.acme_url is not set":     func(r *rig) { r.set("url", "") },
		"terminal.acme_url cannot be used": func(r *rig) { r.set("url", r.url+"?x=1") },
	} {
		r := serve(t, func(http.ResponseWriter, *http.Request) { t.Errorf("%s: the request was sent", words) })
		spoil(r)
		_, err := get(r.start(), guest.URL(r.Sandbox.Sandbox, "url", "/boxes/1"))
		wantError(t, err, abi.NotConfigured, words)
	}
}

func TestStreamsRunBothWaysAtOnce(t *testing.T) {
	r := serve(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for buffer := make([]byte, 100); ; _ = control.Flush() {
			n, err := r.Body.Read(buffer)
			if _, _ = w.Write(buffer[:n]); err != nil {
				return
			}
		}
	})
	host, call := r.startWith(t.Context())
	stdin, typing := io.Pipe()
	screen, stdout := io.Pipe()
	exchange := must(host.Start("POST", r.url+"/boxes/1", nil, 0))
	up := must(host.Splice(exchange.Body.Handle(), call.AddReader(stdin)))
	if ready := must(host.Wait(20*time.Millisecond, exchange.Handle)); ready != 0 {
		t.Error("the response began before the request's body")
	}
	must(typing.Write([]byte("1\n")))
	if ready := must(host.Wait(0, up, exchange.Handle)); ready != exchange.Handle {
		t.Errorf("handle %d was ready", ready)
	}
	down := must(host.Splice(call.AddWriter(stdout), must(exchange.Response()).Body.Handle()))
	first := make([]byte, 1)
	must(screen.Read(first))
	must(typing.Write([]byte("2")))
	typing.Close()
	if got := string(first) + string(must(io.ReadAll(screen))); got != "1\n2" || host.Finish(up, down) != nil {
		t.Errorf("got %q", got)
	}
}

func TestBrokenStreamsNeverLookComplete(t *testing.T) {
	began, received := make(chan struct{}), make(chan error, 1)
	r := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == "POST" {
			close(began)
			_, err := io.ReadAll(r.Body)
			received <- err
			return
		}
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half")
	})
	host, call := r.startWith(t.Context())
	_, err := get(host, r.url+"/boxes/1")
	wantError(t, err, abi.Unreachable, "unexpected EOF")

	exchange := must(host.Start("POST", r.url+"/boxes/1", nil, 0))
	<-began
	failing := io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(errors.New("disk fault"))))
	wantError(t, host.Finish(must(host.Splice(exchange.Body.Handle(), call.AddReader(failing)))), abi.Internal, "disk fault")
	if <-received == nil {
		t.Error("the server took half an upload for the whole")
	}
}

func TestContentIsSplicedBetweenThePluginsOwnBytes(t *testing.T) {
	r := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			fmt.Fprintf(w, "%d %s", r.ContentLength, body)
		}
	})
	host, call := r.startWith(t.Context())
	send := func(from io.Reader) (*guest.Response, error) {
		content := abi.Content{Handle: call.AddReader(io.NopCloser(from)), Length: 4}
		return host.DoWith(guest.Request{Method: "POST", URL: r.url + "/boxes/1", Body: []byte("<")}, content, []byte(">"))
	}
	if got := must(io.ReadAll(must(send(strings.NewReader("file"))).Body)); string(got) != "6 <file>" {
		t.Errorf("got %q", got)
	}
	_, err := send(io.MultiReader(strings.NewReader("fi"), iotest.ErrReader(errors.New("disk fault"))))
	wantError(t, err, abi.Unreachable, "disk fault")
	_, err = send(strings.NewReader("fi"))
	wantError(t, err, abi.Unreachable, "length")
}

func TestEndOfTheCallInterruptsARequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	host, _ := r.startWith(ctx)
	_, err := get(host, r.url+"/boxes/1")
	wantError(t, err, abi.Unreachable, "canceled")
}

func TestConnectionOutlivesTheCall(t *testing.T) {
	r := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RemoteAddr) })
	peers := map[string]bool{}
	for range 5 {
		host, call := r.startWith(t.Context())
		peers[must(get(host, r.url+"/boxes/1"))] = true
		call.Close()
	}
	if len(peers) != 1 {
		t.Errorf("five calls used the connections %v", peers)
	}
}

func TestRunningSplicesCountAsHandles(t *testing.T) {
	r := serve(t, func(http.ResponseWriter, *http.Request) {})
	host, call := r.startWith(t.Context())
	for range maxHandles/2 - 1 {
		from, to := io.Pipe()
		_ = host.Stream(must(host.Splice(call.AddWriter(to), call.AddReader(from)))).Close()
	}
	must(host.Start("POST", r.url+"/boxes/1", nil, 0))
	_, err := get(host, r.url+"/boxes/1")
	wantError(t, err, abi.LimitExceeded, "64 open handles")
}

// serveTLS returns a rig for a server with a certificate of its own, and the file of that.
func serveTLS(t *testing.T) (r *rig, caFile string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Proto) }))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{"acme.invalid"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	server.StartTLS()
	t.Cleanup(server.Close)
	caFile = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600); err != nil {
		t.Fatal(err)
	}
	return rigFor(t, server.URL), caFile
}

func TestOnlyTheOperatorSaysWhomToTrust(t *testing.T) {
	r, caFile := serveTLS(t)
	try := func() error {
		_, err := get(r.start(), r.url+"/boxes/1")
		return err
	}
	r.Sandbox.Settings["ca"] = caFile // as a default would
	wantError(t, try(), abi.Unreachable, "certificate")
	r.env["SSL_CERT_FILE"] = caFile
	if err := try(); err != nil {
		t.Errorf("with SSL_CERT_FILE: %v", err)
	}
	r.set("ca", caFile+".missing")
	wantError(t, try(), abi.NotConfigured, "no certificate can be read")
	r.env["SSL_CERT_FILE"] = ""
	r.set("ca", caFile)
	if got := must(get(r.start(), r.url+"/boxes/1")); got != "HTTP/2.0" {
		t.Errorf("got %s", got)
	}
	r.configured["url"] = false // with a connection to it still open
	wantError(t, try(), abi.Denied, "not a public address")
}

func TestProxyCarriesTheRequestAndSeesNoCredential(t *testing.T) {
	r, caFile := serveTLS(t)
	var tunnels atomic.Int32
	r.env["SSL_CERT_FILE"] = caFile
	r.env["HTTPS_PROXY"] = serve(t, func(w http.ResponseWriter, request *http.Request) {
		if request.Method != "CONNECT" || request.Host != "acme.invalid:443" || request.Header.Get("X-Api-Key") != "" {
			t.Errorf("the proxy got %s %s %v", request.Method, request.Host, request.Header)
		}
		tunnels.Add(1)
		server := must(net.Dial("tcp", strings.TrimPrefix(r.url, "https://")))
		defer server.Close()
		client, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, server) }()
		_, _ = io.Copy(server, client)
	}).url
	r.set("url", "https://acme.invalid")
	if _, err := get(r.start(), "https://acme.invalid/boxes/1"); err != nil || tunnels.Load() != 1 {
		t.Errorf("got %v after %d tunnels", err, tunnels.Load())
	}
}

func TestFunctionsNeedTheirCapability(t *testing.T) {
	r := serve(t, func(http.ResponseWriter, *http.Request) {})
	must(get(r.start(), r.url+"/boxes/1"))
	r.Manifest.Capabilities.HTTP = nil
	_, err := get(r.start(), r.url+"/boxes/1")
	wantError(t, err, abi.Denied, `do not give "http_request"`)
}
