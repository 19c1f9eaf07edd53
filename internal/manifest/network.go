package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/route"
)

const (
	maxOrigins = 16
	maxRoutes  = 64
)

// Credentials returns the names of the variables that the host adds to a plugin's
// requests, in order.
func Credentials(m abi.Manifest) []string {
	var names []string
	for _, origin := range slices.Concat(m.Capabilities.HTTP, m.Capabilities.WebSocket) {
		if origin.Credential != nil {
			names = append(names, origin.Credential.Env)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// An Origin is one of a manifest's origins, with its default resolved.
type Origin struct {
	abi.Origin
	// Capability is "http" or "websocket".
	Capability string
	// Setting is the short name of the setting that can replace URL, if any.
	Setting string
	// URL is where requests go unless the operator sets Setting. It is in a normal
	// form, and is empty if the setting has no default.
	URL string
}

// Origins returns the origins of a valid manifest: those of http, then those of websocket.
func Origins(m abi.Manifest) []Origin {
	var all []Origin
	add := func(capability string, origins []abi.Origin) {
		for _, origin := range origins {
			setting, text := defaultURL(m, origin)
			if parsed, err := route.ParseOrigin(text); err == nil {
				text = parsed.String()
			}
			all = append(all, Origin{Origin: origin, Capability: capability, Setting: setting, URL: text})
		}
	}
	add("http", m.Capabilities.HTTP)
	add("websocket", m.Capabilities.WebSocket)
	return all
}

func defaultURL(m abi.Manifest, origin abi.Origin) (setting, url string) {
	setting, ok := route.Setting(origin.Origin)
	if !ok {
		return "", origin.Origin
	}
	url, _ = m.Settings[setting].Default.(string)
	return setting, url
}

func checkOrigins(m abi.Manifest, capability string, origins []abi.Origin) error {
	if len(origins) > maxOrigins {
		return fmt.Errorf("%s has more than %d origins", capability, maxOrigins)
	}
	for i, origin := range origins {
		err := cmp.Or(
			checkOriginURL(m, origin),
			checkRoutes(capability, origin.Allow),
			checkCredential(origin.Credential),
			checkSecrets(m, capability, origin),
			checkHeaders(m, origin),
			checkCA(m, origin),
			checkReason(origin.Reason),
		)
		if err != nil {
			return fmt.Errorf("%s[%d]: %w", capability, i, err)
		}
	}
	return nil
}

func checkOriginURL(m abi.Manifest, origin abi.Origin) error {
	setting, text := defaultURL(m, origin)
	switch {
	case setting != "" && m.Settings[setting].Type != "url":
		return fmt.Errorf("origin %.80q does not name a setting of type url", origin.Origin)
	case setting != "" && text == "":
		return nil
	case strings.ContainsAny(text, "{}"):
		return errors.New(`origin must be a URL, or one placeholder such as "{url}" and nothing else`)
	}
	parsed, err := route.ParseOrigin(text)
	switch {
	case err != nil:
		return fmt.Errorf("origin: %w", err)
	case parsed.Scheme != "https":
		return errors.New("origin must be https; only the operator can choose http, for a loopback address")
	}
	return checkText("origin", text)
}

func checkRoutes(capability string, routes []string) error {
	if len(routes) == 0 || len(routes) > maxRoutes {
		return fmt.Errorf(`allow must list 1 to %d routes, such as "GET /v1/boxes/*"`, maxRoutes)
	}
	for _, text := range routes {
		parsed, err := route.Parse(text)
		if err == nil && capability == "websocket" && parsed.Method != "GET" {
			err = errors.New("a WebSocket is opened with GET")
		}
		if err != nil {
			return fmt.Errorf("the route %.80q: %w", text, err)
		}
	}
	return checkText("a route", routes...)
}

func checkCredential(credential *abi.Credential) error {
	switch {
	case credential == nil:
		return nil
	case !isVariableName(credential.Env) || credential.Env != strings.ToUpper(credential.Env):
		return errors.New("credential.env must be a variable's name, in upper case")
	case isNeeded(credential.Env):
		return fmt.Errorf("credential.env cannot be %s, which commands need", credential.Env)
	case !route.IsHeaderName(credential.Header):
		return errors.New("credential.header must be a header's name")
	case route.IsTransportHeader(credential.Header):
		return fmt.Errorf("credential.header cannot be %s, which is the host's", credential.Header)
	case len(credential.Prefix) > 32 || strings.Trim(credential.Prefix, alphanumerics+" -_=") != "":
		return errors.New("credential.prefix may have up to 32 letters, digits, spaces and -_=")
	}
	return nil
}

// checkCA leaves it to the operator alone to say whom to trust.
func checkCA(m abi.Manifest, origin abi.Origin) error {
	if origin.CA == "" {
		return nil
	}
	name, ok := route.Setting(origin.CA)
	if setting := m.Settings[name]; !ok || setting.Type != "string" || setting.Default != nil && setting.Default != "" {
		return errors.New(`ca must name a string setting that has no default, such as "{ca}"`)
	}
	return nil
}

func checkReason(reason string) error {
	if strings.TrimSpace(reason) == "" {
		return errors.New("reason is missing: tell a reviewer what this is for")
	}
	return checkText("reason", reason)
}
