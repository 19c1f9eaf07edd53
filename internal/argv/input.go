package argv

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// inputMark ends a template's arguments. What follows it are the fields of a JSON document
// for the program's stdin, each as PATH=TEXT or PATH:=SCALAR. The document is encoded after
// it is filled, so a value cannot become a second field.
const inputMark = "<"

const maxDepth = 16

type field struct {
	path   []string // keys, and numbers for the items of a list
	word   []string
	scalar bool
}

func parseField(text string) (f field, err error) {
	path, value, ok := strings.Cut(text, "=")
	path, f.scalar = strings.CutSuffix(path, ":")
	f.path = strings.Split(path, ".")
	if !ok || slices.Contains(f.path, "") || strings.ContainsAny(path, "{}") || len(f.path) > maxDepth {
		return field{}, errors.New("a field must be PATH=TEXT or PATH:=SCALAR, with no placeholder in its path")
	}
	if f.word, err = splitWord(value); err == nil && f.scalar && len(f.word) == 1 && !isScalar(value) {
		err = errors.New(notScalar)
	}
	return f, err
}

const notScalar = "is not a number, true or false"

func isScalar(text string) bool {
	var number float64
	return text == "true" || text == "false" || text != "null" && json.Unmarshal([]byte(text), &number) == nil
}

// checkPaths refuses a field that would replace another.
func checkPaths(fields []field) error {
	for i, a := range fields {
		for _, b := range fields[:i] {
			if n := min(len(a.path), len(b.path)); slices.Equal(a.path[:n], b.path[:n]) {
				return fmt.Errorf("%.80s is given twice", strings.Join(a.path[:n], "."))
			}
		}
	}
	return nil
}

// Input returns the document for stdin, or nil if the template has none. A field whose
// placeholder has no value is left out.
func (t Template) Input(values map[string][]string) ([]byte, error) {
	if t.fields == nil {
		return nil, nil
	}
	document := object{}
	for _, f := range t.fields {
		value, err := f.fill(values)
		if err != nil {
			return nil, err
		} else if value != nil {
			document.set(f.path, value)
		}
	}
	return json.Marshal(document)
}

func (f field) fill(values map[string][]string) (any, error) {
	text := f.word[0]
	for i := 1; i < len(f.word); i += 2 {
		switch name := f.word[i]; len(values[name]) {
		case 0:
			return nil, nil
		case 1:
			text += values[name][0] + f.word[i+1]
		default:
			return nil, &ValueError{name, "is a list, which cannot be a field"}
		}
	}
	if !f.scalar {
		return text, nil
	} else if !isScalar(text) {
		return nil, &ValueError{f.word[1], notScalar}
	}
	return json.RawMessage(text), nil
}

// An object whose keys are all numbers is encoded as a list.
type object map[string]any

func (o object) set(path []string, value any) {
	if len(path) == 1 {
		o[path[0]] = value
		return
	}
	inner, ok := o[path[0]].(object)
	if !ok {
		inner = object{}
		o[path[0]] = inner
	}
	inner.set(path[1:], value)
}

func (o object) MarshalJSON() ([]byte, error) {
	var indexes []int
	for key := range o {
		if i, err := strconv.Atoi(key); err == nil && strconv.Itoa(i) == key {
			indexes = append(indexes, i)
		}
	}
	if len(o) == 0 || len(indexes) < len(o) {
		return json.Marshal(map[string]any(o))
	}
	slices.Sort(indexes)
	var list []any
	for _, i := range indexes {
		list = append(list, o[strconv.Itoa(i)])
	}
	return json.Marshal(list)
}
