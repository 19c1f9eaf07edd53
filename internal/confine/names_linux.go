package confine

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/runtime/backend"
)

// rewriters give a full jail its own versions of some of the system's files.
var rewriters = map[string]func(original string, access backend.Access) string{
	"/etc/hosts":  rewriteHosts,
	"/etc/passwd": rewritePasswd,

	"/etc/resolv.conf":   rewriteResolvConf,
	"/etc/nsswitch.conf": rewriteNsswitch,
}

// rewriteHosts has localhost and the machine's name lead to a private loopback.
func rewriteHosts(original string, access backend.Access) string {
	if access.Network {
		return original
	}
	hosts := "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
	machine, err := os.Hostname()
	if err == nil && machine != "localhost" {
		hosts += fmt.Sprintf("127.0.0.1 %s\n::1 %[1]s\n", machine)
	}
	for line := range strings.Lines(original) {
		line, _, _ = strings.Cut(line, "#")
		words := slices.DeleteFunc(strings.Fields(line), func(word string) bool {
			return word == machine || word == "localhost"
		})
		if len(words) > 1 && staysInJail(words[0]) {
			hosts += strings.Join(words, " ") + "\n"
		}
	}
	return hosts
}

// staysInJail is false of an address that only the gateway can reach, which must be asked for its name.
func staysInJail(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && !address.IsGlobalUnicast()
}

// rewritePasswd gives the user the sandbox's home, for programs such as Java and ssh that ignore
// $HOME. A user who is known only to a directory service gets an entry.
func rewritePasswd(original string, access backend.Access) string {
	if access.Home == "" || strings.ContainsAny(access.Home, ":\n") {
		return original
	}
	const uidField, homeField, fieldCount = 2, 5, 7
	uid := strconv.Itoa(os.Getuid())
	lines := strings.Split(strings.TrimSuffix(original, "\n"), "\n")
	for i, line := range lines {
		if fields := strings.Split(line, ":"); len(fields) == fieldCount && fields[uidField] == uid {
			fields[homeField] = access.Home
			lines[i] = strings.Join(fields, ":")
			return strings.Join(lines, "\n") + "\n"
		}
	}
	own := fmt.Sprintf("user%s:x:%[1]s:%d::%s:/bin/sh", uid, os.Getgid(), access.Home)
	return strings.Join(append(lines, own), "\n") + "\n"
}
