package plugins

import (
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fields"
)

// A field that is added to the manifest fails these tests until the audit shows it, and an update
// either asks about it or it is listed as harmless.

func TestEveryFieldOfAManifestIsInTheReport(t *testing.T) {
	t.Parallel()
	report := func(m abi.Manifest) *Report { return new(Manager).examine(&File{manifest: m}, nil, false) }
	plain := report(fields.Filled[abi.Manifest]())
	for path, variant := range fields.Variants[abi.Manifest]() {
		const constant = "Kind"
		if sameJSON(report(variant), plain) != (path == constant) {
			t.Errorf("the report leaves out %s", path)
		}
	}
}

func TestEveryFieldOfAManifestIsGrantedOrHarmless(t *testing.T) {
	t.Parallel()
	harmless := strings.Fields(`Version Kind ABI Transport DisplayName Description Setup Settings.Description
		Capabilities.HTTP.Reason Capabilities.WebSocket.Reason Capabilities.Process.Reason Capabilities.Confined.Reason
		Capabilities.Process.Templates.key`)
	// These count only in a manifest that is not like the filled one. TestWiderUpdateAsks and
	// TestProgramMustBeNamed have those.
	elsewhere := strings.Fields(`Flags.SkipContainerGuards Settings.Type Settings.Default`)
	plain := version{manifest: fields.Filled[abi.Manifest]()}
	for path, variant := range fields.Variants[abi.Manifest]() {
		changes := compare(plain, version{manifest: variant})
		if counts := len(changes.Wider) > 0; counts == slices.Contains(slices.Concat(harmless, elsewhere), path) {
			t.Errorf("%s: a change gives %+v", path, changes)
		}
	}
}
