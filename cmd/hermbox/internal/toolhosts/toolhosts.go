// Package toolhosts finds the hosts that the user's own tools are set to use, by asking them. So
// company mirrors are found, and hermbox needs no list of registries.
//
// The tools run unconfined, so none is started in the project or from it: a jailed command may have
// left a package, a version file or a program there.
package toolhosts

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
)

// Variables are those besides PATH and HOME that the tools take their settings from.
var Variables = strings.Fields(`XDG_CONFIG_HOME NPM_CONFIG_REGISTRY npm_config_registry NPM_CONFIG_USERCONFIG
	GOPROXY GOSUMDB GOENV PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_CONFIG_FILE PYENV_ROOT CARGO_HOME`)

// An Offer is the entries for terminal.network_allow that one tool needs.
type Offer struct {
	Tool  string
	Hosts []string
	// FromProject is true if a command could have named the hosts.
	FromProject bool
}

// Find asks each tool that is installed. env is theirs, and project is the workspace.
func Find(ctx context.Context, env []string, project string) []Offer {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	u := newUser(ctx, env, project)
	sources := []struct {
		offer Offer
		urls  func() []string
	}{
		{Offer{Tool: "npm"}, u.npm},
		{Offer{Tool: "pip"}, u.pip},
		{Offer{Tool: "Go"}, u.golang},
		{Offer{Tool: "Cargo"}, u.cargo},
		{Offer{Tool: "this project's git remotes", FromProject: true}, u.remotes},
	}
	offers := make([]Offer, len(sources))
	var asking sync.WaitGroup
	for i, source := range sources {
		offers[i] = source.offer
		asking.Go(func() { offers[i].Hosts = entriesOf(source.urls()) })
	}
	asking.Wait()
	return slices.DeleteFunc(offers, func(offer Offer) bool { return len(offer.Hosts) == 0 })
}

// entriesOf keeps only the host of each URL, and so drops any password.
func entriesOf(urls []string) (entries []string) {
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil || u.Scheme != "https" && u.Scheme != "http" {
			continue
		}
		host := strings.TrimSuffix(strings.TrimSuffix(u.Host, ":443"), ":80")
		if rule, err := egress.ParseRule(host); err == nil && !rule.IsWildcard() &&
			!slices.Contains(entries, rule.String()) {
			entries = append(entries, rule.String())
		}
	}
	return entries
}

type user struct {
	ctx     context.Context
	env     map[string]string
	project string
}

func newUser(ctx context.Context, env []string, project string) user {
	u := user{ctx: ctx, project: project, env: map[string]string{"GOTOOLCHAIN": "local"}}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		u.env[name] = value
	}
	holdsHome := paths.Within(paths.Resolve(u.env["HOME"]), project) // then it is no jail's workspace
	trusted := slices.DeleteFunc(filepath.SplitList(u.env["PATH"]), func(dir string) bool {
		return !filepath.IsAbs(dir) || !holdsHome && (paths.Within(dir, project) ||
			paths.Within(paths.Resolve(dir), project))
	})
	u.env["PATH"] = strings.Join(trusted, string(filepath.ListSeparator))
	return u
}

// ask returns what a program prints, or "" if it is absent or fails.
func (u user) ask(program string, args ...string) string {
	for _, dir := range filepath.SplitList(u.env["PATH"]) {
		path, err := exec.LookPath(filepath.Join(dir, program))
		if err != nil {
			continue
		}
		cmd := exec.CommandContext(u.ctx, path, args...)
		cmd.Dir, cmd.WaitDelay = string(filepath.Separator), time.Second
		for name, value := range u.env {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
		output, _ := cmd.Output() // a tool that cannot say is not offered
		return string(output)
	}
	return ""
}

func urlsIn(text string) []string {
	return regexp.MustCompile(`https?://[^\s"',|\\]+`).FindAllString(text, -1)
}

func (u user) npm() (urls []string) {
	var settings map[string]any
	_ = json.Unmarshal([]byte(u.ask("npm", "config", "list", "--json", "--no-update-notifier")), &settings)
	for key, value := range settings {
		if text, ok := value.(string); ok && (key == "registry" || strings.HasSuffix(key, ":registry")) {
			urls = append(urls, text)
		}
	}
	slices.Sort(urls)
	return urls
}

// pipDefaults prints pip's own index, and the other host that its files come from.
const pipDefaults = `from pip._internal.models.index import PyPI
print(PyPI.simple_url, "https://" + PyPI.file_storage_domain)`

func (u user) pip() (urls []string) {
	hasIndex := false
	for line := range strings.Lines(u.ask("python3", "-m", "pip", "config", "list")) {
		key, value, _ := strings.Cut(line, "=")
		if strings.HasSuffix(key, "index-url") || strings.HasSuffix(key, "find-links") {
			urls = append(urls, urlsIn(value)...)
			hasIndex = hasIndex || strings.HasSuffix(key, ".index-url")
		}
	}
	if hasIndex {
		return urls
	}
	return append(urlsIn(u.ask("python3", "-c", pipDefaults)), urls...)
}

func (u user) golang() []string {
	proxies, sums, _ := strings.Cut(u.ask("go", "env", "GOPROXY", "GOSUMDB"), "\n")
	urls := urlsIn(proxies + " " + sums)
	// A database with no URL is at its name, which may be followed by a key.
	if name, _, _ := strings.Cut(strings.TrimSpace(sums), "+"); len(urlsIn(sums)) == 0 && strings.Contains(name, ".") {
		urls = append(urls, "https://"+name)
	}
	return urls
}

// cargo reads Cargo's files, since no stable command prints its settings. Each registry that it has
// used left a folder that is named after its host, with the address of its downloads inside.
func (u user) cargo() (urls []string) {
	home := u.env["CARGO_HOME"]
	if home == "" {
		home = filepath.Join(u.env["HOME"], ".cargo")
	}
	for _, name := range []string{"config.toml", "config"} {
		for line := range strings.Lines(readSmall(filepath.Join(home, name))) {
			key, value, _ := strings.Cut(line, "=")
			if key = strings.TrimSpace(key); key == "index" || key == "registry" {
				urls = append(urls, urlsIn(value)...)
			}
		}
	}
	used, _ := os.ReadDir(filepath.Join(home, "registry", "index")) // it may never have run
	for _, entry := range used {
		var index struct{ DL string }
		text := readSmall(filepath.Join(home, "registry", "index", entry.Name(), "config.json"))
		if end := strings.LastIndex(entry.Name(), "-"); end > 0 && json.Unmarshal([]byte(text), &index) == nil {
			urls = append(urls, "https://"+entry.Name()[:end], index.DL)
		}
	}
	return urls
}

func readSmall(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, 1<<20)) // a part still gives some hosts
	return string(content)
}

// remotes only has git read the configuration, which runs nothing that it names.
func (u user) remotes() (urls []string) {
	gitDir := "--git-dir=" + filepath.Join(u.project, ".git")
	for line := range strings.Lines(u.ask("git", gitDir, "config", "--local", "--get-regexp", `^remote\..*url$`)) {
		_, remote, _ := strings.Cut(strings.TrimSpace(line), " ")
		// A jail has no SSH key, so a remote over SSH is offered for HTTPS.
		if ssh := regexp.MustCompile(`^(?:ssh://)?[\w.-]+@([\w.-]+)[:/]`).FindStringSubmatch(remote); ssh != nil {
			remote = "https://" + ssh[1]
		}
		urls = append(urls, remote)
	}
	return urls
}
