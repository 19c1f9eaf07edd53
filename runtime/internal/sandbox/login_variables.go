package sandbox

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

// maxLoginSize bounds what is sent with every command, and leaves room in a simple backend's request.
const maxLoginSize = 16 << 10

// shellVariables describe one shell, or would change how bash runs a command.
const shellVariables = `_ BASH BASHOPTS BASHPID CDPATH ENV EUID EXECIGNORE FUNCNEST GLOBIGNORE HOME IFS OLDPWD
	POSIXLY_CORRECT PPID PS1 PS2 PS4 PWD SECONDS SHELLOPTS SHLVL TMOUT UID`

// parseLogin returns the variables in the records that have a prefix, and whether the last came.
func parseLogin(output, prefix string) (variables map[string]string, complete bool) {
	variables = map[string]string{}
	for _, piece := range strings.Split(output, prefix)[1:] {
		record, _, ended := strings.Cut(piece, "\x00")
		if !ended {
			break
		}
		if record == "end" {
			return variables, true
		}
		if name, value, _ := strings.Cut(record, "="); isLoginVariable(name) {
			variables[name] = value
		}
	}
	return variables, false
}

// isLoginVariable also makes sure of the name's form, since it goes into a script.
func isLoginVariable(name string) bool {
	const first = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	if name == "" || !strings.Contains(first, name[:1]) || strings.Trim(name, first+"0123456789") != "" {
		return false
	}
	for _, prefix := range []string{"BASH_", "HERMBOX_CALL", "__hermbox"} {
		if strings.HasPrefix(name, prefix) {
			return false
		}
	}
	return !slices.Contains(strings.Fields(shellVariables), name)
}

// loginChanges returns what a login has set, but for secrets and what is too large.
func loginChanges(before, after map[string]string, holdsSecret func(string) bool) (map[string]shell.Bytes, []string) {
	if path, ok := after["PATH"]; ok {
		after["PATH"] = mergePaths(before["PATH"], path)
	}
	var changed, secret, large, notices []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		value := after[name]
		if old, existed := before[name]; existed && old == value {
			continue
		}
		switch {
		case holdsSecret(name+"="+value) || looksSecret(name, value):
			secret = append(secret, name)
		case name == "PATH":
			changed = slices.Insert(changed, 0, name) // it is the last to go for want of room
		default:
			changed = append(changed, name)
		}
	}
	variables, room := map[string]shell.Bytes{}, maxLoginSize
	for _, name := range changed {
		if size := len(name) + len(after[name]); size <= room {
			variables[name], room = shell.Bytes(after[name]), room-size
		} else {
			large = append(large, name)
		}
	}
	leftOut := func(why string, names []string) {
		if len(names) > 0 {
			notices = append(notices, fmt.Sprintf("not kept from the sandbox's login files (%s): %.200s; "+
				"a command that needs one can source the file", why, strings.Join(names, ", ")))
		}
	}
	leftOut("it may be a secret", secret)
	leftOut(fmt.Sprintf("their variables pass %d KiB", maxLoginSize>>10), large)
	return variables, notices
}

// These are too broad to mask by, but a variable that is left out of a login costs only a notice.
var (
	secretLoginName = regexp.MustCompile(`(?i)(AUTH|PW|PASS|SESSION|DSN|COOKIE|WEBHOOK(_URL)?)$`)
	userInURL       = regexp.MustCompile(`https?://[^/\s]+@`)
)

// looksSecret has to guess, since hermbox does not know the sandbox's own secrets.
func looksSecret(name, value string) bool {
	if credential.IsSecretName(name) || credential.PasswordsIn(name, value) != nil {
		return true
	}
	if secretLoginName.MatchString(name) || userInURL.MatchString(value) {
		return true
	}
	if name == "PATH" || strings.HasPrefix(value, "/") && strings.Count(value, "/") > 2 {
		return false // a store's directories have random names
	}
	if credential.MaskShapes(value, "") != value {
		return true
	}
	separates := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '+' }
	return slices.ContainsFunc(strings.FieldsFunc(value, separates), func(word string) bool {
		return len(word) >= 20 && strings.ContainsFunc(word, unicode.IsDigit)
	})
}

// mergePaths returns the login's PATH, with the sandbox's own directories put back ahead of
// those that they preceded. Debian's /etc/profile discards the PATH that an image has set.
func mergePaths(own, login string) string {
	dirs := func(path string) []string { return strings.FieldsFunc(path, func(r rune) bool { return r == ':' }) }
	merged := dirs(login)
	at := len(merged)
	for _, dir := range slices.Backward(dirs(own)) {
		if i := slices.Index(merged, dir); i >= 0 {
			at = min(at, i)
		} else {
			merged = slices.Insert(merged, at, dir)
		}
	}
	return strings.Join(merged, ":")
}
