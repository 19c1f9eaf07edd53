package hostfuncs

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/hermbox/hermbox/abi"
)

// maxSecretReply bounds a reply that may hold secrets.
const maxSecretReply = 4 << 20

// unreadableBody stands in for a failure's body in which secrets could not be looked for.
const unreadableBody = `{"message":"the body is not JSON, so hermbox withholds it from the plugin"}`

// removeSecrets makes a response fit for the plugin, if the request's route may return secrets.
// It reads the whole reply first, since a secret may be repeated ahead of its field.
func (c *Call) removeSecrets(request checkedRequest, response *http.Response) error {
	if len(request.secrets) == 0 {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxSecretReply+1))
	response.Body.Close()
	if err != nil {
		return err
	}
	if len(body) > maxSecretReply {
		return abi.Errorf(abi.LimitExceeded, "the response to %s may hold secrets, and is larger than %d MiB",
			request, maxSecretReply>>20).WithHint("ask for less at a time")
	}
	// Any other could hold a secret that the body does not give away.
	maps.DeleteFunc(response.Header, func(name string, _ []string) bool { return !isHarmlessHeader(name) })

	succeeded := response.StatusCode/100 == 2
	documents, ok := decodeDocuments(body)
	if !ok && succeeded {
		return abi.Errorf(abi.Denied, "the response to %s may hold secrets, and is not JSON objects or lists", request).
			WithHint("check the backend's URL")
	}
	if !ok {
		response.Body = io.NopCloser(strings.NewReader(unreadableBody))
		return nil
	}

	if request.keepFor != "" && succeeded && len(documents) > 0 {
		if err := c.keep(request, documents[0]); err != nil {
			return err
		}
	}
	if body, err = redact(documents, request.secrets, request.known); err != nil {
		return err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

func isHarmlessHeader(name string) bool {
	name = strings.TrimPrefix(strings.ToLower(name), "x-")
	return name == "content-type" || name == "content-encoding" || name == "date" ||
		strings.HasPrefix(name, "retry-after") || strings.HasPrefix(name, "ratelimit")
}

// decodeDocuments reads a series of JSON objects and lists, which may be empty. A bare
// string is not accepted, since nothing says whose value it is.
func decodeDocuments(body []byte) (documents []any, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\ufeff"))))
	decoder.UseNumber()
	for {
		var document any
		if err := decoder.Decode(&document); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		switch document.(type) {
		case map[string]any, []any, nil:
			documents = append(documents, document)
		default:
			return nil, false
		}
	}
}
