package checkpoint

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// A pack is many small contents in one file, which saves most of the time and the space that a first checkpoint
// takes. The contents are followed by a table of sums, offsets and sizes, sorted by sum, and by its number of rows.
type pack struct {
	file    *os.File
	start   int64 // of the table
	rows    int
	lookups atomic.Int32
	table   func() ([]byte, error)
}

const (
	packsDir = "packs"
	rowSize  = sha256.Size + 16
)

// openPacks leaves out those that are damaged, whose contents then count as missing.
func openPacks(dir string) []*pack {
	var packs []*pack
	files, _ := os.ReadDir(filepath.Join(dir, packsDir))
	for _, file := range files {
		if p, err := openPack(filepath.Join(dir, packsDir, file.Name())); err == nil {
			packs = append(packs, p)
		}
	}
	return packs
}

func openPack(path string) (*pack, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	var count [4]byte
	end, err := file.Seek(-int64(len(count)), io.SeekEnd)
	if err == nil {
		_, err = file.ReadAt(count[:], end)
	}
	rows := int64(binary.LittleEndian.Uint32(count[:]))
	if err != nil || rows*rowSize > end {
		file.Close()
		return nil, errDamagedCopy
	}
	p := &pack{file: file, start: end - rows*rowSize, rows: int(rows)}
	p.table = sync.OnceValues(func() ([]byte, error) {
		table := make([]byte, rows*rowSize)
		_, err := file.ReadAt(table, p.start)
		return table, err
	})
	return p, nil
}

// find returns nil if the content is not here. The table is read whole only once it has been searched often.
func (p *pack) find(sum string) *io.SectionReader {
	row := func(i int) []byte {
		row := make([]byte, rowSize)
		_, _ = p.file.ReadAt(row, p.start+int64(i)*rowSize) // a row of zeros matches nothing
		return row
	}
	if p.lookups.Add(1) > 64 {
		table, _ := p.table()
		row = func(i int) []byte { return table[i*rowSize:][:rowSize] }
	}
	i := sort.Search(p.rows, func(i int) bool { return string(row(i)[:sha256.Size]) >= sum })
	if i == p.rows || string(row(i)[:sha256.Size]) != sum {
		return nil
	}
	return p.content(row(i))
}

func (p *pack) content(row []byte) *io.SectionReader {
	d := decoder{data: string(row[sha256.Size:])}
	return io.NewSectionReader(p.file, d.int(), min(max(d.int(), 0), smallFile))
}

type packWriter struct {
	mu     sync.Mutex
	file   *os.File
	out    *bufio.Writer
	size   int64
	places map[string][2]int64
}

func newPackWriter(dir string) (*packWriter, error) {
	file, err := createTemp(dir)
	if err != nil {
		return nil, err
	}
	return &packWriter{file: file, out: bufio.NewWriterSize(file, smallFile), places: map[string][2]int64{}}, nil
}

func (w *packWriter) add(sum string, data []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, ok := w.places[sum]; ok {
		return nil
	}
	w.places[sum] = [2]int64{w.size, int64(len(data))}
	w.size += int64(len(data))
	_, err := w.out.Write(data)
	return err
}

func (w *packWriter) finish() error {
	if len(w.places) == 0 {
		return nil
	}
	var table encoder
	for _, sum := range slices.Sorted(maps.Keys(w.places)) {
		table.data = append(table.data, sum...)
		table.int(w.places[sum][0])
		table.int(w.places[sum][1])
	}
	_, err := w.out.Write(binary.LittleEndian.AppendUint32(table.data, uint32(len(w.places))))
	dir := filepath.Join(filepath.Dir(w.file.Name()), packsDir)
	if err := errors.Join(err, w.out.Flush(), w.file.Close(), os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return os.Rename(w.file.Name(), filepath.Join(dir, rand.Text()))
}

// discard does nothing after finish.
func (w *packWriter) discard() {
	w.file.Close()
	os.Remove(w.file.Name())
}

// repack replaces the packs that hold something unused with one that holds the rest of them.
func repack(dir string, packs []*pack, used map[string]bool) error {
	w, err := newPackWriter(dir)
	if err != nil {
		return err
	}
	defer w.discard()
	var replaced []*pack
	for _, p := range packs {
		table, err := p.table()
		if err != nil {
			return err
		}
		rows := slices.DeleteFunc(slices.Collect(slices.Chunk(table, rowSize)), func(row []byte) bool {
			return !used[string(row[:sha256.Size])]
		})
		if len(rows) == 0 {
			os.Remove(p.file.Name()) // at once, since a full disk needs the room
			continue
		}
		if len(rows) == p.rows {
			continue
		}
		replaced = append(replaced, p)
		for _, row := range rows {
			content := p.content(row)
			data, err := readUpTo(content, content.Size())
			if err := errors.Join(err, w.add(string(row[:sha256.Size]), data)); err != nil {
				return err
			}
		}
	}
	if len(replaced) == 0 {
		return nil
	}
	// These contents were safely on disk, and a power cut must not take both copies.
	if err := errors.Join(w.out.Flush(), w.file.Sync()); err != nil {
		return err
	}
	if err := w.finish(); err != nil {
		return err
	}
	for _, p := range replaced {
		err = errors.Join(err, os.Remove(p.file.Name()))
	}
	return err
}
