package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/confine"
)

func TestAppArmorAdviceInstallsTheProfile(t *testing.T) {
	const executable = "/opt/my $tools/hermbox"
	support := confine.Support{Kind: confine.LandlockOnly, Why: "a reason"}
	if advice := appArmorAdvice(support, executable); advice != "" {
		t.Errorf("where a profile would not help: got %q", advice)
	}

	support.AppArmor = true
	_, commands, _ := strings.Cut(appArmorAdvice(support, executable), "\n\n")
	// This sudo only shows what it is given.
	got, err := exec.Command("sh", "-c", `sudo() { echo "$*" >&2; cat >&2; }; `+commands).CombinedOutput()
	want := "tee /etc/apparmor.d/hermbox\n" + confine.AppArmorProfile(executable) +
		"apparmor_parser -r /etc/apparmor.d/hermbox\n"
	if string(got) != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
