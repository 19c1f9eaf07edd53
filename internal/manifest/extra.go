package manifest

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"

	"github.com/hermbox/hermbox/abi"
)

// Every run needs the manifest of every bundled plugin. So each file has it ready, parsed and
// checked, in the extra field of its gzip header.

// extraID names the subfield. Its length follows, in two bytes.
const extraID = "hm"

// GzipExtra returns that field for a valid manifest, or nil for one that does not fit.
func GzipExtra(m abi.Manifest) []byte {
	text, err := json.Marshal(m)
	if err != nil || len(text) > math.MaxUint16-len(extraID)-2 {
		return nil
	}
	return append(binary.LittleEndian.AppendUint16([]byte(extraID), uint16(len(text))), text...)
}

// FromGzipExtra reverses [GzipExtra]. It checks nothing, so it is only for files that are part of the program.
func FromGzipExtra(extra []byte) (m abi.Manifest, ok bool) {
	rest, ok := bytes.CutPrefix(extra, []byte(extraID))
	if !ok || len(rest) < 2 {
		return abi.Manifest{}, false
	}
	if err := json.Unmarshal(rest[2:], &m); err != nil {
		return abi.Manifest{}, false
	}
	for name, setting := range m.Settings {
		if number, ok := setting.Default.(float64); ok && setting.Type == "int" {
			setting.Default = int(number)
			m.Settings[name] = setting
		}
	}
	return m, true
}
