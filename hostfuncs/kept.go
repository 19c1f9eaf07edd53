package hostfuncs

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/kept"
	"github.com/hermbox/hermbox/internal/manifest"
)

// maxKept bounds all that is kept of a reply.
const maxKept = 16 << 10

// fieldsToKeep returns the fields of a reply that the manifest's headers name, and its secrets. A
// secret that is nested, and not sent, is left out: it could be in data that the plugin has supplied.
func (s Scope) fieldsToKeep(request checkedRequest, document any) kept.Fields {
	fields := kept.Fields{Origin: request.keepFor, Values: map[string]string{}}
	addSecret := func(name string, value any) {
		if text, _ := value.(string); len(text) >= minSecret && request.secrets.has(name) {
			fields.Secrets = append(fields.Secrets, text)
		}
	}
	top, _ := document.(map[string]any)
	for name, value := range top {
		addSecret(name, value)
	}
	for _, path := range manifest.KeptFields(s.Manifest) {
		value := document
		for name := range strings.SplitSeq(path, ".") {
			object, _ := value.(map[string]any)
			value = object[name]
		}
		for name := range strings.SplitSeq(path, ".") {
			addSecret(name, value)
		}
		switch value := value.(type) {
		case string:
			fields.Values[path] = value
		case json.Number:
			fields.Values[path] = value.String()
		}
	}
	fields.Secrets = slices.Compact(slices.Sorted(slices.Values(fields.Secrets)))
	return fields
}

// keep replaces what is kept for the sandbox. It may run beside the plugin.
func (c *Call) keep(request checkedRequest, document any) error {
	fields := c.scope.fieldsToKeep(request, document)
	size := 0
	for _, value := range slices.Concat(fields.Secrets, slices.Collect(maps.Values(fields.Values))) {
		size += len(value)
	}
	if size > maxKept {
		return abi.Errorf(abi.LimitExceeded, "the fields to keep of the response to %s are larger than %d KiB",
			request, maxKept>>10).WithHint("tell the plugin's author")
	}
	err := kept.Save(c.scope.Sandbox.Dir, c.scope.keepingCredential(), fields)
	if errors.Is(err, fs.ErrNotExist) {
		c.unstored.Store(&fields)
		return nil
	}
	if err != nil {
		return abi.Errorf(abi.Internal, "storing the sandbox's tokens: %w", err).
			WithHint("check that the profile's folder can be written, and has room")
	}
	return nil
}

func (s Scope) keepingCredential() string {
	origin, _ := manifest.KeepingOrigin(s.Manifest)
	return s.Sandbox.Host.Getenv(origin.Credential.Env)
}

// loadKept returns what is kept now, which another process may have replaced, and has its
// secrets masked for the rest of the call.
func (c *Call) loadKept() kept.Fields {
	origin, keeps := manifest.KeepingOrigin(c.scope.Manifest)
	if !keeps {
		return kept.Fields{}
	}
	fields := c.unstored.Load()
	if fields == nil {
		fields = new(kept.Load(c.scope.Sandbox.Dir, c.scope.keepingCredential()))
	}
	c.masker = c.masker.withKept(fields.Secrets)
	if url, _ := c.scope.resolve(origin); fields.Origin != url {
		return kept.Fields{} // they are another service's
	}
	return *fields
}

// setHeaders adds the headers that an origin's manifest gives it.
func setHeaders(header http.Header, origin abi.Origin, fields kept.Fields) error {
	for _, name := range slices.Sorted(maps.Keys(origin.Headers)) {
		text, field := manifest.SplitHeader(origin.Headers[name])
		value := fields.Values[field]
		if field != "" && (value == "" || !httpguts.ValidHeaderFieldValue(value)) {
			return abi.Errorf(abi.Denied, "the header %s needs the field %s, which the host has not kept", name, field).
				WithHint("the plugin must first call a route in keep_from, and the service must return the field")
		}
		header.Set(name, text+value)
	}
	return nil
}
