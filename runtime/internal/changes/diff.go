package changes

import (
	"context"
	"path"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
	"github.com/hermbox/hermbox/runtime/internal/checkpoint"
	"github.com/hermbox/hermbox/runtime/internal/secrets"
)

func (h *History) diff(ctx context.Context, c checkpoint.Change) (string, error) {
	var wanted []string
	for _, name := range h.query.Paths {
		wanted = append(wanted, path.Clean(strings.TrimPrefix(name, h.setup.Roots[0]+"/")))
	}
	files, err := h.workspace.Diff(ctx, c.ID, wanted...)
	if err != nil {
		return "", err
	}
	var diff strings.Builder
	for _, file := range files {
		diff.WriteString(maskDiff(h.target.Policy.Secrets, file.Text))
	}
	if diff.Len() == 0 && len(wanted) > 0 {
		h.notices.Addf("change %d has no difference to show in %s", c.ID, strings.Join(wanted, ", "))
	}
	return diff.String(), nil
}

// maskDiff masks one file's diff. A value that has been replaced is no longer a known secret, so it
// masks by shape too.
func maskDiff(known *secrets.Set, diff string) string {
	var masked, before, after strings.Builder
	inKey := false
	for line := range strings.Lines(known.Mask(diff)) {
		// The mark must not join the name that follows it.
		mark, text := line[:1], line[1:]
		if mark != "+" {
			before.WriteString(text)
		}
		if mark != "-" {
			after.WriteString(text)
		}
		switch {
		case strings.Contains(text, "PRIVATE KEY") && strings.Contains(text, "-----BEGIN"):
			if inKey = !strings.Contains(text, "-----END"); !inKey {
				text = secrets.Mask + "\n"
			}
		case strings.Contains(text, "-----END"), mark == "@":
			inKey = false
		case inKey:
			text = secrets.Mask + "\n"
		}
		masked.WriteString(mark + credential.MaskShapes(text, secrets.Mask))
	}
	// The marks break up a secret of several lines.
	if known.Contains(before.String()) || known.Contains(after.String()) {
		header, _, _ := strings.Cut(masked.String(), "\n@@")
		return header + "\n" + secrets.Mask + "\n"
	}
	return masked.String()
}
