package tests

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

const boundToken = "ghp_R3alT0kenQ7w8e9r0t1y2u3i4o5p6a7s8d9f0"

// withToken binds boundToken to api.example, beside more settings.
func (j *gatedJail) withToken(more string) {
	j.Environ = append(j.Environ, "SERVICE_TOKEN="+boundToken)
	j.net.Name(testnet.Private, "api.example", "other.example")
	j.set("network_credentials: {SERVICE_TOKEN: [api.example, \"api.example:8443\"]}, " + more)
}

// saved returns what a command printed, by way of a file, where hermbox masks nothing.
func (j *gatedJail) saved(text string) string {
	j.t.Helper()
	j.run("{ " + text + "\n} &>saved")
	return string(must(os.ReadFile(j.Project + "/saved")))
}

func TestCredentialGoesOnlyWhereItIsBound(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		var mu sync.Mutex
		var got string
		handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if to := r.URL.Query().Get("redirect"); to != "" {
				http.Redirect(w, r, to, http.StatusFound)
				return
			}
			_, password, _ := r.BasicAuth()
			body, _ := io.ReadAll(r.Body)
			mu.Lock()
			defer mu.Unlock()
			got = fmt.Sprint(r.Header, password, r.URL, string(body))
		})
		j.net.ServeWeb(t, handler)
		untrusted := tls.NewListener(j.net.Listen(t, 8443), testnet.NewAuthority(t).ServerConfig())
		go http.Serve(untrusted, handler) //nolint:errcheck // it ends with the test
		j.withToken("network_allow: [other.example], env_passthrough: [SERVICE_TOKEN]")
		standIn := j.saved(`printf %s "$SERVICE_TOKEN"`)
		if standIn == boundToken || len(standIn) != len(boundToken) || !strings.HasPrefix(standIn, "ghp_") {
			t.Fatalf("the variable is %q", standIn)
		}

		const bearer = `-H "Authorization: Bearer $SERVICE_TOKEN" `
		for arguments, want := range map[string]string{
			bearer + "https://api.example":                        boundToken,
			`-H "X-Api-Key: $SERVICE_TOKEN" https://API.example.`: boundToken,
			`-u "me:$SERVICE_TOKEN" https://api.example`:          boundToken,

			bearer + "http://api.example":                                                      standIn,
			bearer + "https://other.example":                                                   standIn,
			bearer + "-H 'Host: api.example' https://other.example":                            standIn,
			bearer + "--connect-to ::other.example: https://api.example":                       standIn,
			bearer + "--location-trusted 'https://api.example?redirect=https://other.example'": standIn,
			bearer + "--location-trusted 'https://api.example?redirect=http://api.example'":    standIn,
			`-d "$SERVICE_TOKEN" "https://api.example/$SERVICE_TOKEN?$SERVICE_TOKEN"`:          standIn,

			bearer + "-H 'Host: other.example' https://api.example":         "",
			bearer + "-k --connect-to ::api.example: https://other.example": "",
			bearer + "-k https://api.example:8443":                          "", // whose certificate nobody vouches for
		} {
			said := j.saved("curl -sS " + arguments)
			mu.Lock()
			if !strings.Contains(got, want) || want == "" && got != "" ||
				want != boundToken && strings.Contains(got, boundToken) {
				t.Errorf("curl %s: the server got %q, want %q; %s", arguments, got, want, said)
			}
			got = ""
			mu.Unlock()
		}

		issuer := func(host string) string { return j.saved("curl -sv https://" + host + " 2>&1 | grep -i issuer") }
		if !strings.Contains(issuer("api.example"), "hermbox sandbox") ||
			strings.Contains(issuer("other.example"), "sandbox") {
			t.Errorf("the issuers are %q and %q", issuer("api.example"), issuer("other.example"))
		}
		said := j.saved(`cd "${SSL_CERT_FILE%/*}"; ls . ..; grep -l PRIVATE *; echo >>"$SSL_CERT_FILE" && echo wrote`)
		if !strings.Contains(said, "bundle.pem") || strings.Contains(said, "seed") || strings.Contains(said, "wrote") {
			t.Errorf("around the certificates: %s", said)
		}
	})
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(data))
	w.Close()
	return packed.Bytes()
}

func TestEchoedCredentialComesBackAsItsStandIn(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Authorization")
			switch r.URL.Path {
			case "/header":
				w.Header().Set("Echo", sent)
			case "/name":
				w.Header().Set("X-"+boundToken, "")
			case "/early":
				w.Header().Set("Link", sent)
				w.WriteHeader(http.StatusEarlyHints)
			case "/trailer":
				w.Header().Set("Trailer", "Echo")
				fmt.Fprint(w, "body ")
				w.Header().Set("Echo", sent)
			case "/split":
				for _, b := range []byte(sent) {
					must(w.Write([]byte{b}))
					w.(http.Flusher).Flush()
				}
			case "/gzip":
				w.Header().Set("Content-Encoding", "gzip")
				must(w.Write(gzipped([]byte(sent))))
			case "/other-encoding":
				w.Header().Set("Content-Encoding", "br")
				must(w.Write(gzipped([]byte(sent))))
			case "/base64":
				fmt.Fprint(w, base64.StdEncoding.EncodeToString([]byte(sent)))
			default:
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(sent))
			}
		}))
		j.withToken("network_allow: [other.example]")
		j.Write(j.Project+"/real", boundToken)
		standIn := j.saved(`printf %s "$SERVICE_TOKEN"`)

		for text, comesBack := range map[string]bool{
			"get /":                        true,
			"get /header -i":               true,
			"get /early -i":                true,
			"get /trailer --http1.1 --raw": true,
			"get /split":                   true,
			"get /gzip --compressed":       true,
			"get /base64 | base64 -d":      true,
			"get / -r 0-20; get / -r 21-":  true,
			"get / -r 0-26; get / -r -21":  true,
			"for i in {0..4}; do get / -r ${i}0-${i}9; done":                                  true,
			"get / -r 0-20,21-60 | tr -d '\\r' | grep -v '^--\\|^Content\\|^$' | tr -d '\\n'": true,
			`curl -sS -u "me:$SERVICE_TOKEN" https://$host | cut -c7- | base64 -d`:            true,
			"get /name -i":                 false,
			"get /gzip | gunzip":           false,
			"get /other-encoding | gunzip": false,
		} {
			const get = `get() { curl -sS -H "Authorization: Bearer $SERVICE_TOKEN" "https://$host$@"; }; `
			said := j.saved("host=api.example; " + get + text)
			if containsFold(said, boundToken[4:14]) || containsFold(said, boundToken[30:]) ||
				strings.Contains(said, standIn) != comesBack {
				t.Errorf("%s gave %q", text, said)
			}
			// The control is a host that the gateway does not stand before.
			if said := j.saved("(host=other.example SERVICE_TOKEN=$(<real); " + get + text + ")"); !containsFold(said,
				boundToken) {
				t.Errorf("%s, as the control, gave %q", text, said)
			}
		}
		j.refuses(`curl -sS -H "Authorization: $SERVICE_TOKEN" https://api.example/gzip`, "cut off", "a credential")
	})
}

func containsFold(text, part string) bool {
	return strings.Contains(strings.ToLower(text), strings.ToLower(part))
}

func TestTransfersAreWholeWhereTLSIsOpened(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		data := make([]byte, 5<<20)
		must(rand.NewChaCha8([32]byte{}).Read(data[:4<<20]))
		packed, heard := gzipped(data), make(chan struct{})
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/upload":
				fmt.Fprintf(w, "%x  -\n", sha256.Sum256(must(io.ReadAll(r.Body))))
			case "/stored.gz":
				w.Header().Set("Content-Encoding", "gzip")
				must(w.Write(packed))
			case "/cut":
				must(w.Write(data[:100_000]))
				panic(http.ErrAbortHandler)
			case "/events":
				fmt.Fprintln(w, "first")
				w.(http.Flusher).Flush()
				<-heard
				fmt.Fprintln(w, "second")
			case "/heard":
				close(heard)
			default:
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
			}
		}))
		j.withToken("")
		j.Write(j.Project+"/data", string(data))
		j.Write(j.Project+"/half", string(data[:len(data)/2]))

		for text, want := range map[string][]byte{
			"$get/file":                          data,
			"$get/file --http2":                  data,
			"$get/file -r 5-1000":                data[5:1001],
			"$get/file -r 4000000-":              data[4000000:],
			"$get/file -r -10":                   data[len(data)-10:],
			"$get/file -C - -o half && cat half": data,
			"$get/stored.gz":                     packed,
			"$get/stored.gz --compressed":        data,
		} {
			j.prints("get='curl -sS https://api.example'; { "+text+"; } | sha256sum",
				fmt.Sprintf("%x  -", sha256.Sum256(want)))
		}
		for _, upload := range []string{"-T data", "-T - <data"} {
			j.prints("curl -sS https://api.example/upload "+upload, fmt.Sprintf("%x  -", sha256.Sum256(data)))
		}
		j.prints(`curl -sI https://api.example/file | grep Length`, fmt.Sprint("Content-Length: ", len(data)))
		j.prints(fmt.Sprintf(`curl -so /dev/null -w %%{http_code} -r %d- https://api.example/file`, len(data)), "416")
		j.prints(`curl -so /dev/null https://api.example/cut || echo failed`, "failed")
		j.prints(`curl -sN https://api.example/events | { read -r; curl -s https://api.example/heard; cat; }`, "second")
	})
}
