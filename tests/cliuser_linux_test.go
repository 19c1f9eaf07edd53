package tests

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

// A cliUser does everything through the built program.
type cliUser struct {
	*testenv.User
	t    testing.TB
	attr *syscall.SysProcAttr
	// program, if set, stands in for the usual build.
	program string
	// devserver is that program's path in the sandbox.
	devserver string
}

func newCLIUser(t testing.TB, user *testenv.User, attr *syscall.SysProcAttr) *cliUser {
	u := &cliUser{User: user, t: t, attr: attr}
	t.Cleanup(func() { _ = u.command("sessions", "purge").Run() }) // the peers go too, in the end
	return u
}

func (u *cliUser) command(args ...string) *exec.Cmd {
	cmd := hermbox(u.User, args...)
	cmd.Path, cmd.SysProcAttr = cmp.Or(u.program, cmd.Path), u.attr
	return cmd
}

// try returns all that the program printed.
func (u *cliUser) try(args ...string) (string, error) {
	said, err := u.command(args...).CombinedOutput()
	return string(said), err
}

// exec returns the result of a command that may fail.
func (u *cliUser) exec(text string, flags ...string) (result runtime.Result) {
	u.t.Helper()
	cmd := u.command(append(append([]string{"exec", "--json", "--approve"}, flags...), "--", text)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	printed, _ := cmd.Output() // the result holds the status
	if err := json.Unmarshal(printed, &result); err != nil {
		u.t.Fatalf("%s: %v\n%s%s", text, err, printed, &stderr)
	}
	return result
}

// leastPrograms are shells, grep, and some of coreutils.
var leastPrograms = strings.Fields(`bash sh grep base64 cat dd env head id ls mkdir mkfifo mktemp mv rm sleep stat
	tail tee timeout touch wc`)

// enginesToTest has Podman only in thorough runs.
func enginesToTest() map[string]func(testing.TB) *testhost.Engine {
	engines := map[string]func(testing.TB) *testhost.Engine{"docker": testhost.Docker}
	if testenv.Thorough() {
		engines["podman"], engines["rootless"] = testhost.Podman, testhost.RootlessPodman
	}
	return engines
}

type engineUser struct {
	*cliUser
	engine *testhost.Engine
	image  string
}

// ordinaryEngineUser is nobody, with an image that has those programs too and names a user other than root.
func ordinaryEngineUser(t *testing.T, engine *testhost.Engine, programs []string) *engineUser {
	engine.Admit(t, 65534)
	user := ordinaryUser(t)
	user.Profile, user.Environ = user.Home+"/.hermes", append(user.Environ, engine.Env())
	u := &engineUser{engine: engine, image: fmt.Sprintf("hermbox-test:%x", rand.Uint64())}
	engine.AddImage(t, u.image, append(programs, leastPrograms...), "USER 1000")
	user.Configure("")
	u.cliUser = newCLIUser(t, user, asOrdinaryUser(user))
	u.devserver = "devserver"
	u.set()
	return u
}

func (u *engineUser) set(keys ...string) {
	u.Configure(withKeys(u.engine.Config(), append([]string{"docker_image: " + u.image}, keys...)))
}

// containers returns the names of the engine's containers that are named after a sandbox.
func (u *engineUser) containers(sandbox string) (names []string) {
	for _, c := range must(u.engine.Client.ContainerList(u.t.Context(), container.ListOptions{All: true})) {
		if strings.HasPrefix(c.Names[0], "/"+sandbox) {
			names = append(names, c.Names[0][1:])
		}
	}
	return names
}

func wantNoError(t testing.TB, what string, err error) {
	t.Helper()
	if err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

func needFullJail(t testing.TB) {
	t.Helper()
	if support := confine.Probe(); support.Kind != confine.Full {
		t.Skipf("this machine gives no full jail: %s %v", support.Why, support.Err)
	}
}
