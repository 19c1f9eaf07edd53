package hostfuncs

import (
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"github.com/hermbox/hermbox/abi"
)

// maxObject bounds what a splice holds of one JSON object.
const maxObject = 4 << 20

// copyField reads JSON objects. It writes the text of one field of each to w, and the
// object, with that text's length in its place, to rest.
func (s *stream) copyField(field string, w, rest io.Writer) error {
	reader, pipe := io.Pipe()
	defer reader.Close()
	go func() { pipe.CloseWithError(s.copyTo(pipe)) }()

	limited := &io.LimitedReader{R: reader}
	objects, remains := json.NewDecoder(limited), json.NewEncoder(rest)
	for {
		limited.N = maxObject
		var object map[string]json.RawMessage
		switch err := objects.Decode(&object); {
		case err == nil:
		case limited.N == 0:
			return abi.Errorf(abi.LimitExceeded, "the service sent a JSON object of more than %d MiB", maxObject>>20)
		case errors.Is(err, io.EOF):
			return nil
		default:
			return abi.Errorf(abi.Unreachable, "the service's answer broke off, or is not JSON objects: %w", err).
				WithHint("check the backend's URL and the network")
		}
		if text, ok := stringIn(object[field]); ok {
			if _, err := io.WriteString(w, text); err != nil {
				return err
			}
			object[field] = strconv.AppendInt(nil, int64(len(text)), 10)
		}
		if err := remains.Encode(object); err != nil {
			return err
		}
	}
}

// stringIn returns the text of a JSON string, and false for any other value.
func stringIn(value json.RawMessage) (text string, ok bool) {
	if len(value) == 0 || value[0] != '"' {
		return "", false
	}
	err := json.Unmarshal(value, &text)
	return text, err == nil
}
