package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// A Kind says which of the kernel's means a jail is built from.
type Kind string

// The kinds of jail.
const (
	Full         Kind = "full"          // namespaces, Landlock and seccomp
	LandlockOnly Kind = "landlock-only" // Landlock and seccomp
)

// Support describes the jail that this machine gives this program.
type Support struct {
	// Err is set, and Kind is empty, if there is none.
	Err  error
	Kind Kind
	// Why says what stands in the way of a full jail.
	Why string
	// AppArmor is true if [AppArmorProfile] would give a full jail.
	AppArmor bool
	// Lacks has a sentence for each thing that a full jail on a current kernel does better.
	Lacks []string
}

// kindFile is where, in a sandbox's directory, a supervisor records its kind.
const kindFile = "jail-kind"

// KindOf returns the kind of jail that a sandbox has, last had, or else would get. It is
// empty if there is none.
func KindOf(sandboxDir string) Kind {
	recorded, _ := os.ReadFile(filepath.Join(sandboxDir, kindFile)) // there is none before the first command
	if kind := Kind(recorded); kind == Full || kind == LandlockOnly {
		return kind
	}
	return Probe().Kind
}

// Diagnose says whether commands can be confined here, and how far.
func Diagnose() []abi.Check {
	support := Probe()
	if support.Err != nil {
		return []abi.Check{{Label: "confinement", Detail: support.Err.Error()}}
	}
	detail := "a full jail"
	if support.Kind == LandlockOnly {
		detail = fmt.Sprintf("a Landlock-only jail (%s)", support.Why)
	}
	detail = strings.Join(append([]string{detail}, support.Lacks...), "; ")
	return []abi.Check{{OK: true, Label: "confinement", Detail: detail}}
}

// AppArmorProfile returns a profile, for a file in /etc/apparmor.d, that lets an executable
// use the namespaces that it makes, and restricts nothing. The path must hold no link.
func AppArmorProfile(executable string) string {
	const plain = "/._-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	var pattern strings.Builder
	for _, b := range []byte(executable) {
		switch {
		case strings.IndexByte(plain, b) >= 0:
			pattern.WriteByte(b)
		case strings.IndexByte(`*?[]{}^\",`, b) >= 0:
			pattern.Write([]byte{'\\', b})
		default:
			fmt.Fprintf(&pattern, `\x%02x`, b)
		}
	}
	return fmt.Sprintf(`abi <abi/4.0>,
include <tunables/global>

profile hermbox "%s" flags=(unconfined) {
  userns,
}
`, pattern.String())
}
