package tests

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime"
)

// A gatedJail is a user's jail, on a network of the test's own.
type gatedJail struct {
	*testenv.User
	t   *testing.T
	net *testnet.Network
	rt  *runtime.Runtime
}

func inGatedJail(t *testing.T, test func(*testing.T, *gatedJail)) {
	t.Parallel()
	needPrograms(t, "curl")
	testnet.Isolated(t, func(t *testing.T, n *testnet.Network) {
		testenv.NeedJail(t)
		j := &gatedJail{User: testenv.NewUser(t), t: t, net: n}
		j.Environ = append(j.Environ, "SSL_CERT_FILE="+n.CAFile)
		test(t, j)
	})
}

func needPrograms(t testing.TB, names ...string) {
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skip(name, "is not installed")
		}
	}
}

func (j *gatedJail) set(settings string) { j.Configure("terminal: {" + settings + "}") }

func (j *gatedJail) run(text string) runtime.Result {
	j.t.Helper()
	if j.rt == nil {
		j.rt = j.Open()
	}
	return run(j.t, j.rt, "jail", text)
}

func (j *gatedJail) prints(text, want string) {
	j.t.Helper()
	if result := j.run(text); strings.TrimSpace(result.Stdout) != want {
		j.t.Errorf("%s: got %+v, want %q", text, result, want)
	}
}

// refuses checks that a command fails of itself, with a notice that has all the words.
func (j *gatedJail) refuses(text string, words ...string) {
	j.t.Helper()
	result := j.run("timeout 20 bash -c '" + text + "'")
	if result.ExitCode == 0 || result.ExitCode == 124 || !hasNotice(result, words...) {
		j.t.Errorf("%s: got %+v, want a failure and a notice with %q", text, result, words)
	}
}

func hasNotice(result runtime.Result, words ...string) bool {
	return len(words) == 0 || slices.ContainsFunc(result.Notices, func(notice string) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(notice, word) })
	})
}

// sayHost answers each request with the host that it names.
var sayHost = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintln(w, r.Host) })

// serveLines greets each connection first, and then echoes it.
func serveLines(listener net.Listener, greeting string) {
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, greeting)
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
}

func readsLine(host string, port int) string {
	return fmt.Sprintf("exec 3<>/dev/tcp/%s/%d && read -r line <&3 && echo $line", host, port)
}

// gateways returns the pids of the gateways in this process's network namespace.
func gateways() (pids []int) {
	own, _ := os.ReadFile("/proc/self/net/route")
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		line, _ := os.ReadFile(file)
		dir := filepath.Dir(file)
		if routes, _ := os.ReadFile(dir + "/net/route"); strings.HasPrefix(string(line), uplink.GatewayName+"\x00") &&
			string(routes) == string(own) && descendsFromThisProcess(dir) {
			pids = append(pids, must(strconv.Atoi(filepath.Base(dir))))
		}
	}
	return pids
}

func descendsFromThisProcess(dir string) bool {
	status, _ := os.ReadFile(dir + "/status")
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ := strings.Cut(rest, "\n")
	return parent == strconv.Itoa(os.Getpid()) || parent != "" && descendsFromThisProcess("/proc/"+parent)
}

func TestGatewayReachesListedNamesOnly(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "mirror.example", "db.example", "other.example", "xn--bcher-kva.example")
		j.net.Name(testnet.Public, "a.b.cdn.example", "cdn.example")
		j.net.ServeWeb(t, sayHost)
		serveLines(j.net.Listen(t, 5432), "ready")
		j.set(`network_allow: [Mirror.Example., "*.cdn.example", "db.example:5432", bücher.example]`)

		j.prints("curl -sS https://mirror.example", "mirror.example")
		j.prints("curl -sS http://MIRROR.example.", "MIRROR.example.")
		j.prints("curl -sS https://a.b.cdn.example", "a.b.cdn.example")
		j.prints("curl -sS https://xn--bcher-kva.example", "xn--bcher-kva.example")
		j.prints(readsLine("db.example", 5432)+"; echo more >&3; read -r line <&3; echo $line", "ready\nmore")

		attempts := []struct{ text, named, entry string }{
			{"curl -sS https://other.example", "other.example", "other.example"},
			{"curl -sS https://cdn.example", "cdn.example", "cdn.example"},
			{": </dev/tcp/mirror.example/5432", "mirror.example:5432", "mirror.example:5432"},
			{": </dev/tcp/db.example/443", "db.example:443", "db.example"},
			{": </dev/tcp/10.77.0.2/443", "10.77.0.2:443", "10.77.0.2"},
		}
		var entries []string
		for _, attempt := range attempts {
			remedy := "`hermbox network allow " + attempt.entry + "`"
			j.refuses(attempt.text, attempt.named, "terminal.network_allow", remedy)
			entries = append(entries, strconv.Quote(attempt.entry))
		}
		if asked := j.net.Lookups(); slices.Contains(asked, "other.example") || slices.Contains(asked, "cdn.example") {
			t.Errorf("a refused name was looked up: %q", asked)
		}
		var logged []string
		for _, entry := range must(j.rt.Log(-1)) {
			if entry.Kind == "network" {
				logged = append(logged,
					fmt.Sprint(entry.Backend, " ", entry.Decision, " ", entry.Host, " ", entry.Port))
			}
		}
		for _, want := range []string{
			"jail allowed db.example 5432", "jail refused other.example 0", "jail refused 10.77.0.2 443",
		} {
			if !slices.Contains(logged, want) {
				t.Errorf("the log lacks %q: %q", want, logged)
			}
		}

		// The control: what each notice proposes is what it takes.
		j.set("network_allow: [" + strings.Join(entries, ", ") + "]")
		for _, attempt := range attempts {
			if result := j.run(attempt.text); result.ExitCode != 0 {
				t.Errorf("%s, once listed: %+v", attempt.text, result)
			}
		}
	})
}

func TestGatewayStartsWhenFirstNeeded(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.prints("echo no network", "no network")
		if pids := gateways(); len(pids) != 0 {
			t.Errorf("a command that used no network has the gateways %v", pids)
		}
		j.refuses("curl -sS https://mirror.example", "mirror.example", "terminal.network_allow")
		if pids := gateways(); len(pids) != 1 {
			t.Errorf("after a lookup the gateways are %v", pids)
		}
		if result := j.run("true"); len(result.Notices) != 0 || len(j.net.Lookups()) != 0 {
			t.Errorf("then came %+v, and the resolver has seen %q", result, j.net.Lookups())
		}
		if err := j.rt.Session("").Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		await(t, "the gateway ends with its sandbox", func() bool { return len(gateways()) == 0 })
	})
}

func TestALookupWaitsForAnAnswer(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "once.example", "denied.example", "unanswered.example")
		j.net.ServeWeb(t, sayHost)
		j.rt = j.Open()
		var asked []string
		call := command("jail", `for host in once once denied denied; do curl -s http://$host.example; done
			curl -s http://unanswered.example &>/dev/null & until [[ -e asked ]]; do sleep 0.01; done`)
		call.Ask = func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
			asked = append(asked, question.Host)
			switch question.Host {
			case "once.example":
				return runtime.Once, nil
			case "unanswered.example":
				j.Write(j.Project+"/asked", "")
				<-ctx.Done()
			}
			return runtime.Deny, nil
		}
		result := must(j.rt.Session("").Exec(t.Context(), call))
		if result.Stdout != "once.example\nonce.example\n" || hasNotice(result, "once.example") ||
			!hasNotice(result, "denied.example") || !hasNotice(result, "unanswered.example") {
			t.Errorf("got %+v", result)
		}
		if want := []string{"once.example", "denied.example", "unanswered.example"}; !slices.Equal(asked, want) {
			t.Errorf("the questions were %q", asked)
		}
		j.refuses("curl -sS http://once.example", "once.example")
	})
}

func TestGatewayJudgesWhereANameLeads(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		serveLines(j.net.Listen(t, 7000), "far")
		serveLines(must(net.Listen("tcp4", ":7000")), "this machine")
		j.net.Name(testnet.Private, "private.cdn.example")
		j.net.Name(testnet.Own, "own.example")
		j.net.Name(netip.MustParseAddr("127.0.0.1"), "loopback.example")
		const names = `"*.cdn.example:7000", "own.example:7000", "loopback.example:7000"`

		j.set("network_allow: [" + names + "]")
		j.refuses(readsLine("private.cdn.example", 7000), "private address", "allow private.cdn.example:7000`")
		j.refuses(readsLine("own.example", 7000), "this machine", "allow 10.77.0.1:7000`")
		j.refuses(readsLine("loopback.example", 7000), "this machine", "allow 127.0.0.1:7000`")
		j.refuses(readsLine("localhost", 7000))

		j.set("network_allow: [" + names + `, "private.cdn.example:7000", "10.77.0.1:7000", "localhost:7000"]`)
		j.prints(readsLine("private.cdn.example", 7000), "far")
		for _, host := range []string{"own.example", "10.77.0.1", "loopback.example", "localhost", "127.0.0.1"} {
			j.prints(readsLine(host, 7000), "this machine")
		}

		// A name that changes its answer after the check is still dialled where it was checked.
		j.net.Name(testnet.Public, "rebound.cdn.example")
		j.prints("getent hosts rebound.cdn.example >/dev/null && echo found", "found")
		j.net.Name(testnet.Own, "rebound.cdn.example")
		j.prints(readsLine("rebound.cdn.example", 7000), "far")
	})
}

func TestGatewayLeavesTheJailItsOwnPorts(t *testing.T) {
	needPrograms(t, "perl")
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "db.example")
		serveLines(j.net.Listen(t, 5432), "outside")
		serveLines(j.net.Listen(t, 5433), "outside")
		j.Write(j.Project+"/serve.pl", `use IO::Socket::INET;
			my $server = IO::Socket::INET->new(LocalPort => $ARGV[0], Listen => 5) or die $!;
			IO::Socket::INET->new(LocalPort => 53, Proto => "udp") or die $!;
			exit if fork;
			close STDOUT; close STDERR;
			while (my $client = $server->accept) { print $client "inside\n" }`)

		// One server starts after the gateway's listener, and one before.
		j.set(`network_allow: ["db.example:5432"]`)
		j.prints("perl serve.pl 5432 && perl serve.pl 5433 && echo serving", "serving")
		j.set(`network_allow: ["db.example:5432", "db.example:5433"]`)
		for _, port := range []int{5432, 5433} {
			j.prints(readsLine("db.example", port), "outside")
			j.prints(readsLine("localhost", port), "inside")
		}
	})
}

func TestGatewayKeepsAConnectionToItsHost(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "listed.example", "neighbour.example")
		j.net.ServeWeb(t, sayHost)
		go http.Serve(j.net.Listen(t, 8080), sayHost) //nolint:errcheck // it ends with the test
		attempts := []string{
			"curl -sSf --connect-to ::listed.example: https://neighbour.example",
			"curl -sSf --connect-to ::listed.example: http://neighbour.example",
			"curl -sSf --connect-to ::listed.example: http://neighbour.example:8080",
			// The second request of one connection.
			`curl -sSf -o /dev/null http://listed.example --next -f -H "Host: neighbour.example" http://listed.example`,
		}
		j.set(`network_allow: [listed.example, "listed.example:8080"]`)
		for _, text := range attempts {
			j.refuses(text, "another host, neighbour.example")
		}
		j.set(`network_allow: [listed.example, "listed.example:8080", neighbour.example, "neighbour.example:8080"]`)
		for _, text := range attempts {
			if result := j.run(text); !strings.HasPrefix(result.Stdout, "neighbour.example") {
				t.Errorf("%s, once listed: %+v", text, result)
			}
		}
	})
}

func TestGatewayCutsWhatIsWithdrawn(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "kept.example", "withdrawn.example", "last.example")
		serveLines(j.net.Listen(t, 7000), "ready")
		j.Write(j.Project+"/hold", `exec 3<>/dev/tcp/$1/7000; read -r <&3; mkfifo $1; exec 4<>$1; (
			read -r <&4; trap '' PIPE; echo open >&3; read -r line <&3; echo ${line:-cut} >$1.out) &>/dev/null &`)
		const ask = `echo >%s; until [[ -s %[1]s.out ]]; do sleep 0.01; done; cat %[1]s.out`

		j.set(`network_allow: ["kept.example:7000", "withdrawn.example:7000"]`)
		j.prints("bash hold kept.example; bash hold withdrawn.example; echo held", "held")
		j.set(`network_allow: ["kept.example:7000"]`)
		j.prints(fmt.Sprintf(ask, "withdrawn.example"), "cut")
		j.prints(fmt.Sprintf(ask, "kept.example"), "open")
		j.set("")
		j.refuses(readsLine("kept.example", 7000), "kept.example")

		// The next command may run in another jail.
		j.set(`network_allow: ["last.example:7000"]`)
		j.prints("bash hold last.example; echo held", "held")
		j.set("jail_network: true")
		j.prints(fmt.Sprintf(ask, "last.example"), "cut")
	})
}

func TestGatewayIsStartedAgain(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.Environ = append(j.Environ, "SERVICE_TOKEN="+boundToken)
		j.net.Name(testnet.Private, "api.example")
		j.net.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintln(w, r.Header.Get("Token") == boundToken)
		}))
		j.set("network_credentials: {SERVICE_TOKEN: [api.example]}")
		// It has the stand-in and a copy of the certificates from before, as a long-lived program does.
		j.Write(j.Project+"/client", `cp "$SSL_CERT_FILE" roots; for i in 1 2; do
			until [[ -e go$i ]]; do sleep 0.01; done
			curl -sS --cacert roots -H "Token: $SERVICE_TOKEN" https://api.example &>said; mv said said$i; done`)
		j.prints(`bash client &>/dev/null & until [[ -s roots ]]; do sleep 0.01; done; echo started`, "started")

		killed := gateways()
		if len(killed) != 1 || syscall.Kill(killed[0], syscall.SIGKILL) != nil {
			t.Fatalf("the gateways are %v", killed)
		}
		await(t, "the gateway ends", func() bool { return !slices.Contains(gateways(), killed[0]) })
		j.Write(j.Project+"/go1", "")
		var said []byte
		await(t, "the first request ends", func() bool {
			said, _ = os.ReadFile(j.Project + "/said1")
			return said != nil
		})
		if !strings.Contains(string(said), "Could not resolve") {
			t.Errorf("with no gateway a request gave %s", said)
		}
		j.prints("touch go2; until [[ -e said2 ]]; do sleep 0.01; done; cat said2", "true")
	})
}

func TestJobsKeepTheirNetwork(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "mirror.example")
		j.net.ServeWeb(t, sayHost)
		j.set("network_allow: [mirror.example]")
		job := command("jail", `until [[ -e go ]]; do sleep 0.01; done
			curl -s http://other.example; curl -sS https://mirror.example &>said; mv said done`)
		job.Background = true
		starter := j.Open()
		must(starter.Session("").Exec(t.Context(), job))
		if err := starter.Close(); err != nil {
			t.Fatal(err)
		}

		j.Write(j.Project+"/go", "")
		var said []byte
		await(t, "the job ends", func() bool {
			said, _ = os.ReadFile(j.Project + "/done")
			return said != nil
		})
		if string(said) != "mirror.example\n" {
			t.Errorf("the job got %s", said)
		}
		if result := j.run("true"); !hasNotice(result, "in the background", "other.example") {
			t.Errorf("the next command gave %+v", result)
		}
		if !slices.ContainsFunc(must(j.rt.Log(-1)), func(e runtime.LogEntry) bool {
			return e.Host == "other.example"
		}) {
			t.Error("the job's refusal is not in the log")
		}
	})
}

func TestGatewayUsesTheUsersProxy(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		// Only the proxy knows the names behind it.
		j.net.Name(testnet.Private, "proxy.example", "direct.example", "private.cdn.example")
		j.net.ServeWeb(t, sayHost)
		serveLines(j.net.Listen(t, 7000), "ready")
		var mu sync.Mutex
		var asked []string
		go http.Serve(j.net.Listen(t, 3128), //nolint:errcheck // it ends with the test
			http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				mu.Lock()
				asked = append(asked, r.Method+" "+r.RequestURI+" "+r.Header.Get("Proxy-Authorization"))
				mu.Unlock()
				if r.Method != http.MethodConnect {
					fmt.Fprintln(w, "from the proxy")
					return
				}
				server := must(net.Dial("tcp", "10.77.0.2:443"))
				client, _, _ := http.NewResponseController(w).Hijack()
				defer client.Close()
				fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
				go io.Copy(server, client) //nolint:errcheck // the client sees it
				_, _ = io.Copy(client, bufio.NewReader(server))
			}))
		j.Environ = append(j.Environ, "HTTPS_PROXY=http://me:pw@proxy.example:3128", "http_proxy=proxy.example:3128",
			"NO_PROXY=direct.example", "SERVICE_TOKEN="+boundToken)
		j.set(`network_allow: [behind.example, direct.example, "*.cdn.example", "proxy.example:7000"], ` +
			"network_credentials: {SERVICE_TOKEN: [api.example]}")

		j.prints("env | grep -ci _proxy", "0")
		for _, host := range []string{"behind.example", "api.example", "direct.example"} {
			j.prints("curl -sS https://"+host, host)
		}
		j.prints("curl -sS http://behind.example/path", "from the proxy")
		j.prints(readsLine("proxy.example", 7000), "ready") // what is neither TLS nor HTTP goes directly
		j.refuses("curl -sS https://other.example", "other.example")
		j.refuses("curl -sS https://private.cdn.example", "private address")
		mu.Lock()
		defer mu.Unlock()
		if want := []string{
			"CONNECT behind.example:443 Basic bWU6cHc=", "CONNECT api.example:443 Basic bWU6cHc=",
			"GET http://behind.example/path ",
		}; !slices.Equal(asked, want) {
			t.Errorf("the proxy was asked %q", asked)
		}
	})
}

func TestGatewayIsTheJailsResolverWhateverTheHostHas(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, sayHost)
		j.Write(j.Home+"/nsswitch.conf", "passwd: files\nhosts: resolve [!UNAVAIL=return] files\n")
		if err := syscall.Mount(j.Home+"/nsswitch.conf", "/etc/nsswitch.conf", "", syscall.MS_BIND, ""); err != nil {
			t.Fatal(err)
		}
		// This is the test's own copy, and the only place that knows the name.
		if err := os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n10.77.0.2 mirror.example\n"), 0); err != nil {
			t.Fatal(err)
		}
		j.set("network_allow: [mirror.example]")
		j.prints("curl -sS https://mirror.example", "mirror.example")
		j.prints("ls -d /var/run/nscd /run/systemd/resolve 2>/dev/null | wc -l", "0")
	})
}

func TestGatewayLimitsConnectionsAndItsLog(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Private, "db.example")
		j.net.ServeWeb(t, sayHost)
		serveLines(j.net.Listen(t, 7000), "ready")
		j.set(`network_allow: ["db.example:7000", db.example]`)

		header := func(size int) string {
			return fmt.Sprintf(`curl -so /dev/null -w '%%{http_code}' -H "Big: $(printf %%0%dd)" db.example`, size)
		}
		j.prints(header(60_000), "200")
		j.prints(header(80_000), "431")

		result := j.run(`for i in {1..300}; do : </dev/tcp/name$i.example/80; done 2>/dev/null`)
		refusals := slices.DeleteFunc(must(j.rt.Log(-1)), func(e runtime.LogEntry) bool {
			return e.Decision != "refused"
		})
		if len(result.Notices) != 11 || len(refusals) < 121 || len(refusals) > 2*121 { // a minute may have passed
			t.Errorf("300 names gave %d notices and %d entries", len(result.Notices), len(refusals))
		}

		result = j.run(`ulimit -n 2048; for ((n = 0; n < 1100; n++)); do
			exec {fd}<>/dev/tcp/db.example/7000 && read -r <&$fd || break; done; echo $n`)
		if result.Stdout != "1024\n" || !hasNotice(result, "1024 connections") {
			t.Errorf("opening connections gave %+v", result)
		}
	})
}

func TestRulesAreNeverIgnored(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, full bool) {
		testenv.NeedJail(t)
		u := testenv.NewUser(t)
		rt := u.Open()
		for settings, want := range map[string]map[bool]string{
			"network_allow: [a.example]":                                {false: "no namespaces"},
			"network_credentials: {A_TOKEN: [a.example]}":               {false: "no namespaces"},
			"jail_network: true, network_allow: [a.example]":            {true: "jail_network", false: "jail_network"},
			"jail_network: true, network_credentials: {A: [a.example]}": {true: "jail_network", false: "jail_network"},
			"jail_network: true":                                        {},
		} {
			u.Configure("terminal: {" + settings + "}")
			_, err := rt.Session("").Exec(t.Context(), command("jail", "true"))
			if (err == nil) != (want[full] == "") || err != nil && !strings.Contains(err.Error(), want[full]) {
				t.Errorf("with %s: got %v, want %q", settings, err, want[full])
			}
		}
	})
}

func TestTheOldestNameMakesRoom(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		for i := range 1025 {
			j.net.Name(testnet.Public, fmt.Sprintf("n%d.cdn.example", i))
		}
		serveLines(j.net.Listen(t, 7000), "ready")
		j.set(`network_allow: ["*.cdn.example:7000"]`)
		addresses := strings.Fields(j.run(`getent ahostsv4 n{0..1024}.cdn.example | awk '/STREAM/ {print $1}'`).Stdout)
		if len(addresses) != 1025 {
			t.Fatalf("%d names were found", len(addresses))
		}
		j.refuses(readsLine(addresses[0], 7000))
		j.prints(readsLine(addresses[1], 7000), "ready")
		j.prints(readsLine("n0.cdn.example", 7000), "ready")
	})
}
