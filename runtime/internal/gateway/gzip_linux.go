package gateway

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"

	"github.com/hermbox/hermbox/internal/egress"
)

// gunzipped waits for a stream's first bytes only when it is read.
type gunzipped struct {
	from   io.Reader
	reader *gzip.Reader
}

func (g *gunzipped) Read(p []byte) (_ int, err error) {
	if g.reader == nil {
		if g.reader, err = gzip.NewReader(g.from); err != nil {
			return 0, err
		}
	}
	return g.reader.Read(p)
}

// A checkedGzip passes on a compressed stream as it is, as far as that is known to hold no credential.
type checkedGzip struct {
	masker egress.Masker
	input  *recorder
	plain  gunzipped
	// text is the end of what has been checked, followed by room for more.
	text []byte
	// The input up to each mark gave the output up to it, and is held until enough more has been checked.
	marks             []mark
	checked, released int64
	free              int // bytes of the input that can be passed on
	err               error
}

type mark struct{ input, output int64 }

var errEchoed = errors.New("the reply holds a credential")

func newCheckedGzip(from io.Reader, masker egress.Masker) *checkedGzip {
	input := &recorder{from: bufio.NewReader(from)}
	// One read must take all that the decoder has, which is at most its window.
	const window = 32 << 10
	return &checkedGzip{
		masker: masker, input: input, plain: gunzipped{from: input}, text: make([]byte, 0, masker.Longest()+window),
	}
}

func (c *checkedGzip) Read(p []byte) (int, error) {
	for c.free == 0 && c.err == nil {
		c.err = c.checkMore()
	}
	if c.free == 0 {
		return 0, c.err
	}
	n, _ := c.input.read.Read(p[:min(len(p), c.free)]) // it has that many
	c.free -= n
	c.released += int64(n)
	return n, nil
}

func (c *checkedGzip) checkMore() error {
	kept := len(c.text)
	n, err := c.plain.Read(c.text[kept:cap(c.text)])
	text := c.text[:kept+n]
	if !bytes.Equal(c.masker.Bytes(text), text) {
		return errEchoed
	}
	c.text = append(c.text[:0], text[max(0, len(text)-c.masker.Longest()):]...)
	if errors.Is(err, io.EOF) {
		c.free = c.input.read.Len()
	}
	if err != nil {
		return err
	}
	c.checked += int64(n)
	c.marks = append(c.marks, mark{c.released + int64(c.input.read.Len()), c.checked})
	// The decoder has read a little ahead, so a mark waits for the one after it too.
	for len(c.marks) > 1 && c.marks[1].output+int64(c.masker.Longest()) <= c.checked {
		c.free, c.marks = int(c.marks[0].input-c.released), c.marks[1:]
	}
	return nil
}

// A recorder keeps what a decoder has read, and no more: with ReadByte, that adds no buffer of its own.
type recorder struct {
	from *bufio.Reader
	read bytes.Buffer
}

// maxRecorded bounds a stream that goes on without giving anything.
const maxRecorded = 1 << 20

func (r *recorder) Read(p []byte) (int, error) {
	if r.read.Len() > maxRecorded {
		return 0, errEncoded
	}
	n, err := r.from.Read(p)
	r.read.Write(p[:n])
	return n, err
}

func (r *recorder) ReadByte() (byte, error) {
	if r.read.Len() > maxRecorded {
		return 0, errEncoded
	}
	b, err := r.from.ReadByte()
	if err == nil {
		r.read.WriteByte(b)
	}
	return b, err
}
