package tests

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// withRust puts a toolchain that can build modules first on the author's PATH.
func (a author) withRust() {
	const target = "/lib/rustlib/wasm32-unknown-unknown"
	own, _ := exec.Command("rustc", "--print", "sysroot").Output() // there may be none
	for _, root := range []string{os.Getenv("HERMBOX_TEST_RUST"), strings.TrimSpace(string(own))} {
		if _, err := os.Stat(root + target); root != "" && err == nil {
			a.Environ = append(a.Environ, "PATH="+filepath.Join(root, "bin")+":"+os.Getenv("PATH"), "CARGO_NET_OFFLINE=true")
			return
		}
	}
	a.T.Skip("Rust with the target wasm32-unknown-unknown is not installed")
}

// The steps are those of the scaffold's README.
func TestRustPluginFromNothingToPassing(t *testing.T) {
	t.Parallel()
	a := newAuthor(t)
	a.withRust()
	cargo := func(args string) { a.exits(0, a.command("sh", "-c", "cargo "+args)) }
	a.hermbox("plugins", "new", "--lang", "rust", "mybox")
	a.Project += "/mybox"
	a.hermbox("plugins", "build")
	a.hermbox("plugins", "audit", "mybox.wasm", "--fail-on", "high")
	cargo("build --example fake")

	a.Environ = append(a.Environ, "MYBOX_TOKEN="+pluginToken)
	fake := a.command("target/debug/examples/fake", "0")
	printed := bufio.NewReader(must(fake.StdoutPipe()))
	a.background(fake)
	url := strings.TrimSpace(must(printed.ReadString('\n')))
	checks := "doctor|every byte|lifecycle"
	if testenv.Thorough() {
		checks = pluginsOwnChecks
		cargo("test")
		cargo("fmt --check")
		cargo("clippy --all-targets -- --deny warnings")
	}
	a.hermbox("plugins", "test", "mybox.wasm", "--set", "url="+url, "--run", checks)
}
