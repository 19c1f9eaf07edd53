package confine

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// systemPatterns match what programs need in order to start, and nothing that
// commonly holds a secret. Landlock keeps other processes' environment, memory and
// descriptors out of reach although /proc is here.
const systemPatterns = `
	/usr /bin /sbin /lib /lib32 /lib64 /libx32 /opt /nix/store /snap
	/proc /sys/devices/system/cpu /sys/fs/cgroup /sys/kernel/mm/transparent_hugepage
	/etc/alternatives /etc/ld.so.* /etc/ld-musl-*
	/etc/passwd /etc/group /etc/nsswitch.conf
	/etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols
	/etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/debian_version
	/etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies
	/etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/openssl.cnf
	/etc/profile /etc/bash.bashrc /etc/inputrc /etc/terminfo /etc/fonts /etc/magic /etc/mime.types
	/etc/gitconfig /etc/perl /etc/python3* /etc/java-*`

// replacedFiles returns those of the files above that a running system replaces by renaming.
func replacedFiles(network bool) []string {
	files := []string{"/etc/passwd", "/etc/group", "/etc/ld.so.cache"}
	if network {
		files = append(files, "/etc/resolv.conf", "/etc/hosts")
	}
	return files
}

// devices can be read and written.
const devices = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom"

// InSystem reports whether a clean path is in one of the system's directories, which every
// confined command may read but for what is hidden.
func InSystem(path string) bool {
	return slices.ContainsFunc(strings.Fields(systemPatterns), func(dir string) bool { return paths.Within(path, dir) })
}

// systemPaths returns the system's files and directories, less the hidden ones.
func systemPaths(hidden []string) (readable []string) {
	for pattern := range strings.FieldsSeq(systemPatterns) {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, match := range matches {
			if path, err := filepath.EvalSymlinks(match); err == nil {
				readable = append(readable, around(path, hidden)...)
			}
		}
	}
	return readable
}

// around returns paths that together cover root but no hidden path. Landlock can
// only allow, so a profile in /opt/data costs a rule for each of its neighbours.
func around(root string, hidden []string) (covering []string) {
	if slices.Contains(hidden, root) {
		return nil
	}
	if !slices.ContainsFunc(hidden, func(path string) bool { return paths.Within(path, root) }) {
		return []string{root}
	}
	entries, _ := os.ReadDir(root) // what cannot be listed stays closed
	for _, entry := range entries {
		if entry.Type()&os.ModeSymlink == 0 {
			covering = append(covering, around(filepath.Join(root, entry.Name()), hidden)...)
		}
	}
	return covering
}
