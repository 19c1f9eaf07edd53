package gateway

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/hermbox/hermbox/internal/egress"
)

// The bits of a WebSocket frame's first two bytes.
const (
	finalBit     = 0x80
	reservedBits = 0x70 // compression, and other extensions
	controlBit   = 0x08
	opcodeBits   = 0x0f
	maskedBit    = 0x80
)

var errFrame = errors.New("a WebSocket frame is malformed or compressed")

// copyFrames passes on a server's WebSocket messages with their credentials masked, wherever frames split
// them. A message in one frame stays in one.
func copyFrames(client io.Writer, server io.Reader, masker egress.Masker) error {
	m := &messageReader{from: bufio.NewReader(server), client: client, masker: masker}
	buffer := make([]byte, 16<<10)
	for {
		if err := m.nextFrame(); err != nil {
			return err
		}
		first, payload := m.first, masker.Reader(m)
		if first&finalBit != 0 {
			if _, err := client.Write(frameHeader(first, m.left)); err != nil {
				return err
			}
			if _, err := io.CopyBuffer(client, payload, buffer); err != nil {
				return err
			}
			continue
		}
		for first&finalBit == 0 {
			n, err := payload.Read(buffer)
			if errors.Is(err, io.EOF) {
				first |= finalBit
			} else if err != nil {
				return err
			}
			if _, err := client.Write(append(frameHeader(first, int64(n)), buffer[:n]...)); err != nil {
				return err
			}
			first &^= opcodeBits // the rest are continuations
		}
	}
}

// A messageReader reads the payload of one message at a time. It passes on control frames itself.
type messageReader struct {
	from   *bufio.Reader
	client io.Writer
	masker egress.Masker

	first byte  // of the current frame
	left  int64 // of its payload
}

func (m *messageReader) Read(p []byte) (int, error) {
	for m.left == 0 {
		if m.first&finalBit != 0 {
			return 0, io.EOF
		}
		if err := m.nextFrame(); err != nil {
			return 0, errFrame
		}
	}
	n, err := m.from.Read(p[:min(int64(len(p)), m.left)])
	m.left -= int64(n)
	if err != nil {
		return n, errFrame // and not the end of the message
	}
	return n, nil
}

// nextFrame reads up to the payload of the next frame of data.
func (m *messageReader) nextFrame() error {
	for {
		first, length, err := readFrameHeader(m.from)
		if err != nil {
			return err
		}
		if first&controlBit == 0 {
			m.first, m.left = first, length
			return nil
		}
		const maxControl = 125
		if length > maxControl {
			return errFrame
		}
		payload := make([]byte, length)
		if _, err := io.ReadFull(m.from, payload); err != nil {
			return err
		}
		if _, err := m.client.Write(append(frameHeader(first, length), m.masker.Bytes(payload)...)); err != nil {
			return err
		}
	}
}

// These lengths say that the real one follows, in two bytes or in eight.
const lengthIn2, lengthIn8 = 126, 127

func readFrameHeader(from io.Reader) (first byte, length int64, _ error) {
	var start [2]byte
	if _, err := io.ReadFull(from, start[:]); err != nil {
		return 0, 0, err
	}
	length = int64(start[1])
	var long [8]byte
	var err error
	switch length {
	case lengthIn2:
		_, err = io.ReadFull(from, long[6:])
		length = int64(binary.BigEndian.Uint64(long[:]))
	case lengthIn8:
		_, err = io.ReadFull(from, long[:])
		length = int64(binary.BigEndian.Uint64(long[:]))
	}
	if start[0]&reservedBits != 0 || start[1]&maskedBit != 0 || length < 0 {
		err = errFrame
	}
	return start[0], length, err
}

func frameHeader(first byte, length int64) []byte {
	switch {
	case length < lengthIn2:
		return []byte{first, byte(length)}
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, lengthIn2}, uint16(length))
	}
	return binary.BigEndian.AppendUint64([]byte{first, lengthIn8}, uint64(length))
}
