package gitfile

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"
)

// The layout of an index, from gitformat-index(5).
const (
	headerSize = 12
	statSize   = 40 // ten 32-bit fields, of which the seventh is the mode
	modeOffset = 24

	flagAssumeUnchanged = 0x8000
	flagExtended        = 0x4000
	flagStage           = 0x3000

	maxName = 4096
)

var errIndex = errors.New("not a git index")

// An Index is git's list of the tracked files. Of a split index it holds only the recent part.
type Index struct {
	data    []byte
	newHash func() hash.Hash
	// Files are by path. A file with a conflict is left out.
	Files map[string]File
}

// A File is an entry in the index.
type File struct {
	ID     string // the blob's, in hex
	Mode   uint32
	offset int
}

// Stat is what git compares to tell that a file has not changed.
type Stat struct {
	CtimeSec, CtimeNsec, MtimeSec, MtimeNsec, Dev, Ino, UID, GID, Size uint32
}

// ParseIndex reads versions 2 to 4, and keeps the files that wanted picks. The index takes over data.
func ParseIndex(data []byte, wanted func(path string) bool) (*Index, error) {
	index := &Index{data: data, newHash: hashOf(data), Files: map[string]File{}}
	_, err := index.each(func(name []byte, start int, flags uint16) {
		if flags&flagStage == 0 && wanted(string(name)) {
			id := fmt.Sprintf("%x", data[start+statSize:][:index.newHash().Size()])
			index.Files[string(name)] = File{id, binary.BigEndian.Uint32(data[start+modeOffset:]), start}
		}
	})
	if err != nil {
		return nil, err
	}
	return index, nil
}

// Staged returns a digest of what an index stages. It leaves out the times and the caches, which even `git status`
// rewrites.
func Staged(data []byte) (string, error) {
	index := &Index{data: data, newHash: hashOf(data)}
	if index.newHash == nil {
		return "", errIndex
	}
	digest, idSize := sha256.New(), index.newHash().Size()
	var entry []byte
	extensions, err := index.each(func(name []byte, start int, flags uint16) {
		entry = append(entry[:0], data[start+modeOffset:][:4]...)
		entry = append(entry, data[start+statSize:][:idSize]...)
		entry = binary.BigEndian.AppendUint16(entry, flags&^flagAssumeUnchanged)
		if flags&flagExtended != 0 {
			entry = append(entry, data[start+statSize+idSize+2:][:2]...)
		}
		entry = append(append(entry, name...), 0)
		digest.Write(entry)
	})
	if len(extensions) >= 8 && string(extensions[:4]) == "link" { // it names the other part of a split index
		digest.Write(extensions[:min(8+int64(binary.BigEndian.Uint32(extensions[4:])), int64(len(extensions)))])
	}
	return string(digest.Sum(nil)), err
}

// each visits the entries, and returns what follows them.
func (x *Index) each(visit func(name []byte, start int, flags uint16)) (extensions []byte, err error) {
	data := x.data
	if x.newHash == nil || len(data) < headerSize+sha1.Size || string(data[:4]) != "DIRC" {
		return nil, errIndex
	}
	version, count := binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint32(data[8:])
	if version < 2 || version > 4 {
		return nil, errIndex
	}
	idSize := x.newHash().Size()
	body, at := data[:len(data)-idSize], headerSize
	var name []byte
	for range count {
		start := at
		if at += statSize + idSize + 2; at+2 > len(body) {
			return nil, errIndex
		}
		flags := binary.BigEndian.Uint16(body[at-2:])
		if flags&flagExtended != 0 {
			at += 2
		}
		shared := 0
		if version == 4 { // a name begins with a part of the one before
			strip, size := varint(body[at:])
			shared, at = len(name)-strip, at+size
		}
		length := bytes.IndexByte(body[at:], 0)
		if shared < 0 || length < 0 || shared+length > maxName {
			return nil, errIndex
		}
		name = append(name[:shared], body[at:at+length]...)
		if at += length + 1; version < 4 {
			at = start + (at-start+7)&^7
		}
		visit(name, start, flags)
	}
	return body[min(at, len(body)):], nil
}

// hashOf tells the repository's hash function from the checksum, which index.skipHash leaves zero.
func hashOf(data []byte) func() hash.Hash {
	for _, newHash := range []func() hash.Hash{sha1.New, sha256.New} {
		h := newHash()
		if end := len(data) - h.Size(); end >= headerSize {
			h.Write(data[:end])
			if bytes.Equal(h.Sum(nil), data[end:]) {
				return newHash
			}
		}
	}
	switch zeros := len(data) - len(bytes.TrimRight(data, "\x00")); {
	case zeros >= sha256.Size && len(data) >= headerSize+sha256.Size:
		return sha256.New
	case zeros >= sha1.Size:
		return sha1.New
	}
	return nil
}

// varint reads git's own encoding of an offset. It stops at a value that no name could need.
func varint(data []byte) (value, size int) {
	for i, c := range data {
		value = value<<7 | int(c&0x7f)
		if c&0x80 == 0 || value > maxName {
			return value, i + 1
		}
		value++
	}
	return value, len(data)
}

// BlobIDs returns the names that git gives to content, under SHA-1 and under SHA-256.
func BlobIDs(content []byte) []string {
	var ids []string
	for _, h := range []hash.Hash{sha1.New(), sha256.New()} {
		fmt.Fprintf(h, "blob %d\x00", len(content))
		h.Write(content)
		ids = append(ids, fmt.Sprintf("%x", h.Sum(nil)))
	}
	return ids
}

// Holds reports whether the index has content at path.
func (x *Index) Holds(path string, content []byte) bool {
	file, ok := x.Files[path]
	return ok && slices.Contains(BlobIDs(content), file.ID)
}

// AssumeUnchanged does what `git update-index --[no-]assume-unchanged` does, and also records stat.
// A checkout replaces a file that matches its recorded stat without complaint.
func (x *Index) AssumeUnchanged(file File, assume bool, stat Stat) {
	entry := x.data[file.offset:]
	for i, field := range []uint32{
		stat.CtimeSec, stat.CtimeNsec, stat.MtimeSec, stat.MtimeNsec, stat.Dev, stat.Ino,
		file.Mode, stat.UID, stat.GID, stat.Size,
	} {
		binary.BigEndian.PutUint32(entry[4*i:], field)
	}
	entry = entry[statSize+x.newHash().Size():]
	flags := binary.BigEndian.Uint16(entry) &^ flagAssumeUnchanged
	if assume {
		flags |= flagAssumeUnchanged
	}
	binary.BigEndian.PutUint16(entry, flags)
}

// Bytes returns the index as a file.
func (x *Index) Bytes() []byte {
	h := x.newHash()
	body := x.data[:len(x.data)-h.Size()]
	h.Write(body)
	return h.Sum(slices.Clip(body))
}
