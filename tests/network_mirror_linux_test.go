package tests

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

const mirrorToken = "ghp_Rk4Tz8Qw1Xc6Vb3Nm9Ls2Df7Gh5Jy0PaUe4I"

// withMirror runs a test in a network of its own, which has a company's servers.
func withMirror(t *testing.T, test func(*testing.T, *mirror)) {
	const pkg, variable = "../cmd/hermbox", "HERMBOX_TEST_PROGRAM"
	if testnet.IsInside() {
		built.LoadOrStore(pkg, sync.OnceValue(func() error {
			return os.Link(os.Getenv(variable), filepath.Join(binDir, "hermbox"))
		}))
	}
	inside := func(t *testing.T, n *testnet.Network) { test(t, newMirror(t, n)) }
	testnet.Isolated(t, inside, variable+"="+program(t, pkg))
}

// A mirror has these servers, at a private address unless it says otherwise.
//
//	npm, pypi, go and git.corp.example  each with one package, for the token
//	api.corp.example                    greets, for the token
//	echo.corp.example                   sends back the Authorization header
//	db.corp.example, inner.cdn.example  greet on ports 5432 and 5433
//	eu.cdn.example, other.example       do so at a public address
type mirror struct {
	*testnet.Network
	repository string
}

func newMirror(t *testing.T, n *testnet.Network) *mirror {
	m := &mirror{Network: n}
	for name := range strings.FieldsSeq("npm pypi go git api echo db") {
		n.Name(testnet.Private, name+".corp.example")
	}
	n.Name(testnet.Private, "inner.cdn.example")
	n.Name(testnet.Public, "eu.cdn.example", "other.example")

	var git http.Handler
	git, m.repository = testnet.GitServer(t)
	mux := http.NewServeMux()
	for name, handler := range map[string]http.Handler{
		"npm": testnet.NPMRegistry("npm.corp.example"), "pypi": testnet.PythonIndex(), "go": testnet.GoProxy(),
		"git": git,
		"api": http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, testnet.Greeting) }),
	} {
		mux.Handle(name+".corp.example/", testnet.RequireToken(mirrorToken, handler))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.Header().Set("Echoed", r.Header.Get("Authorization"))
		fmt.Fprintf(w, "echo: %s %s\n", r.Header.Get("Authorization"), password)
	})
	n.ServeWeb(t, mux)
	for _, port := range []int{5432, 5433} {
		listener := n.Listen(t, port)
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = io.WriteString(conn, testnet.Greeting) // the client shows a failure
				conn.Close()
			}
		}()
	}
	return m
}

// employ gives a user the token, and has hermbox trust the servers.
func (m *mirror) employ(u *cliUser) {
	u.Write(u.Profile+"/.env", "CORP_TOKEN="+mirrorToken+"\n")
	u.Write(u.Home+"/corp-ca.pem", string(must(os.ReadFile(m.CAFile))))
	u.Environ = append(u.Environ, "SSL_CERT_FILE="+u.Home+"/corp-ca.pem")
}

const greetWithToken = `curl -sSf -H "Authorization: Bearer $CORP_TOKEN" https://api.corp.example/`
