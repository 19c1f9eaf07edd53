package confine

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/internal/paths"
)

// systemPaths can be read by every command, apart from the credentials in them. Some are
// there because they may be links that lead out of the others.
var systemPaths = strings.Fields(`
	/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /snap /etc /sys /proc
	/nix/store /nix/var/nix/profiles /gnu/store /run/current-system /var/lib/snapd/snap
	/etc/resolv.conf /etc/hosts /etc/localtime
	/var/lib/dpkg /var/lib/apt /var/cache/apt /var/lib/rpm /var/lib/dnf /var/lib/pacman /var/db/pkg /var/db/xbps
	/var/lib/alternatives /var/lib/ca-certificates /var/lib/gems /var/lib/ghc /var/lib/texmf
	/var/lib/aspell /var/lib/dictionaries-common /var/cache/fontconfig /var/cache/man`)

// devices can be read and written.
var devices = strings.Fields("/dev/null /dev/zero /dev/full /dev/random /dev/urandom")

// credentialPaths are closed whatever their mode, and before they exist. ssh_config.d holds no
// secret, but ssh refuses to start if it finds a file there that seems not to be root's.
var credentialPaths = strings.Fields(`
	/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/security/opasswd /etc/sudoers /etc/sudoers.d
	/etc/hermes /etc/credstore /etc/credstore.encrypted /etc/ssl/private /etc/pki/tls/private /etc/letsencrypt
	/etc/ssh/ssh_config.d /etc/apt/auth.conf /etc/apt/auth.conf.d /etc/pki/entitlement /etc/docker/certs.d
	/etc/kubernetes /etc/rancher /etc/wireguard /etc/openvpn /etc/ipsec.secrets /etc/wpa_supplicant /etc/netplan
	/etc/NetworkManager/system-connections /etc/ppp /etc/boto.cfg
	/sys/firmware /sys/fs/bpf /sys/fs/pstore /sys/kernel/debug /sys/kernel/tracing /sys/kernel/config`)

// credentialNames close a file anywhere in /etc.
var credentialNames = strings.Fields("*.key *_key *.keytab *.env *.secret *secrets *credentials *htpasswd *netrc")

// configPatterns match the files that anyone may read and that often hold a token all the
// same. One is closed while it does.
var configPatterns = strings.Fields(`
	/etc/environment /etc/profile.d/* /etc/default/* /etc/sysconfig/* /etc/fstab /etc/gitconfig /etc/wgetrc
	/etc/pip.conf /etc/xdg/pip/pip.conf /etc/uv/uv.toml /etc/conda/.condarc /etc/conda/condarc /etc/gemrc
	/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc /etc/yarnrc /etc/maven/settings.xml /etc/nix/nix.conf
	/etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf /etc/apt/apt.conf.d/*
	/etc/yum.conf /etc/yum.repos.d/* /etc/dnf/dnf.conf /etc/apk/repositories /etc/pacman.conf
	/etc/docker/*.json /etc/containers/auth.json /etc/systemd/system/*.service /etc/systemd/system/*/*.conf`)

// tokenShapes are those that [credential.MaskShapes] does not know: npm's, Docker's and
// Maven's fields, and a token in the place of a URL's user.
var tokenShapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`_(auth|authToken|password) *=|"auth" *:|<password>[^<$]*\d|://[\w.-]{20,}@`)
})

// InSystem reports whether a clean path is in one of the system's directories, which every
// confined command may read but for what is hidden.
func InSystem(path string) bool { return paths.WithinAny(path, systemPaths) }

// isCredential reports whether a file or directory of the system is to be closed. In /etc that is
// also whatever not everybody may read, since root and members of groups could.
func isCredential(path string) bool {
	if slices.Contains(credentialPaths, path) {
		return true
	}
	if !paths.Within(path, "/etc") && !paths.Within(path, "/usr") {
		return false
	}
	isConfig := matchesAny(configPatterns, path)
	if !isConfig && !paths.Within(path, "/etc") {
		return false
	}
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.Mode()&fs.ModeSymlink != 0:
		return false
	case info.Mode()&0o004 == 0:
		return true
	case !info.Mode().IsRegular():
		return false
	}
	return matchesAny(credentialNames, filepath.Base(path)) || isConfig && holdsToken(path)
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name) // the patterns are well formed
		return matched
	})
}

func holdsToken(path string) bool {
	content, _ := os.ReadFile(path) // commands could not read it either
	for line := range strings.Lines(string(content)) {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		if credential.MaskShapes(line, "") != line || tokenShapes().MatchString(line) {
			return true
		}
	}
	return false
}

// findCredentials returns the paths for which [isCredential] holds.
func findCredentials() []string {
	found := slices.Clone(credentialPaths)
	_ = filepath.WalkDir("/etc", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink || !isCredential(path) {
			return nil //nolint:nilerr // commands could not list it either
		}
		found = append(found, path)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	for _, path := range configPatterns {
		if !paths.Within(path, "/etc") && isCredential(path) {
			found = append(found, path)
		}
	}
	return found
}
