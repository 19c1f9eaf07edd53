package checkpoint

import (
	"encoding/binary"
	"hash/crc32"
	"strings"
	"unsafe"
)

// The index and the changes are binary, because JSON would be slower than the scan and cannot hold every file name.
// Each is made of frames: a length, a checksum, and then integers and counted strings.

const frameHeader = 8

type encoder struct{ data []byte }

func (e *encoder) int(v int64)   { e.data = binary.LittleEndian.AppendUint64(e.data, uint64(v)) }
func (e *encoder) small(v int)   { e.data = binary.AppendUvarint(e.data, uint64(uint32(v))) }
func (e *encoder) text(s string) { e.small(len(s)); e.data = append(e.data, s...) }

func (e *encoder) bool(v bool) {
	if v {
		e.small(1)
	} else {
		e.small(0)
	}
}

func (e *encoder) stamp(s stamp) {
	e.int(s.size)
	e.int(s.mtime)
	e.int(s.ctime)
	e.int(int64(s.inode))
}

func (e *encoder) entry(v entry) {
	e.text(v.name)
	e.small(int(v.typ))
	e.text(string(v.omitted))
	e.bool(v.ignored)
	e.small(int(v.mode))
	e.small(int(v.uid))
	e.small(int(v.gid))
	e.stamp(v.stamp)
	e.text(v.content)
	e.bool(v.backedUp)
	e.bool(v.untracked)
	e.bool(v.linked)
	e.text(v.attributes)
}

// frame appends what was encoded to dst.
func (e *encoder) frame(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(e.data)))
	dst = binary.LittleEndian.AppendUint32(dst, crc32.ChecksumIEEE(e.data))
	return append(dst, e.data...)
}

// nextFrame returns a decoder for the frame that data starts with, unless it is cut short or damaged. What is
// decoded shares data's memory, which must not change afterwards.
func nextFrame(data []byte) (d *decoder, rest []byte, ok bool) {
	if len(data) < frameHeader {
		return nil, data, false
	}
	size, sum := int64(binary.LittleEndian.Uint32(data)), binary.LittleEndian.Uint32(data[4:])
	body := data[frameHeader:]
	if size == 0 || size > int64(len(body)) || crc32.ChecksumIEEE(body[:size]) != sum {
		return nil, data, false
	}
	return &decoder{data: unsafe.String(&body[0], size)}, body[size:], true
}

// A decoder reads a frame whose checksum was right. Past the end it gives zeros.
type decoder struct {
	data string
	at   int
}

func (d *decoder) more() bool { return d.at < len(d.data) }

func (d *decoder) take(n int) string {
	start := d.at
	d.at += min(max(n, 0), len(d.data)-start)
	return d.data[start:d.at]
}

func (d *decoder) int() int64 {
	b := d.take(8)
	if len(b) < 8 {
		return 0
	}
	return int64(binary.LittleEndian.Uint64([]byte(b)))
}

func (d *decoder) small() int {
	var v uint32
	for shift := 0; d.more(); shift += 7 {
		b := d.data[d.at]
		d.at++
		v |= uint32(b&0x7f) << shift
		if b < 0x80 {
			break
		}
	}
	return int(v)
}

func (d *decoder) text() string { return d.take(d.small()) }
func (d *decoder) bool() bool   { return d.small() != 0 }

// copied is text for a string that would otherwise keep a large frame in memory.
func (d *decoder) copied() string { return strings.Clone(d.text()) }

func (d *decoder) stamp() stamp { return stamp{d.int(), d.int(), d.int(), uint64(d.int())} }

func (d *decoder) entry() entry {
	return entry{
		name: d.text(), typ: fileType(d.small()), omitted: Reason(d.text()), ignored: d.bool(),
		mode: uint32(d.small()), uid: uint32(d.small()), gid: uint32(d.small()),
		stamp: d.stamp(), content: d.text(),
		backedUp: d.bool(), untracked: d.bool(), linked: d.bool(), attributes: d.text(),
	}
}
