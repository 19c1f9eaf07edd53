package tests

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// Each program reaches a listed host and one with a credential, with nothing set up for it.
func TestProgramsTrustTheGateway(t *testing.T) {
	for name, client := range map[string]struct{ needs, text string }{
		"node": {"node", `node -e 'fetch(process.argv[1], {headers: {token: process.env.SERVICE_TOKEN}})
			.then(r => r.text()).then(console.log)' $url`},
		"node over HTTP/2": {"node", `node -e 'const c = require("http2").connect(process.argv[1]);
			c.request({token: process.env.SERVICE_TOKEN}).on("end", () => c.close()).pipe(process.stdout)' $url`},
		"python": {"python3", `python3 -c 'import os, ssl, sys, urllib.request as u
strict = ssl.create_default_context()
strict.verify_flags |= ssl.VERIFY_X509_STRICT
request = u.Request(sys.argv[1], headers={"token": os.environ["SERVICE_TOKEN"]})
print(u.urlopen(request, context=strict if "api" in sys.argv[1] else None).read().decode())' $url`},
		"requests": {"python3", `python3 -c 'import os, sys; from pip._vendor import requests
print(requests.get(sys.argv[1], headers={"token": os.environ["SERVICE_TOKEN"]}).text)' $url`},
		"java": {"javac", `echo 'class Get { public static void main(String[] args) throws Exception {
				var connection = new java.net.URL(args[0]).openConnection();
				connection.setRequestProperty("token", System.getenv("SERVICE_TOKEN"));
				connection.getInputStream().transferTo(System.out);
			}}' >Get.java && java -XX:TieredStopAtLevel=1 Get.java $url`},
	} {
		t.Run(strings.ReplaceAll(name, "/", ""), func(t *testing.T) {
			needPrograms(t, client.needs)
			inGatedJail(t, func(t *testing.T, j *gatedJail) {
				j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					fmt.Fprint(w, r.Header.Get("Token") == boundToken)
				}))
				j.withToken("network_allow: [other.example]")
				j.prints("url=https://api.example; "+client.text, "true")
				j.prints("url=https://other.example; "+client.text, "false")
			})
		})
	}
}

func TestAProgramThatTrustsOnlyItsOwnListIsExplained(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, sayHost)
		j.withToken("")
		j.set("network_credentials: {SERVICE_TOKEN: [api.example], UNSET_TOKEN: [other.example]}")
		curl := "curl -sS --cacert " + j.net.CAFile
		if result := j.run(curl + " https://other.example"); result.ExitCode != 0 ||
			!hasNotice(result, "UNSET_TOKEN is not set") {
			t.Errorf("a credential with no value gave %+v", result)
		}
		// The gateway hears of the refusal only after curl has given up.
		await(t, "a notice explains it", func() bool {
			result := j.run(curl + " https://api.example")
			return result.ExitCode != 0 && hasNotice(result, "did not trust", "api.example", "$SSL_CERT_FILE")
		})
	})
}

func TestWebSocketsWorkWhereTLSIsOpened(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		var isSignedIn atomic.Bool
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			isSignedIn.Store(r.Header.Get("Token") == boundToken)
			conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{
				CompressionMode: websocket.CompressionContextTakeover, CompressionThreshold: 1,
			}))
			defer conn.CloseNow() //nolint:errcheck // the client has all that it wants
			kind, message, _ := conn.Read(r.Context())
			_ = conn.Write(r.Context(), kind, fmt.Appendf(message, " %s", r.Header.Get("Token")))
			_, _, _ = conn.Read(r.Context())
		}))
		j.withToken("jail_read: [" + binDir + "]")
		said := j.saved(program(t, "./testdata/websocket") + " wss://api.example")
		if want := j.saved(`echo "hello $SERVICE_TOKEN"`); said != want || !isSignedIn.Load() {
			t.Errorf("got %q, want %q; signed in: %t", said, want, isSignedIn.Load())
		}
	})
}

func TestCargoTrustsTheGateway(t *testing.T) {
	if exec.Command("cargo", "--version").Run() != nil {
		t.Skip("cargo is not installed")
	}
	sysroot := strings.TrimSpace(string(must(exec.Command("rustc", "--print", "sysroot").Output())))
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "api.example")
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"dl": "", "api": "https://api.example", "users": [{"id": 1, "login": "%t"}]}`,
				r.Header.Get("Authorization") == boundToken)
		}))
		j.withToken("jail_read: [" + sysroot + "]")
		j.prints("CARGO_REGISTRIES_OWN_INDEX=sparse+https://api.example/ CARGO_REGISTRIES_OWN_TOKEN=$SERVICE_TOKEN "+
			sysroot+"/bin/cargo owner --registry own --list crate", "true")
	})
}
