package audit

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/fields"
)

// Package plugins tests that each field of a manifest is in the report.
func TestEveryFieldOfAReportIsPrinted(t *testing.T) {
	t.Parallel()
	printedOtherwise := map[string]string{
		"Signer.ID":                                  "the key, or the id if there is no key",
		"Capabilities.HTTP.Origin.Origin":            "URL and Setting",
		"Capabilities.WebSocket.Origin.Origin":       "URL and Setting",
		"Capabilities.Process.Process.Templates":     "CommandLines",
		"Capabilities.Process.Process.Templates.key": "CommandLines",
		"Unused":      "a finding",
		"ReadsTokens": "Replies",
	}
	text := func(report plugins.Report) string {
		var out strings.Builder
		Print(&out, &report, true)
		return out.String()
	}
	plain := text(fields.Filled[plugins.Report]())
	for path, variant := range fields.Variants[plugins.Report]() {
		if printed := text(variant) != plain; printed == (printedOtherwise[path] != "") {
			t.Errorf("%s: printed is %v, and it is listed as printed through %q", path, printed, printedOtherwise[path])
		}
	}
}
