package docker

import (
	"testing"

	"github.com/containerd/platforms"
)

func TestAPlatformIsParsedAndKeepsItsSpelling(t *testing.T) {
	for text, want := range map[string]string{
		"linux/arm64": "linux/arm64", "linux/arm/v7": "linux/arm/v7", "linux/x86_64": "linux/amd64",
	} {
		s := baseSpec(false)
		if err := s.addFlags([]string{"--platform", text}); err != nil {
			t.Fatal(err)
		}
		if got := platforms.Format(*s.platform); got != want || s.platformName != text {
			t.Errorf("%s became %s, and is labelled %s", text, got, s.platformName)
		}
	}
	if err := baseSpec(false).addFlags([]string{"--platform", "linux arm64"}); err == nil {
		t.Error("a malformed platform is accepted")
	}
}
