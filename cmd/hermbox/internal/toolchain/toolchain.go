// Package toolchain finds what a user has installed under their home, where confined
// commands cannot see it.
package toolchain

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// An Offer is something to let confined commands have.
type Offer struct {
	Name string
	// Read holds paths under the home, as ~/....
	Read []string
	// Env points a tool at them, since the confined commands have another home.
	Env map[string]string
}

// Find returns the offers for a home directory. gitEnv is the environment in which to
// ask git who the user is.
func Find(ctx context.Context, home string, gitEnv []string) (offers []Offer) {
	in := func(path string) string { return filepath.Join(home, path) }
	// None of these holds a credential, as the rest of ~/.cargo may.
	for _, offer := range []Offer{
		// As a proxy, the module cache can be read-only and still be added to.
		{"Go programs and modules", []string{"~/go"}, map[string]string{"GOPROXY": "file://" + in("go/pkg/mod/cache/download") + ",direct"}},
		{"Go releases", []string{"~/sdk"}, nil},
		{"Node.js from nvm", []string{"~/.nvm"}, nil},
		{"Cargo's programs", []string{"~/.cargo/bin"}, nil},
		{"Rust from rustup", []string{"~/.rustup"}, map[string]string{"RUSTUP_HOME": in(".rustup")}},
		{"Python from pyenv", []string{"~/.pyenv"}, map[string]string{"PYENV_ROOT": in(".pyenv")}},
	} {
		if info, err := os.Stat(in(offer.Read[0][2:])); err == nil && info.IsDir() {
			offers = append(offers, offer)
		}
	}

	setting := func(key string) string {
		git := exec.CommandContext(ctx, "git", "config", "--global", "--includes", key)
		git.Env = gitEnv
		value, _ := git.Output() // without git or the key there is nothing to offer
		return strings.TrimSpace(string(value))
	}
	if name, email := setting("user.name"), setting("user.email"); name != "" && email != "" {
		offers = append(offers, Offer{Name: "git's name and email, " + name + " <" + email + ">", Env: map[string]string{
			"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_COMMITTER_NAME": name, "GIT_COMMITTER_EMAIL": email,
		}})
	}
	return offers
}
