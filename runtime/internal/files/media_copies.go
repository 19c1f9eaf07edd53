package files

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

const (
	// Fetched files go where Hermes Agent puts them. Copies of this machine's files stay
	// out of the folders that sandboxes are sent.
	documentsDir, fetchedPrefix = "cache/documents", "remote_"
	deliveriesDir, copiedPrefix = "cache/deliveries", "host_"

	copyIDSize   = 12
	copyLifetime = 24 * time.Hour
)

// keepCopy copies a file that [delivery.find] admitted, and fills in its receipt. The
// copy is a regular file of the admitted size, at a path that passes the same checks.
func (d *delivery) keepCopy(ctx context.Context, file transfer.Entry, receipt *media.Receipt) error {
	dir, prefix, read := deliveriesDir, copiedPrefix, func(w io.Writer) error { return d.op.hostFiles.Read(file, w) }
	if receipt.Source == media.Sandbox {
		dir, prefix, read = documentsDir, fetchedPrefix, func(w io.Writer) error {
			return d.op.sandboxFiles.Read(ctx, file, w)
		}
	}
	var id [copyIDSize / 2]byte
	rand.Read(id[:])
	name := filepath.Base(file.Path)
	copyName := fmt.Sprintf("%s%x_%s", prefix, id, plainName(name))
	dest, err := d.op.lookOnHost(filepath.Join(d.op.policy.Dirs.Profile, dir, copyName))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dest.Path), 0o700); err != nil {
		return err
	}
	stage, err := d.op.hostFiles.Stage(dest.Path)
	if err != nil {
		return err
	}
	defer stage.Close()
	var start firstBytes
	fill := func(w io.Writer) error { return read(io.MultiWriter(w, &start)) }
	if err := stage.Write(transfer.Entry{Path: ".", Mode: 0o600}, fill); err != nil {
		return err
	}
	if err := stage.Commit(); err != nil {
		return err
	}
	receipt.Path, receipt.Bytes = dest.Path, file.Size
	receipt.Name, receipt.MediaType = name, http.DetectContentType(start)
	return nil
}

// firstBytes keeps as much of a file as it takes to tell its type.
type firstBytes []byte

func (f *firstBytes) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), 512-len(*f))]...)
	return len(p), nil
}

// plainName makes a name safe anywhere, and keeps the end of a long one for its extension.
func plainName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, name)
	return strings.ToValidUTF8(name[max(0, len(name)-200):], "")
}

// isCopy reports whether a name is one that keepCopy gives.
func isCopy(name, prefix string) bool {
	rest, ok := strings.CutPrefix(name, prefix)
	id, _, named := strings.Cut(rest, "_")
	return ok && named && len(id) == copyIDSize && strings.Trim(id, "0123456789abcdef") == ""
}

// pruneCopies removes old copies, and what a crash left of unfinished ones.
func (op *Op) pruneCopies() {
	for dir, prefix := range map[string]string{documentsDir: fetchedPrefix, deliveriesDir: copiedPrefix} {
		folder, err := op.hostFiles.Look(filepath.Join(op.policy.Dirs.Profile, dir))
		if err != nil {
			continue // a delivery to it will say why
		}
		entries, _ := os.ReadDir(folder.Path) // it may not exist yet
		for _, entry := range entries {
			if !isCopy(entry.Name(), prefix) && !transfer.IsStage(entry.Name()) {
				continue
			}
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > copyLifetime {
				os.RemoveAll(filepath.Join(folder.Path, entry.Name()))
			}
		}
	}
}
