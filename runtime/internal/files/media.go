package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
	"github.com/hermbox/hermbox/runtime/internal/transfer"
	"github.com/hermbox/hermbox/runtime/media"
)

// maxTags and maxProbes bound the work that one reply can ask for.
const maxTags, maxProbes = 100, 100

// DeliverMedia copies a reply of up to limit bytes to text without its MEDIA tags, and makes a
// private copy of each file that policy admits.
func (op *Op) DeliverMedia(ctx context.Context, reply io.Reader, limit int, text io.Writer) ([]media.Receipt, error) {
	d := delivery{op: op, index: map[string]int{}}
	err := d.read(ctx, reply, limit, text)
	return d.receipts, err
}

func (d *delivery) read(ctx context.Context, reply io.Reader, limit int, text io.Writer) error {
	parser := media.Parser{Exists: func(name string) bool { return d.exists(ctx, name) }}
	pass := func(lines string, tags []string) error {
		_, err := io.WriteString(text, lines)
		for _, tag := range tags {
			d.deliver(ctx, tag)
		}
		if err != nil {
			return err
		}
		return ctx.Err()
	}
	piece := make([]byte, 32<<10)
	for total := 0; ; {
		n, readErr := reply.Read(piece)
		total += n
		if total > limit {
			return abi.Errorf(abi.LimitExceeded, "the reply is longer than %d MiB", limit>>20).
				WithHint("deliver it in parts")
		}
		if err := pass(parser.Feed(string(piece[:n]))); err != nil {
			return err
		}
		if errors.Is(readErr, io.EOF) {
			return pass(parser.Flush())
		}
		if readErr != nil {
			return fmt.Errorf("reading the reply: %w", readErr)
		}
	}
}

// A delivery is the files of one reply.
type delivery struct {
	op       *Op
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
		d.op.pruneCopies()
	}
	d.tags++
	if d.tags > maxTags {
		d.index["tag "+tag] = len(d.receipts)
		d.receipts = append(d.receipts, media.Receipt{
			Tag: tag, Status: media.Failed, Source: media.Host,
			Reason: fmt.Sprintf("a reply may attach %d files; send an archive", maxTags),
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
	receipt.Status = statusOf(err)
	if err != nil {
		receipt.Reason = policy.WithHint(d.op.policy.Report(err))
	}
	d.op.log("media from the "+string(source), tag, receipt.Bytes, err)
	d.receipts = append(d.receipts, receipt)
}

// exists reports whether a reading of a tag names a file that policy admits.
func (d *delivery) exists(ctx context.Context, name string) bool {
	d.probes++
	if d.probes > maxProbes {
		return false
	}
	_, _, err := d.find(ctx, name)
	return err == nil || errors.Is(err, errTooLarge)
}

// find returns the file that a tag names, if it may be delivered. It reads none of it.
func (d *delivery) find(ctx context.Context, name string) (transfer.Entry, media.Source, error) {
	op := d.op
	if err := checkPath(name); err != nil {
		return transfer.Entry{}, media.Host, err
	}
	if !sandbox.IsRooted(name) && !filepath.IsAbs(name) {
		return transfer.Entry{}, media.Host, abi.Errorf(abi.Invalid, "%q is not an absolute path", name).
			WithHint("give the whole path, from / or ~/")
	}
	file, hostErr := op.findMediaOnHost(name)
	if hostErr == nil || op.located.Location.OnThisMachine() || !op.located.Flags.IsRemote {
		return file, media.Host, hostErr
	}
	if op.policy.Settings.Media.Strict {
		if errors.Is(hostErr, fs.ErrNotExist) {
			hostErr = abi.Errorf(abi.Denied,
				"%q is not on the user's machine, and %s allows no fetching from the sandbox",
				name, config.KeyMediaStrict).WithHint("tell the user where the file is")
		}
		return file, media.Host, hostErr
	}
	file, _, err := op.lookAllowed(ctx, name)
	if err != nil {
		return file, media.Sandbox, err
	}
	if file.Missing && errors.Is(hostErr, errTooLarge) {
		return file, media.Host, hostErr
	}
	return file, media.Sandbox, op.expectFile(file)
}
