package tests

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

func TestARequestCannotChooseAnEchoThatIsNotMasked(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			sent := r.Header.Get("Token")
			switch r.URL.Path {
			case "/lower":
				fmt.Fprint(w, strings.ToLower(sent))
			case "/upper":
				fmt.Fprint(w, strings.ToUpper(sent))
			case "/kept":
				fmt.Fprint(w, boundToken)
			case "/upgrade":
				fmt.Fprint(w, r.Header["Upgrade"])
			case "/stored":
				w.Header().Set("Content-Type", "text/plain; charset=utf-16be")
				fmt.Fprint(w, "\x00h\x00i")
			default:
				if strings.Contains(r.Header.Get("Accept")+r.Header.Get("Accept-Charset"), "utf-16") {
					w.Header().Set("Content-Type", "text/plain; charset=utf-16be")
					sent = "\x00" + strings.Join(strings.Split(sent, ""), "\x00")
				}
				fmt.Fprint(w, sent)
			}
		}))
		j.withToken("network_allow: [other.example]")
		j.Write(j.Project+"/real", boundToken)

		for _, arguments := range []string{
			"https://$host/lower", "https://$host/upper", "http://$host/kept",
			"https://$host -H 'Accept-Charset: utf-16'", "https://$host -H 'Accept: text/plain; charset=utf-16'",
		} {
			text := `curl -sS -H "Token: $SERVICE_TOKEN" ` + arguments + ` | tr -d '\0'`
			if said := j.saved("host=api.example; " + text); said == "" || containsFold(said, boundToken[4:14]) {
				t.Errorf("%s gave %q", arguments, said)
			}
			said := j.saved("(host=other.example SERVICE_TOKEN=$(<real); " + text + ")")
			if !containsFold(said, boundToken) {
				t.Errorf("%s, as the control, gave %q", arguments, said)
			}
		}
		j.prints(`curl -sS https://api.example/stored | tr -d '\0'`, "hi")
		j.prints(`curl -sS https://api.example -H 'Token: hi' -H 'Accept: text/plain; charset=utf-8'`, "hi")

		const upgrade = "curl -sS http://other.example/upgrade -H 'Connection: Upgrade' -H "
		j.prints(upgrade+"'Upgrade: tcp, h2c'", "[]")
		j.prints(upgrade+"'Upgrade: tcp' -H 'Upgrade: h2c'", "[tcp]")
	})
}

func TestAProxyDoesNotShowItsPassword(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "proxy.example")
		errorPage := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header) })
		go http.Serve(j.net.Listen(t, 3128), errorPage) //nolint:errcheck // it ends with the test
		j.Environ = append(j.Environ, "http_proxy=http://me:a-password@proxy.example:3128")
		j.set("network_allow: [behind.example]")

		said := j.saved("curl -sS -H 'Max-Forwards: 0' http://behind.example")
		pair := base64.RawStdEncoding.EncodeToString([]byte("me:a-password"))
		if !strings.Contains(said, "Proxy-Authorization:[Basic ") || strings.Contains(said, pair) ||
			strings.Contains(said, "Max-Forwards") {
			t.Errorf("got %q", said)
		}
	})
}
