package tests

import (
	"crypto/rand"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// BenchmarkOutput reads 1 GiB of a build log from the program, which masks 20 secrets in it,
// and straight from the command.
func BenchmarkOutput(b *testing.B) {
	u := testenv.NewUser(b)
	var env, log strings.Builder
	for i := range 20 {
		fmt.Fprintf(&env, "SERVICE%d_TOKEN=%s\n", i, rand.Text())
	}
	const size = 16 << 20
	for i := 0; log.Len() < size; i++ {
		fmt.Fprintf(&log, "ok  \texample.com/project/pkg%d\t%d.%03ds\tcoverage: %d%% of statements\n", i, i%7, i%1000, i%100)
	}
	u.Write(u.Profile+"/.env", env.String())
	u.Write(u.Project+"/log", log.String()[:size])

	text := "cat" + strings.Repeat(" log", 1<<30/size)
	drain := func(cmd *exec.Cmd) {
		cmd.Env, cmd.Dir = u.Environ, u.Project
		output := must(cmd.StdoutPipe())
		noError(b, cmd.Start())
		// Hidden from io.Discard, whose own loop reads 8 KiB at a time.
		n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{output}, make([]byte, 128<<10))
		if err := cmd.Wait(); err != nil || n != 1<<30 {
			b.Fatalf("%d bytes: %v", n, err)
		}
	}
	compare(b, func() { drain(hermbox(u, "exec", "--", text)) }, func() { drain(exec.Command("bash", "-c", text)) })
}

// BenchmarkCrowdedProfile compares a profile of 100 enabled plugins and 1,000 sessions with a new one.
func BenchmarkCrowdedProfile(b *testing.B) {
	crowded, empty := author{testenv.NewUser(b)}, testenv.NewUser(b)
	for i := range 100 {
		name := fmt.Sprint("box", i)
		manifest := fmt.Sprintf(`{name: %s, version: 1.0.0, kind: backend, abi: 1, transport: simple,
settings: {url: {type: url, default: "https://api.example"}, region: {type: string}},
capabilities: {http: [{origin: "{url}", allow: ["POST /v1/boxes", "POST /v1/boxes/*/exec", "DELETE /v1/boxes/*"],
  credential: {env: BOX%d_TOKEN, header: Authorization}, reason: Runs commands}]}}`, name, i)
		crowded.Write(crowded.Project+"/box.wasm", string(must(plugins.Pack([]byte(idleModule), []byte(manifest)))))
		crowded.hermbox("plugins", "install", "box.wasm")
		crowded.hermbox("plugins", "enable", name, "--yes")
	}
	crowdedRuntime, emptyRuntime := crowded.Open(), empty.Open()
	for i := range 1000 {
		must(crowdedRuntime.Session(fmt.Sprint(i)).Exec(b.Context(), command("", "export N=1")))
	}
	b.Run("resident", func(b *testing.B) {
		compare(b, func() { output(b, crowdedRuntime, "", "/bin/true") }, func() { output(b, emptyRuntime, "", "/bin/true") })
	})
	b.Run("program", func(b *testing.B) {
		run := func(u *testenv.User) func() { return func() { succeed(b, hermbox(u, "exec", "--", "/bin/true")) } }
		compare(b, run(crowded.User), run(empty))
	})
}
