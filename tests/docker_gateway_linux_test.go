package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/internal/uplink"
	"github.com/hermbox/hermbox/runtime"
)

const (
	allowDatabase = `network_allow: ["db.corp.example:5432"]`
	bindToAPI     = "network_credentials: {CORP_TOKEN: [api.corp.example]}"
)

// onlyGateway returns the pid of the gateway in the test's own network.
func onlyGateway(t *testing.T) int {
	t.Helper()
	ownNetwork := must(os.Readlink("/proc/self/ns/net"))
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		// It may have ended.
		command, _ := os.ReadFile(dir + "/cmdline")
		network, _ := os.Readlink(dir + "/ns/net")
		if network == ownNetwork && strings.HasPrefix(string(command), uplink.GatewayName+"\x00") {
			return must(strconv.Atoi(filepath.Base(dir)))
		}
	}
	t.Fatal("there is no gateway")
	return 0
}

func (u *engineUser) sandboxID() string {
	return filepath.Base(filepath.Dir(must(filepath.Glob(u.Profile + "/hermbox/sandboxes/*/used"))[0]))
}

func (u *engineUser) inspect() container.InspectResponse {
	return must(u.engine.Client.ContainerInspect(u.t.Context(), u.sandboxID()))
}

// execThroughEngine returns what a command prints. Unlike hermbox, it starts no gateway.
func (u *engineUser) execThroughEngine(text string) string {
	api, options := u.engine.Client, container.ExecOptions{Cmd: []string{"bash", "-c", text}, AttachStdout: true}
	process := must(api.ContainerExecCreate(u.t.Context(), u.sandboxID(), options))
	stream := must(api.ContainerExecAttach(u.t.Context(), process.ID, container.ExecAttachOptions{}))
	defer stream.Close()
	var printed strings.Builder
	must(stdcopy.StdCopy(&printed, io.Discard, stream.Reader))
	return printed.String()
}

func wantGreeting(t *testing.T, what string, result runtime.Result) {
	t.Helper()
	if result.ExitCode != 0 || !strings.HasSuffix(strings.TrimSpace(result.Stdout), testnet.Greeting) {
		t.Errorf("%s: want the greeting; got %+v, error %v", what, result, result.Error)
	}
}

// wantNoGreeting is for a command that runs, and fails without waiting for a timeout.
func wantNoGreeting(t *testing.T, what string, result runtime.Result) {
	t.Helper()
	if result.Status != runtime.StatusOK || result.ExitCode == 0 || strings.Contains(result.Stdout, testnet.Greeting) {
		t.Errorf("%s: want a failure; got %+v, error %v", what, result, result.Error)
	}
}

// greetFrom is a command that needs only bash and cat.
func greetFrom(host string, port int) string { return fmt.Sprintf("cat </dev/tcp/%s/%d", host, port) }

// Each engine has a network of its own, so its gateway is the only one there.
func TestAContainerBehindTheGateway(t *testing.T) {
	t.Parallel()
	for name, start := range enginesToTest() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			withMirror(t, func(t *testing.T, m *mirror) {
				u := ordinaryEngineUser(t, start(t), []string{"curl", "tar"})
				m.employ(u.cliUser)
				wantOutput(t, u.exec("echo kept >/tmp/file; echo kept >~/file; id -u"), "1000")
				open := u.inspect()

				u.set(allowDatabase, bindToAPI)
				wantOutput(t, u.exec("cat /tmp/file ~/file"), "kept\nkept")
				gated := u.inspect()
				usesTheToken(t, u)
				reachesOnlyWhatIsListed(t, m, u)
				u.set(allowDatabase)
				outlastsItsCaller(t, u)
				recoversItsNetwork(t, u)
				if u.inspect().ID != gated.ID || gated.ID == open.ID {
					t.Error("only turning the rules on or off may replace the container")
				}

				gateway := onlyGateway(t)
				u.set()
				wantOutput(t, u.exec(`cat ~/file; echo "${SSL_CERT_FILE-}${CORP_TOKEN-}"`), "kept")
				if now := u.inspect(); now.HostConfig.NetworkMode != open.HostConfig.NetworkMode {
					t.Errorf("without the rules, the network is %s", now.HostConfig.NetworkMode)
				}
				awaitGone(t, strconv.Itoa(gateway))

				u.set(allowDatabase, "docker_extra_args: [--user, root]")
				cannotLeave(t, u)
				sandbox, gateway := u.sandboxID(), onlyGateway(t)
				if said, err := u.try("sessions", "purge", sandbox); err != nil || len(u.containers(sandbox)) > 0 {
					t.Errorf("a purge left %q: %v: %s", u.containers(sandbox), err, said)
				}
				awaitGone(t, strconv.Itoa(gateway))
			})
		})
	}
}

func usesTheToken(t *testing.T, u *engineUser) {
	wantGreeting(t, "curl, in an image with no certificates", u.exec(greetWithToken))
	// In two parts, which are not masked.
	parts := strings.Fields(u.exec(`echo "${CORP_TOKEN:0:20} ${CORP_TOKEN:20}"`).Stdout)
	if standIn := strings.Join(parts, ""); len(standIn) != len(mirrorToken) || standIn == mirrorToken {
		t.Errorf("the variable is %q", standIn)
	}
	wantOutput(t, u.exec(`grep -rls "PRIVATE KEY" "${SSL_CERT_FILE%/*}"
		grep -c -m1 "BEGIN CERTIFICATE" "$SSL_CERT_FILE"`), "1")
}

// reachesOnlyWhatIsListed tries what must fail, and then lists it as the control.
func reachesOnlyWhatIsListed(t *testing.T, m *mirror, u *engineUser) {
	list := func(entries string) { u.set("network_allow: [" + entries + "]") }
	list(`"db.corp.example:5432"`)
	wantGreeting(t, "a listed name and port", u.exec(greetFrom("db.corp.example", 5432)))
	unlisted := map[string]string{
		"db.corp.example:5433":             greetFrom("db.corp.example", 5433),
		"other.example:5432":               greetFrom("other.example", 5432),
		testnet.Private.String() + ":5432": greetFrom(testnet.Private.String(), 5432),
	}
	for entry, text := range unlisted {
		result := u.exec(text)
		wantNoGreeting(t, entry, result)
		host, _, _ := strings.Cut(entry, ":")
		wantNotice(t, result, host)
		wantNotice(t, result, "network_allow")
	}
	if slices.Contains(m.Lookups(), "other.example") {
		t.Error("a name that is not listed was looked up outside")
	}

	var entries []string
	for entry := range unlisted {
		entries = append(entries, fmt.Sprintf("%q", entry))
	}
	list(strings.Join(entries, ", "))
	for entry, text := range unlisted {
		wantGreeting(t, entry+", once listed", u.exec(text))
	}
	wantNoGreeting(t, "what is no longer listed", u.exec(greetFrom("db.corp.example", 5432)))
	if !slices.Contains(m.Lookups(), "other.example") {
		t.Error("the resolver did not see the name once it was listed")
	}

	list(`"*.cdn.example:5432"`)
	wantGreeting(t, "a wildcard at a public address", u.exec(greetFrom("eu.cdn.example", 5432)))
	if result := u.exec(greetFrom("inner.cdn.example", 5432)); result.Stdout != "" {
		t.Errorf("a wildcard led to a private address: %+v", result)
	}
	list(`"inner.cdn.example:5432"`)
	wantGreeting(t, "that name, listed exactly", u.exec(greetFrom("inner.cdn.example", 5432)))
}

func outlastsItsCaller(t *testing.T, u *engineUser) {
	u.exec("mkfifo ~/go")
	job := u.exec("read -r <~/go; "+greetFrom("db.corp.example", 5432), "--background").Job
	u.execThroughEngine("echo >~/go")
	said, err := u.try("jobs", "logs", "--follow", job)
	wantNoError(t, "following the job", err)
	wantWords(t, said, testnet.Greeting)
}

func recoversItsNetwork(t *testing.T, u *engineUser) {
	api, id, greet := u.engine.Client, u.sandboxID(), greetFrom("db.corp.example", 5432)
	wantWords(t, u.execThroughEngine(greet), testnet.Greeting)
	wantNoError(t, "killing the gateway", syscall.Kill(onlyGateway(t), syscall.SIGKILL))
	await(t, "its helper goes too", func() bool { return len(u.containers(id)) == 1 })
	if printed := u.execThroughEngine(greet + " || echo failed"); printed != "failed\n" {
		t.Errorf("with no gateway, got %q", printed)
	}
	wantGreeting(t, "after the gateway's death", u.exec(greet))

	for what, disturb := range map[string]func() error{
		"a restart": func() error { return api.ContainerRestart(t.Context(), id, container.StopOptions{}) },
		"a stop":    func() error { return api.ContainerStop(t.Context(), id, container.StopOptions{}) },
	} {
		gateway := onlyGateway(t)
		wantNoError(t, what, disturb())
		awaitGone(t, strconv.Itoa(gateway))
		wantGreeting(t, "after "+what, u.exec(greet))
	}
	await(t, "the container has one helper", func() bool { return len(u.containers(id)) == 2 })
}

// cannotLeave is for a container whose commands run as root.
func cannotLeave(t *testing.T, u *engineUser) {
	wantGreeting(t, "as root", u.exec(greetFrom("db.corp.example", 5432)))
	wantOutput(t, u.exec(`cd /sys/class/net
		for link in */; do (($(<$link/flags) & 1)) && echo $link; done; :`), "gateway0/\nlo/")
	for _, file := range []string{"/etc/resolv.conf", "/etc/hosts", "/run/hermbox-trust/file"} {
		if result := u.exec(": >>" + file); !strings.Contains(result.Stderr, "Read-only") {
			t.Errorf("writing %s: %+v", file, result)
		}
	}
	// The helper has capabilities, so its files and descriptors must be closed. The shell's own are the control.
	wantOutput(t, u.exec(`helper=$(grep -la '/hermbox-helpe[r].gateway' /proc/[0-9]*/cmdline)
		for process in "${helper%/*}" /proc/$$; do
			[[ -d $process ]] && { ls "$process/root/" >/dev/null; echo $?; }
		done`), "2\n0")
}

func TestAnEngineThatMayBeElsewhereRefusesTheRules(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.Environ = append(u.Environ, "DOCKER_HOST=tcp://"+testhost.NewRelay(t, "unix", u.engine.Socket).Address)
	cli := newCLIUser(t, u.User, nil)
	u.set(allowDatabase)
	result := cli.exec("echo ran")
	wantFailure(t, result, abi.Unsupported, "cannot be enforced in a container: the engine is reached over TCP")
	if result.Stdout != "" {
		t.Errorf("the command ran: %+v", result)
	}
	u.set()
	wantOutput(t, cli.exec("echo ran"), "ran")
}

// The other tests' program is built with cgo wherever there is a C compiler.
func TestAStaticProgramCanBeItsOwnHelper(t *testing.T) {
	t.Parallel()
	if !testenv.Thorough() {
		t.Skip("only thorough runs build a second program")
	}
	u := ordinaryEngineUser(t, testhost.Docker(t), withDevserver(t))
	u.program = filepath.Join(binDir, "hermbox-static")
	// Turning cgo off would do too, but would compile most packages again.
	build := exec.Command("go", "build", "-ldflags=-w -linkmode=external -extldflags=-static", "-o", u.program, "../cmd/hermbox")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	forwardsPorts(t, u.cliUser)
}
