package secrets

import (
	"io"
	"strings"
	"testing"
)

func TestFollowedSecretIsMaskedInAStreamThatWasOpenedBeforeIt(t *testing.T) {
	t.Parallel()
	var issued []string
	plain := New(nil, Rules{Secrets: []string{"configured-secret"}})
	following := plain.Following(func() []string { return issued }).Masking(nil)
	var out strings.Builder
	w := following.Writer(&out)

	issued = []string{"issued-secret"}
	_, _ = io.WriteString(w, "configured-secret issued-")
	_, _ = io.WriteString(w, "secret")
	if w.Close(); out.String() != Mask+" "+Mask || plain.Contains("issued-secret") {
		t.Errorf("got %q; the Set that it came from masks it too: %t", out.String(), plain.Contains("issued-secret"))
	}
}
