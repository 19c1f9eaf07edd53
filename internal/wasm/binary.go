package wasm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/hermbox/hermbox/abi"
)

// MaxFileSize is the size of the largest plugin.
const MaxFileSize = 64 << 20

// header opens every core module: the magic number and version 1.
const header = "\x00asm\x01\x00\x00\x00"

// Section ids.
const (
	customSection = 0
	importSection = 2
	tableSection  = 4
	exportSection = 7
	codeSection   = 10
)

var errCutShort = errors.New("the file is cut short or damaged")

type section struct {
	id      byte
	payload []byte
}

// A cursor reads the binary format. After the first fault it gives zeros, so that
// callers check once, at the end.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) fail() { c.rest, c.err = nil, errCutShort }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.fail()
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) byte() byte {
	if b := c.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// number reads an unsigned LEB128, which is Go's varint.
func (c *cursor) number() uint64 {
	value, n := binary.Uvarint(c.rest)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.rest = c.rest[n:]
	return value
}

// sized reads bytes that follow their own length.
func (c *cursor) sized() []byte { return c.take(c.number()) }

// items ranges over a vector. A false count ends at the first fault.
func (c *cursor) items(yield func() bool) {
	for n := c.number(); n > 0 && c.err == nil && yield(); n-- { //nolint:revive // the work is in yield
	}
}

// sections calls visit for each section of a module.
func sections(module []byte, visit func(section) error) error {
	if len(module) > MaxFileSize {
		return fmt.Errorf("the file is larger than %d MiB", MaxFileSize>>20)
	}
	rest, ok := bytes.CutPrefix(module, []byte(header))
	if !ok {
		return errors.New("the file is not a WebAssembly module")
	}
	for c := (cursor{rest: rest}); len(c.rest) > 0; {
		next := section{id: c.byte(), payload: c.sized()}
		if c.err != nil {
			return c.err
		}
		if err := visit(next); err != nil {
			return err
		}
	}
	return nil
}

func appendSized(out, payload []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(payload))), payload...)
}

func (s section) appendTo(module []byte) []byte { return appendSized(append(module, s.id), s.payload) }

// manifest returns the section's content, if it is the manifest.
func (s section) manifest() ([]byte, bool) {
	c := cursor{rest: s.payload}
	ok := s.id == customSection && string(c.sized()) == abi.ManifestSection
	return c.rest, ok
}

// Manifest returns the text of a module's manifest. It compiles and runs nothing.
func Manifest(module []byte) ([]byte, error) {
	var found [][]byte
	err := sections(module, func(s section) error {
		if text, ok := s.manifest(); ok {
			found = append(found, text)
		}
		if len(found) > 1 {
			// A reviewer's tools might show the one that the host does not use.
			return errors.New("the module has two manifests")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("the module has no %s section", abi.ManifestSection)
	}
	return found[0], nil
}

// LeadingManifest returns the manifest of a module made by [Pack], reading only as
// far as its end.
func LeadingManifest(r io.Reader) ([]byte, error) {
	start := make([]byte, len(header)+1+binary.MaxVarintLen32)
	if _, err := io.ReadFull(r, start); err != nil {
		return nil, errCutShort
	}
	c := cursor{rest: start[len(header)+1:]}
	size := min(c.number(), MaxFileSize)
	rest, err := io.ReadAll(io.LimitReader(r, int64(size)-int64(len(c.rest))))
	if err != nil {
		return nil, err
	}
	return Manifest(append(start, rest...))
}

// Pack returns the module with manifest as its first section, in place of any other.
func Pack(module, manifest []byte) ([]byte, error) {
	first := section{customSection, append(appendSized(nil, []byte(abi.ManifestSection)), manifest...)}
	packed := first.appendTo([]byte(header))
	err := sections(module, func(s section) error {
		if _, ok := s.manifest(); !ok {
			packed = s.appendTo(packed)
		}
		return nil
	})
	return packed, err
}
