package main

import (
	"fmt"
	"os"

	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/paths"
)

// offerFullJail prints how to get a full jail, where only AppArmor stands in the way.
func offerFullJail() error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	_, err = fmt.Print(appArmorAdvice(confine.Probe(), paths.Resolve(executable)))
	return err
}

// appArmorAdvice ends in commands that can be pasted into a shell.
func appArmorAdvice(support confine.Support, executable string) string {
	if !support.AppArmor {
		return ""
	}
	const file = "/etc/apparmor.d/hermbox"
	return fmt.Sprintf(`The jail is Landlock-only: %s.
These commands give the full one to each jail that starts from then on:

sudo tee %s >/dev/null <<'EOF'
%sEOF
sudo apparmor_parser -r %[2]s
`, support.Why, file, confine.AppArmorProfile(executable))
}
