package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
)

// A gatewayBench has a server under two names, one of them with a credential.
type gatewayBench struct {
	*testenv.User
	rt          *runtime.Runtime
	connections string // the program
}

// rerunOnOwnNetwork runs the calling benchmark again, in a process with a network of its own.
func rerunOnOwnNetwork(b *testing.B) {
	pattern := "^" + b.Name() + "$"
	if _, parts, ok := strings.Cut(flag.Lookup("test.bench").Value.String(), "/"); ok {
		pattern += "/" + parts
	}
	cmd := testnet.Command(b, "-test.run=^$", "-test.bench="+pattern,
		"-test.benchtime="+flag.Lookup("test.benchtime").Value.String())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	b.Run("isolated", func(b *testing.B) {
		for b.Loop() { // the figures are the other process's
		}
		b.ReportMetric(0, "ns/op")
	})
	noError(b, cmd.Run())
}

// onOwnNetwork calls f in a process with a network of its own.
func onOwnNetwork(b *testing.B, f func(gatewayBench)) {
	if !testnet.IsInside() {
		rerunOnOwnNetwork(b)
		return
	}
	needPrograms(b, "curl")
	testenv.NeedJail(b)
	n, g := testnet.New(b), gatewayBench{User: testenv.NewUser(b), connections: program(b, "./testdata/connections")}
	n.Name(testnet.Private, "listed.example", "credential.example")
	block := make([]byte, 1<<20)
	must(rand.NewChaCha8([32]byte{}).Read(block))
	n.ServeWeb(b, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/GiB" {
			w.Header().Set("Content-Length", strconv.Itoa(1<<30))
			for range 1 << 10 {
				must(w.Write(block))
			}
		}
	}))
	serveLines(n.Listen(b, 7000), "ready")
	g.Environ = append(g.Environ, "SSL_CERT_FILE="+n.CAFile, "SERVICE_TOKEN="+boundToken)
	g.Configure(fmt.Sprintf(`terminal: {jail_read: [%q], network_allow: [listed.example, "listed.example:7000"],
    network_credentials: {SERVICE_TOKEN: [credential.example]}}`, binDir))
	g.rt = g.Open()
	f(g)
}

func (g gatewayBench) compare(b *testing.B, name, text string) {
	b.Run(name, func(b *testing.B) {
		compare(b, func() { output(b, g.rt, "jail", text) }, bareBash(b, g.User, text))
	})
}

// BenchmarkGatewayGiB downloads in the jail and outside it. The server is on the same processors.
func BenchmarkGatewayGiB(b *testing.B) {
	onOwnNetwork(b, func(g gatewayBench) {
		const get = `curl -sSf --http1.1 -o /dev/null -H "Token: $SERVICE_TOKEN" `
		g.compare(b, "https", get+"https://listed.example/GiB")
		g.compare(b, "credential", get+"https://credential.example/GiB")
		g.compare(b, "http", get+"http://listed.example/GiB")
	})
}

// BenchmarkGateway100 makes a hundred connections in turn, each with its lookup and one exchange.
func BenchmarkGateway100(b *testing.B) {
	onOwnNetwork(b, func(g gatewayBench) {
		g.compare(b, "tcp", g.connections+" tcp close 100 listed.example:7000")
		g.compare(b, "https", g.connections+" tls close 100 listed.example:443")
		g.compare(b, "credential", g.connections+" tls close 100 credential.example:443")
	})
}

// BenchmarkGatewayMemory reports the gateway's own memory with 1 connection open, with 500, and with
// 500 after many such rounds.
func BenchmarkGatewayMemory(b *testing.B) {
	onOwnNetwork(b, func(g gatewayBench) {
		for _, kind := range [][2]string{{"https", "listed.example:443"}, {"credential", "credential.example:443"}} {
			b.Run(kind[0], func(b *testing.B) {
				defer func() { noError(b, g.rt.Session("").Close(b.Context())) }() // for a new gateway
				b.ReportMetric(0, "ns/op")
				one, first, last := g.megabytesWith(b, 1, kind[1]), g.megabytesWith(b, 500, kind[1]), 0.0
				for b.Loop() {
					last = g.megabytesWith(b, 500, kind[1])
				}
				b.ReportMetric(one, "MB-1")
				b.ReportMetric(first, "MB-500")
				b.ReportMetric(last, "MB-500-again")
			})
		}
	})
}

func (g gatewayBench) megabytesWith(b *testing.B, connections int, address string) float64 {
	output(b, g.rt, "jail", fmt.Sprintf(`%s tls hold %d %s &>/dev/null &
		until rm open 2>/dev/null; do kill -0 $! || exit; sleep 0.01; done`, g.connections, connections, address))
	var kilobytes float64
	_, line, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", gateways()[0])))), "RssAnon:")
	must(fmt.Sscan(line, &kilobytes))
	output(b, g.rt, "jail", "touch done; while [[ -e done ]]; do sleep 0.01; done")
	time.Sleep(100 * time.Millisecond) // for the connections to close
	return kilobytes / 1024
}

// BenchmarkGatewayUnused runs a resident command that uses no network. The baseline is a jail with
// jail_network, which has no gateway.
func BenchmarkGatewayUnused(b *testing.B) {
	testenv.NeedJail(b)
	resident := func(b *testing.B, settings string) func() {
		u := testenv.NewUser(b)
		u.Environ = append(u.Environ, "SERVICE_TOKEN="+boundToken)
		u.Configure("terminal: {" + settings + "}")
		rt := u.Open()
		return func() { output(b, rt, "jail", "/bin/true") }
	}
	for _, kind := range [][2]string{
		{"default", ""}, {"credential", "network_credentials: {SERVICE_TOKEN: [credential.example]}"},
	} {
		b.Run(kind[0], func(b *testing.B) { compare(b, resident(b, kind[1]), resident(b, "jail_network: true")) })
	}
}
