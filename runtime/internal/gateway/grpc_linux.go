package gateway

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
)

func isGRPC(header http.Header) bool {
	kind, _, _ := strings.Cut(header.Get("Content-Type"), "+")
	return kind == "application/grpc"
}

// grpcMessages masks each message of a stream by itself, so that the end of one does not wait for the next.
type grpcMessages struct {
	from    io.Reader
	masker  egress.Masker
	message io.Reader // nil between messages
	left    io.LimitedReader
}

func (g *grpcMessages) Read(p []byte) (int, error) {
	if g.message == nil {
		var header [5]byte // whether it is compressed, and its length
		if _, err := io.ReadFull(g.from, header[:]); err != nil {
			return 0, err
		}
		if header[0] != 0 {
			return 0, errEncoded
		}
		g.left = io.LimitedReader{R: g.from, N: int64(binary.BigEndian.Uint32(header[1:]))}
		g.message = io.MultiReader(bytes.NewReader(header[:]), g.masker.Reader(&g.left))
	}
	n, err := g.message.Read(p)
	if errors.Is(err, io.EOF) && g.left.N == 0 {
		g.message, err = nil, nil
	}
	return n, err
}
