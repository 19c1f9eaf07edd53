package route

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"slices"
	"strings"
)

// A URL is an absolute http or https URL with one meaning.
type URL struct {
	Scheme string
	// Host is in lower case, without brackets. Port is never empty.
	Host, Port string
	segments   []string
	query      string
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// ParseURL reads a URL. It takes ws for http, and wss for https. Its errors do not
// quote the text, which may hold a password.
func ParseURL(text string) (URL, error) {
	parsed, err := url.Parse(text)
	if err != nil || strings.ContainsAny(text, " #") {
		return URL{}, errors.New("it is not a well-formed URL")
	}
	u := URL{Scheme: parsed.Scheme, Host: strings.ToLower(parsed.Hostname()), query: parsed.RawQuery}
	if secure, ok := strings.CutPrefix(u.Scheme, "ws"); ok {
		u.Scheme = "http" + secure
	}
	u.Port = cmp.Or(parsed.Port(), defaultPorts[u.Scheme])
	switch {
	case defaultPorts[u.Scheme] == "" || u.Host == "":
		return URL{}, errors.New("it must start with https:// and a host")
	case parsed.User != nil:
		return URL{}, errors.New("it may not hold a user or password")
	case strings.Trim(u.Host, alphanumerics+"-._:") != "":
		return URL{}, errors.New("its host must be an address, or a name in ASCII without wildcards")
	}
	// EscapedPath would forget an encoded slash in a path that it finds odd.
	u.segments, err = split(cmp.Or(parsed.RawPath, parsed.EscapedPath(), "/"))
	return u, err
}

// ParseOrigin reads the URL that routes start from.
func ParseOrigin(text string) (URL, error) {
	u, err := ParseURL(text)
	if err != nil {
		return URL{}, err
	}
	if strings.Contains(text, "?") {
		return URL{}, errors.New("it may not have a query")
	}
	u.segments = slices.DeleteFunc(u.segments, func(segment string) bool { return segment == "" })
	return u, nil
}

// Below returns the segments of u's path that follow origin's, if u lies within it.
func (u URL) Below(origin URL) (segments []string, ok bool) {
	n := len(origin.segments)
	if u.Scheme != origin.Scheme || u.Host != origin.Host || u.Port != origin.Port ||
		len(u.segments) < n || !slices.Equal(u.segments[:n], origin.segments) {
		return nil, false
	}
	if len(u.segments) == n {
		return []string{""}, true
	}
	return u.segments[n:], true
}

// String returns the URL without its query, which may be long or hold a command.
func (u URL) String() string {
	authority := net.JoinHostPort(u.Host, u.Port)
	text := u.Scheme + "://" + strings.TrimSuffix(authority, ":"+defaultPorts[u.Scheme])
	for _, segment := range u.segments {
		text += "/" + url.PathEscape(segment)
	}
	return text
}

// Full returns the URL to request. It is built from the parts that were checked.
func (u URL) Full() string {
	if u.query == "" {
		return u.String()
	}
	return u.String() + "?" + u.query
}

// Setting returns the name within a placeholder such as "{url}".
func Setting(text string) (name string, ok bool) {
	name, opens := strings.CutPrefix(text, "{")
	name, closes := strings.CutSuffix(name, "}")
	return name, opens && closes
}
