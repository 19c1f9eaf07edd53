package ssh

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/builtin/ssh/internal/sshconfig"
	"github.com/hermbox/hermbox/internal/paths"
)

// applyPaths gives a hop its keys, agent and known hosts.
func (r *resolver) applyPaths(h hop, answer sshconfig.Answer) (_ hop, err error) {
	options := answer.Options
	identities := options["identityfile"]
	if len(identities) == 0 && h.key == "" {
		identities = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}
	}
	if h.identities, err = r.keyFiles(identities, h, answer); err != nil {
		return h, fmt.Errorf("IdentityFile: %w", err)
	}
	if h.certificates, err = r.keyFiles(options["certificatefile"], h, answer); err != nil {
		return h, fmt.Errorf("CertificateFile: %w", err)
	}

	switch agent := cmp.Or(options.First("identityagent"), "SSH_AUTH_SOCK"); {
	case agent == "SSH_AUTH_SOCK" || agent[0] == '$':
		h.agent = r.getenv(strings.TrimPrefix(agent, "$"))
	case agent != "none":
		h.agent = r.absolute(r.restoreTilde("identityagent", agent, answer))
	}

	h.knownHosts = r.hostFiles("userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2", answer)
	h.globalKnownHosts = r.hostFiles("globalknownhostsfile", "/etc/ssh/ssh_known_hosts", answer)
	return h, nil
}

// keyFiles expands paths that `ssh -G` prints as they were written.
func (r *resolver) keyFiles(written []string, h hop, answer sshconfig.Answer) (files []string, _ error) {
	for _, text := range written {
		if strings.EqualFold(text, "none") {
			continue
		}
		path, err := r.expand(text, h, answer)
		if err != nil {
			return nil, err
		}
		if strings.Contains(path, "${") {
			path = os.Expand(path, r.getenv)
		}
		files = append(files, r.absolute(path))
	}
	return files, nil
}

// hostFiles splits a list that `ssh -G` joins with spaces, though a path may hold one too.
func (r *resolver) hostFiles(option, fallback string, answer sshconfig.Answer) (files []string) {
	written := r.config.Files.Words(option)
	for word := range strings.SplitSeq(cmp.Or(answer.Options.First(option), fallback), " ") {
		startsPath := filepath.IsAbs(word) || strings.HasPrefix(word, "~") || slices.Contains(written, word)
		if startsPath || len(files) == 0 {
			files = append(files, word)
		} else {
			files[len(files)-1] += " " + word
		}
	}
	files = slices.DeleteFunc(files, func(path string) bool { return strings.EqualFold(path, "none") })
	for i, path := range files {
		files[i] = r.absolute(r.restoreTilde(option, path, answer))
	}
	return files
}

// restoreTilde puts ~ back where ssh has expanded it. ssh takes the home from the system's list of
// accounts, and hermbox takes it from HOME.
func (r *resolver) restoreTilde(option, path string, answer sshconfig.Answer) string {
	home := strings.TrimSuffix(answer.LocalHome, "/") + "/"
	rest, inHome := strings.CutPrefix(path, home)
	if !inHome || answer.LocalHome == "" {
		return path
	}
	for _, word := range r.config.Files.Words(option) {
		expanded := os.Expand(word, r.getenv)
		fixed, _, hasToken := strings.Cut(expanded, "%")
		if expanded == path || hasToken && strings.HasPrefix(fixed, home) && strings.HasPrefix(path, fixed) {
			return path // it was written in full
		}
	}
	return "~/" + rest
}

// absolute starts a relative path at the home. ssh starts it at the current directory, but
// then a project could supply the file.
func (r *resolver) absolute(path string) string {
	if rest, inHome := paths.CutHome(path); inHome {
		return filepath.Join(r.home, rest)
	}
	if named, ok := strings.CutPrefix(path, "~"); ok { // OpenSSH's ~user
		name, rest, _ := strings.Cut(named, "/")
		if account, err := user.Lookup(name); err == nil {
			return filepath.Join(account.HomeDir, rest)
		}
	}
	if filepath.IsAbs(path) || path == "/dev/null" {
		return path
	}
	return filepath.Join(r.home, path)
}

// expand replaces ssh's tokens.
func (r *resolver) expand(text string, h hop, answer sshconfig.Answer) (string, error) {
	if !strings.Contains(text, "%") {
		return text, nil
	}
	machine, _ := os.Hostname() // without a name, the file is not found
	shortMachine, _, _ := strings.Cut(machine, ".")
	jumps := answer.Options.First("proxyjump")
	lastJump, _ := parseDestination(jumps[strings.LastIndex(jumps, ",")+1:]) // there may be none
	tokens := map[string]string{
		"%": "%", "C": answer.Hash, "d": r.home, "h": h.host, "i": strconv.Itoa(os.Getuid()), "j": lastJump.alias,
		"k": cmp.Or(h.hostKeyAlias, h.alias), "L": shortMachine, "l": machine, "n": h.alias,
		"p": strconv.Itoa(h.port), "r": h.user, "u": r.localUser(),
	}
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(text, "%")
		expanded.WriteString(before)
		if !found {
			return expanded.String(), nil
		}
		value, known := tokens[after[:min(1, len(after))]]
		if !known {
			return "", fmt.Errorf("%%%.1s is not a token", after)
		}
		expanded.WriteString(value)
		text = after[1:]
	}
}
