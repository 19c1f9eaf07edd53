package hostfuncs

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/route"
)

// A checkedRequest has passed every check that comes before dialling.
type checkedRequest struct {
	method    string
	url       route.URL
	header    http.Header
	transport http.RoundTripper
	// secrets are the fields to take out of its reply, and known the values that the host has already.
	secrets fieldNames
	known   []string
	// keepFor is its origin's URL, if fields of its reply are to be kept.
	keepFor string
}

func (a checkedRequest) String() string { return a.method + " " + a.url.String() }

// admit is the one way from what a plugin asks for to what is sent.
func (c *Call) admit(origins []abi.Origin, method, address string, headers map[string]string) (checkedRequest, error) {
	s := c.scope
	target, err := route.ParseURL(address)
	if err != nil {
		refusal := abi.Errorf(abi.Denied, "the URL %.200q is refused: %w", address, err)
		return checkedRequest{}, s.explainRefusal(origins, strings.HasPrefix(address, "/"), refusal)
	}
	request := checkedRequest{method: method, url: target}
	origin, err := s.match(origins, request)
	if err != nil {
		return checkedRequest{}, err
	}
	if request.header, err = pluginHeaders(headers, origin); err != nil {
		return checkedRequest{}, err
	}
	setting, isSetting := route.Setting(origin.Origin)
	to := egress.Destination{
		Scheme: target.Scheme,
		Host:   target.Host,
		Named:  isSetting && s.Sandbox.Host.Configured(setting),
	}
	request.transport, err = s.Connections.pool.Transport(to, target.Port, s.caFile(origin), s.Sandbox.Host.Getenv)
	if err != nil {
		return checkedRequest{}, err
	}
	if credential := origin.Credential; credential != nil {
		secret, err := s.secret(credential.Env)
		if err != nil {
			return checkedRequest{}, err
		}
		request.header.Set(credential.Header, credential.Prefix+secret)
	}
	if err := setHeaders(request.header, origin, c.loadKept()); err != nil {
		return checkedRequest{}, err
	}
	request.known = slices.Concat(c.masker.credentialValues, c.masker.keptValues)
	// Every origin with the route has its say, so that listing a route twice hides nothing.
	for _, other := range s.Manifest.Capabilities.HTTP {
		if _, allowed := s.routes(other, other.Allow, request); allowed {
			request.secrets = append(request.secrets, other.Secrets...)
		}
		if _, keeps := s.routes(other, other.KeepFrom, request); keeps {
			request.keepFor, _ = s.resolve(other)
		}
	}
	return request, nil
}

// resolve returns an origin's URL, and the setting that gave it, if one did.
func (s Scope) resolve(origin abi.Origin) (url, setting string) {
	setting, ok := route.Setting(origin.Origin)
	if !ok {
		return origin.Origin, ""
	}
	url, _ = s.Sandbox.Settings[setting].(string)
	return url, setting
}

// explainRefusal returns refusal, unless the likelier cause is a setting that gives no origin.
// A plugin that joins a path to an empty setting asks for a relative URL.
func (s Scope) explainRefusal(origins []abi.Origin, relative bool, refusal error) error {
	for _, origin := range origins {
		text, setting := s.resolve(origin)
		_, err := route.ParseOrigin(text)
		switch {
		case setting == "" || err == nil:
		case text != "":
			return abi.Errorf(abi.NotConfigured, "%s cannot be used: %w", s.key(setting), err).
				WithHint("change it with `hermbox config set`")
		case relative:
			return abi.Errorf(abi.NotConfigured, "%s is not set", s.key(setting)).
				WithHint("set it with `hermbox config set`")
		}
	}
	return refusal
}

// match returns the first origin with a route for the request.
func (s Scope) match(origins []abi.Origin, request checkedRequest) (abi.Origin, error) {
	missing := "origins"
	for _, origin := range origins {
		within, allowed := s.routes(origin, origin.Allow, request)
		if allowed {
			return origin, nil
		}
		if within {
			missing = "routes"
		}
	}
	refusal := abi.Errorf(abi.Denied, "%.300s is not among the plugin's %s", request, missing).
		WithHint("`hermbox plugins audit %s` lists them", s.Manifest.Name)
	return abi.Origin{}, s.explainRefusal(origins, false, refusal)
}

// routes reports whether a request goes to an origin, and whether it takes one of the listed routes there.
func (s Scope) routes(origin abi.Origin, listed []string, request checkedRequest) (within, matched bool) {
	text, _ := s.resolve(origin)
	base, err := route.ParseOrigin(text)
	segments, within := request.url.Below(base)
	if err != nil || !within {
		return false, false
	}
	return true, slices.ContainsFunc(listed, func(text string) bool {
		parsed, err := route.Parse(text)
		return err == nil && parsed.Allows(request.method, segments)
	})
}

func (s Scope) caFile(origin abi.Origin) string {
	setting, ok := route.Setting(origin.CA)
	if !ok || !s.Sandbox.Host.Configured(setting) {
		return ""
	}
	path, _ := s.Sandbox.Settings[setting].(string)
	return paths.ExpandHome(path, s.Sandbox.Host.Getenv("HOME"))
}

func pluginHeaders(headers map[string]string, origin abi.Origin) (http.Header, error) {
	hosts := slices.Collect(maps.Keys(origin.Headers))
	if origin.Credential != nil {
		hosts = append(hosts, origin.Credential.Header)
	}
	header := http.Header{}
	for name, value := range headers {
		switch {
		case !route.IsHeaderName(name) || !httpguts.ValidHeaderFieldValue(value):
			return nil, abi.Errorf(abi.Invalid, "the header %.80q has a malformed name or value", name)
		case route.IsTransportHeader(name), route.IsIdentityHeader(name),
			slices.ContainsFunc(hosts, func(other string) bool { return route.SameHeader(name, other) }):
			return nil, abi.Errorf(abi.Denied, "the header %s is the host's to set", name)
		}
		header.Set(name, value)
	}
	if header.Get("User-Agent") == "" {
		header.Set("User-Agent", "hermbox")
	}
	return header, nil
}

// secret returns a credential, provided that it would be masked if it came back.
func (s Scope) secret(name string) (string, error) {
	return egress.CheckCredential(name, s.Sandbox.Host.Getenv(name), "the plugin")
}
