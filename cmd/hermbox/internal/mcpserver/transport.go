package mcpserver

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxRequest bounds one message from the client.
const maxRequest = 16 << 20

// newTransport answers a message that is too long, or is not JSON, with an error. The SDK's own
// transport would end the connection, and with it the agent's shell.
func newTransport(in io.ReadCloser, out io.WriteCloser) mcp.Transport {
	writer := &messageWriter{WriteCloser: out}
	reader := &messageReader{Closer: in, lines: bufio.NewReaderSize(in, 64<<10), replies: writer}
	return &mcp.IOTransport{Reader: reader, Writer: writer, MaxLineLength: -1}
}

// A messageWriter keeps messages whole, given that each is one Write.
type messageWriter struct {
	io.WriteCloser
	mu sync.Mutex
}

func (w *messageWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.WriteCloser.Write(p)
}

// A messageReader passes on only the lines that are JSON of an allowed size.
type messageReader struct {
	io.Closer
	lines   *bufio.Reader
	replies io.Writer
	pending []byte
}

func (r *messageReader) Read(p []byte) (int, error) {
	for len(r.pending) == 0 {
		line, tooLong, err := r.readLine()
		switch {
		case tooLong:
			r.refuse(idOf(line), -32600,
				fmt.Sprintf("the request is longer than %d MiB; send less at once", maxRequest>>20))
		case json.Valid(line):
			r.pending = line
			continue
		case err == nil && len(bytes.TrimSpace(line)) > 0:
			r.refuse("null", -32700, "the message is not JSON on one line")
		}
		if err != nil {
			return 0, err
		}
	}
	n := copy(p, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

// readLine keeps only the two ends of a line that is too long.
func (r *messageReader) readLine() (line []byte, tooLong bool, err error) {
	const kept = 256
	for {
		piece, err := r.lines.ReadSlice('\n')
		line = append(line, piece...)
		if len(line) > maxRequest || tooLong && len(line) > 2*kept {
			line, tooLong = slices.Concat(line[:kept], line[len(line)-kept:]), true
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, tooLong, err
		}
	}
}

// idOf finds a request's id before or after its parameters, so that the client knows which call failed.
func idOf(ends []byte) string {
	const id, other = `"id"\s*:\s*(\d+|"[\w .:-]*")`, `"\w+"\s*:\s*"[\w./]*"`
	const before, after = `^\s*\{\s*(?:` + other + `\s*,\s*)*?` + id, id + `(?:\s*,\s*` + other + `)*\s*\}\s*$`
	if match := regexp.MustCompile(before + "|" + after).FindSubmatch(ends); match != nil {
		return string(match[1]) + string(match[2])
	}
	return "null"
}

func (r *messageReader) refuse(id string, code int, message string) {
	// A client that has gone needs no answer.
	_, _ = fmt.Fprintf(r.replies, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`+"\n", id, code, message)
}
