package ssh

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

// parseDestination takes [user@]host[:port], with or without ssh:// in front.
func parseDestination(text string) (h hop, _ error) {
	malformed := errors.New("a host must be given as [USER@]HOST[:PORT]")
	text = strings.TrimPrefix(text, "ssh://")
	if at := strings.LastIndex(text, "@"); at >= 0 {
		if strings.Contains(text[:at], ":") {
			return hop{}, errors.New("a host cannot be given with a password")
		}
		user, err := url.PathUnescape(text[:at])
		if err != nil {
			return hop{}, malformed
		}
		h.user, text = user, text[at+1:]
	}
	h.alias = text
	if host, port, err := net.SplitHostPort(text); err == nil {
		h.alias = host
		if port != "" {
			if h.port, err = strconv.Atoi(port); err != nil {
				return hop{}, malformed
			}
			if err := checkPort(h.port); err != nil {
				return hop{}, err
			}
		}
	} else if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		h.alias = text[1 : len(text)-1]
	}
	h.alias = strings.Replace(h.alias, "%25", "%", 1) // an address's zone, as a URL has it
	return h, nil
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("%d is not a port", port)
	}
	return nil
}

func checkHost(name string) error { return checkName("host", name, "_-.:@%+") }

// checkUser allows the backslash of DOMAIN\user, but not at the end, where it would escape what follows.
func checkUser(name string) error {
	if strings.HasSuffix(name, `\`) {
		return fmt.Errorf("%.80q cannot be the name of a user", name)
	}
	return checkName("user", name, `_-.:@%+\`)
}

// checkName keeps a name from being an option, and from meaning anything in known_hosts or
// to the shell of a ProxyCommand or Match exec.
func checkName(what, name, punctuation string) error {
	unsafe := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(punctuation, r)
	}
	if name == "" || name[0] == '-' || name[0] == '\\' || strings.ContainsFunc(name, unsafe) {
		return fmt.Errorf("%.80q cannot be the name of a %s", name, what)
	}
	return nil
}
