package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

const (
	// MaxReplySize is the size of the longest reply that tags are taken from.
	MaxReplySize = 16 << 20

	// maxTags and maxProbes bound the work that one reply can ask for.
	maxTags, maxProbes = 100, 100
)

// DeliverMedia takes the MEDIA tags out of a model's reply, and makes a private copy of
// each file that policy admits. A file that is not delivered is no error: its receipt
// says why. backend stands in for terminal.backend.
func (s *Session) DeliverMedia(ctx context.Context, backend, reply string) (media.Reply, error) {
	var text strings.Builder
	receipts, err := s.StreamMedia(ctx, backend, strings.NewReader(reply), &text)
	return media.Reply{Text: text.String(), Attachments: receipts}, err
}

// StreamMedia is [Session.DeliverMedia] for a reply that is still being written. Each line
// goes to text as soon as it is complete, without its tags.
func (s *Session) StreamMedia(ctx context.Context, backend string, reply io.Reader, text io.Writer) ([]media.Receipt, error) {
	d := delivery{receipts: []media.Receipt{}, index: map[string]int{}}
	err := s.withFiles(ctx, FileOptions{Backend: backend, MaxBytes: media.MaxFileSize}, func(ctx context.Context, c *courier) error {
		d.courier = c
		if err := s.runtime.recallHome(c.target); err != nil {
			return err
		}
		parser := media.Parser{Exists: func(name string) bool { return d.exists(ctx, name) }}
		pass := func(lines string, tags []string) error {
			_, err := io.WriteString(text, lines)
			for _, tag := range tags {
				d.deliver(ctx, tag)
			}
			return cmp.Or(err, ctx.Err())
		}
		piece := make([]byte, 32<<10)
		for total := 0; ; {
			n, readErr := reply.Read(piece)
			if total += n; total > MaxReplySize {
				return abi.Errorf(abi.LimitExceeded, "the reply is longer than %d MiB", MaxReplySize>>20).WithHint("deliver it in parts")
			}
			switch err := pass(parser.Feed(string(piece[:n]))); {
			case err != nil:
				return err
			case errors.Is(readErr, io.EOF):
				return pass(parser.Flush())
			case readErr != nil:
				return fmt.Errorf("reading the reply: %w", readErr)
			}
		}
	})
	return d.receipts, err
}

// A delivery is the files of one reply.
type delivery struct {
	*courier
	receipts []media.Receipt
	// index finds a receipt by its tag, and by its file's source and resolved path.
	index        map[string]int
	tags, probes int
}

// deliver is the one way in which a tag becomes a file.
func (d *delivery) deliver(ctx context.Context, tag string) {
	if _, repeated := d.index["tag "+tag]; repeated {
		return
	}
	if len(d.index) == 0 {
		d.pruneCopies()
	}
	if d.tags++; d.tags > maxTags {
		d.index["tag "+tag] = len(d.receipts)
		d.receipts = append(d.receipts, media.Receipt{
			Tag: tag, Status: media.Failed, Source: media.Host, Reason: fmt.Sprintf("a reply may attach %d files; send an archive", maxTags),
		})
		return
	}
	file, source, err := d.find(ctx, tag)
	key := string(source) + " " + file.Path
	if i, repeated := d.index[key]; repeated && err == nil {
		d.index["tag "+tag], d.receipts[i].Repeats = i, append(d.receipts[i].Repeats, tag)
		return
	}
	d.index["tag "+tag] = len(d.receipts)
	receipt := media.Receipt{Tag: tag, Source: source}
	if err == nil {
		d.index[key] = len(d.receipts)
		err = d.keepCopy(ctx, file, &receipt)
	}
	if receipt.Status = statusOf(err); err != nil {
		flat := d.report(err)
		receipt.Reason = strings.TrimSuffix(flat.Message+"; "+flat.Hint, "; ")
	}
	d.log("media from the "+string(source), tag, receipt.Bytes, err)
	d.receipts = append(d.receipts, receipt)
}

// exists reports whether a reading of a tag names a file that policy admits.
func (d *delivery) exists(ctx context.Context, name string) bool {
	if d.probes++; d.probes > maxProbes {
		return false
	}
	_, _, err := d.find(ctx, name)
	return err == nil || statusOf(err) == media.TooLarge
}

// find returns the file that a tag names, if it may be delivered. It reads none of it.
func (d *delivery) find(ctx context.Context, name string) (transfer.Entry, media.Source, error) {
	if err := checkPath(name); err != nil {
		return transfer.Entry{}, media.Host, err
	}
	if !strings.HasPrefix(name, "/") && !strings.HasPrefix(name, "~/") && !filepath.IsAbs(name) {
		return transfer.Entry{}, media.Host, abi.Errorf(abi.Invalid, "%q is not an absolute path", name).WithHint("give the whole path, from / or ~/")
	}
	file, hostErr := d.findOnHost(name)
	if hostErr == nil || d.onThisMachine() || !d.flags.IsRemote {
		return file, media.Host, hostErr
	}
	if d.config.Bool(keyStrict) {
		if statusOf(hostErr) == media.NotFound {
			hostErr = abi.Errorf(abi.Denied, "%q is not on the user's machine, and %s allows no fetching from the sandbox", name, keyStrict).
				WithHint("tell the user where the file is")
		}
		return file, media.Host, hostErr
	}
	file, err := d.lookAllowed(ctx, name)
	if err == nil && file.Missing && statusOf(hostErr) == media.TooLarge {
		return file, media.Host, hostErr
	}
	return file, media.Sandbox, cmp.Or(err, file.Regular(), d.expect(file.Path, file.Size))
}

func (d *delivery) findOnHost(tag string) (transfer.Entry, error) {
	name := tag
	if d.onThisMachine() {
		name = expandHome(tag, d.sandboxHome())
	} else if mounted, ok := d.mountedFrom(tag); ok {
		name = mounted
	}
	name = d.absoluteOnHost(name)
	file, err := d.lookOnHost(name)
	if err != nil {
		return file, err
	}
	if len(d.plan.Mounts) > 0 {
		inSandbox := d.listForSandbox("")
		if err := cmp.Or(d.checkMountedNames(inSandbox, name), d.checkMountedNames(inSandbox, file.Path)); err != nil {
			return file, err
		}
	}
	if !d.admitsSource(file.Path) {
		return file, abi.Errorf(abi.Denied, "%q is outside the sandbox, and %s is sandbox", tag, keyMediaSource).
			WithHint("attach a file from the working directory")
	}
	return file, cmp.Or(file.Regular(), d.checkRecent(file), d.expect(file.Path, file.Size))
}

// admitsSource applies gateway.media_source to a resolved path: a sandboxed agent may attach
// what its commands were given, and what lies in an allowed root.
func (c *courier) admitsSource(name string) bool {
	if c.config.String(keyMediaSource) == "auto" || c.onThisMachine() && !c.confined {
		return true
	}
	return c.reaches(name) || c.mountedAt(name) != nil || withinAny(name, c.allowedRoots())
}

// checkRecent applies strict mode.
func (c *courier) checkRecent(file transfer.Entry) error {
	if !c.config.Bool(keyStrict) || withinAny(file.Path, c.allowedRoots()) {
		return nil
	}
	if !c.config.Bool(keyTrustRecent) {
		return abi.Errorf(abi.Denied, "%q is in no allowed root, and %s is on", file.Path, keyStrict).
			WithHint("save it in %s", filepath.Join(c.runtime.profile, documentsDir))
	}
	if window := c.config.Duration(keyRecentWindow); time.Since(file.Modified).Abs() > window {
		return abi.Errorf(abi.Denied, "%q is in no allowed root and has not changed in the last %v, and %s is on", file.Path, window, keyStrict).
			WithHint("attach a file that was made for this reply")
	}
	return nil
}

// findAllowedRoots returns the resolved folders from which MEDIA delivers in every mode.
func (c *courier) findAllowedRoots() (roots []string) {
	const inProfile = `cache/images cache/audio cache/videos cache/documents cache/screenshots ` + deliveriesDir + `
		image_cache audio_cache video_cache document_cache browser_screenshots`
	dirs := c.config.Strings(keyAllowDirs)
	for dir := range strings.FieldsSeq(inProfile) {
		dirs = append(dirs, filepath.Join(c.runtime.profile, dir))
	}
	for _, dir := range dirs {
		if dir = expandHome(dir, c.config.UserHome()); !filepath.IsAbs(dir) {
			c.notices = append(c.notices, fmt.Sprintf("%s: %q does not start with / or ~/, and is left out", keyAllowDirs, dir))
		} else if root, err := c.host.Look(dir); err != nil {
			c.notices = append(c.notices, fmt.Sprintf("the allowed root %q is left out: %v", dir, err))
		} else {
			roots = append(roots, root.Path)
		}
	}
	return roots
}
