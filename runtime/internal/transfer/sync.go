package transfer

import (
	"bufio"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Identity tells one content of a file from another.
type Identity struct {
	// Digest is the SHA-256 in hexadecimal, or empty if the sandbox could not work it out.
	Digest string
	// Modified is by the sandbox's clock, and zero if it is unknown.
	Modified time.Time
}

// Identify returns the identities of files below dir, with their times if timed is set.
func (s Sandbox) Identify(ctx context.Context, dir string, files Tree, timed bool) (map[string]Identity, error) {
	identities := map[string]Identity{}
	if len(files) == 0 {
		return identities, nil
	}
	var text script
	text.call("enter", dir)
	for _, e := range files {
		text.call("identify", "./"+e.Path, timed)
	}
	_, size := files.Files()
	err := s.read(ctx, &text, size, func(output *bufio.Reader) error {
		f := fields{from: output, left: 128 * len(files)}
		for _, e := range files {
			digest, modified := f.next(), f.next()
			identities[e.Path] = Identity{Digest: strings.TrimPrefix(digest, "?"), Modified: parseTime(modified)}
		}
		return f.err
	})
	return identities, err
}

// parseTime reads seconds, and the nanoseconds that only some versions of date add.
func parseTime(text string) time.Time {
	whole, fraction, _ := strings.Cut(text, ".")
	seconds, err := strconv.ParseInt(whole, 10, 64)
	if err != nil {
		return time.Time{}
	}
	nanoseconds, _ := strconv.ParseInt(fraction, 10, 64)
	return time.Unix(seconds, nanoseconds)
}

// Update is [Sandbox.WriteTree] for files that are the caller's own. It fails unless each
// replaces nothing, or a file with the digest that replaces gives for its path. Files get
// the tree's modes, and other names of those that they replace keep the old content.
func (s Sandbox) Update(
	ctx context.Context, dir Entry, tree Tree, replaces map[string]string, fill func(Entry, io.Writer) error,
) error {
	u, err := s.newTreeUpload(ctx, dir, 0o700, tree, fill)
	if err != nil {
		return err
	}
	u.expected = map[string]string{}
	maps.Copy(u.expected, replaces)
	return u.run(ctx)
}

// Remove deletes each file, in a folder below dir, that still has the digest given for its
// path. The folders that this leaves empty go too.
func (s Sandbox) Remove(ctx context.Context, dir string, digests map[string]string) error {
	if len(digests) == 0 {
		return nil
	}
	var text script
	text.call("enter", dir)
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		text.call("remove", name, digests[name])
	}
	return s.run(ctx, &text, 0, nil, io.Discard)
}
