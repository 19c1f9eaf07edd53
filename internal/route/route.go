// Package route decides which requests a plugin's manifest allows. Manifest validation
// and the host functions share it, so that what is reviewed is what is enforced.
package route

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const wildcard = "*"

var methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"}

// A Route is a method and a pattern of paths.
type Route struct {
	Method   string
	segments []string
}

// Parse reads a route such as "POST /v1/boxes/*/exec".
func Parse(text string) (Route, error) {
	method, path, _ := strings.Cut(text, " ")
	if !slices.Contains(methods, method) || !strings.HasPrefix(path, "/") {
		return Route{}, fmt.Errorf("it must be one of %s, a space, and a path that starts with /",
			strings.Join(methods, ", "))
	}
	segments, err := split(path)
	if err != nil {
		return Route{}, err
	}
	for _, segment := range segments {
		if segment != wildcard && strings.Trim(segment, alphanumerics+"-._~:@") != "" {
			return Route{}, errors.New("a segment must be * or be made of letters, digits and -._~:@")
		}
	}
	return Route{Method: method, segments: segments}, nil
}

const alphanumerics = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

// Allows reports whether the route matches a method and the segments of a path.
func (r Route) Allows(method string, segments []string) bool {
	return method == r.Method && slices.EqualFunc(r.segments, segments, func(pattern, segment string) bool {
		// Some services read "box:delete" as a verb on "box", which is another route.
		return pattern == segment || pattern == wildcard && segment != "" && !strings.Contains(segment, ":")
	})
}

// split returns the decoded segments of a path. It refuses, and does not repair, any
// path that servers are known to read in more than one way.
func split(escaped string) ([]string, error) {
	segments := strings.Split(escaped, "/")[1:]
	for i, segment := range segments {
		decoded, err := url.PathUnescape(segment)
		switch {
		case err != nil || !utf8.ValidString(decoded):
			return nil, errors.New("the path is not properly encoded")
		case decoded == "" && i < len(segments)-1:
			return nil, errors.New("the path has an empty segment")
		case decoded != "" && strings.Trim(decoded, ". ") == "":
			return nil, errors.New("the path has a . or .. segment")
		case strings.ContainsFunc(decoded, isAmbiguous):
			return nil, errors.New(
				`a segment of the path holds one of /\%;?#, or a character that is not printable ASCII`,
			)
		}
		segments[i] = decoded
	}
	return segments, nil
}

// isAmbiguous covers all of Unicode because some servers fold ． and ／ to ASCII.
func isAmbiguous(r rune) bool {
	return r < ' ' || r >= unicode.MaxASCII || strings.ContainsRune(`/\%;?#`, r)
}
