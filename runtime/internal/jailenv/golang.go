package jailenv

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// goSettings are taken from variables and from the file that `go env -w` writes. GOPATH and
// GOCACHE are left to their defaults, in the jail's home.
const goSettings = `GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOINSECURE GOVCS GOFLAGS GOTOOLCHAIN GO111MODULE
	GOEXPERIMENT GOAMD64 GOARM64 CGO_ENABLED CGO_CFLAGS CGO_CPPFLAGS CGO_CXXFLAGS CGO_LDFLAGS`

// goProxy is Go's own default.
const goProxy = "https://proxy.golang.org,direct"

func (s *survey) copyGo() {
	source := s.first("$GOENV|$XDG_CONFIG_HOME/go/env")
	if s.getenv("GOENV") == "off" {
		source = ""
	}
	settings := s.registrySettings(registryFile{format: pairsFormat, keys: goKeys()}, source)
	text, _ := s.text(source)
	original := pairsFormat.parseLines(text)

	get := func(variables map[string]string, settings []setting, name, otherwise string) string {
		if value := variables[name]; value != "" {
			return value
		}
		if values := valuesOf(settings, name); values != nil && values[len(values)-1] != "" {
			return values[len(values)-1].(string)
		}
		return otherwise
	}
	// A variable would override `go env -w`, so one is used only where the user has it.
	set := func(name, value string) {
		if s.vars[name] != "" {
			s.vars[name] = value
		} else {
			settings = overlay(settings, []setting{{name, value}})
		}
	}

	launched := map[string]string{"GOPATH": s.getenv("GOPATH"), "GOMODCACHE": s.getenv("GOMODCACHE")}
	goPath, _, _ := strings.Cut(get(launched, original, "GOPATH", "~/go"), ":")
	// Only the downloads are opened. The clones beside them may have a token in their remotes.
	cache := s.disk.find(s.expand(get(launched, original, "GOMODCACHE", goPath+"/pkg/mod") + "/cache/download"))
	if s.onPath("go") != "" && cache.isDir() && s.canOpen(cache) {
		s.open(cache)
		address := (&url.URL{Scheme: "file", Path: cache.path}).String()
		proxies := get(s.vars, settings, "GOPROXY", goProxy)
		online := s.reachesAny(proxies)
		hasPrivate := get(s.vars, settings, "GOPRIVATE", "")+get(s.vars, settings, "GONOPROXY", "") != ""
		if hasPrivate && !online {
			// Private modules come from the cache too, and their names must reach no proxy that
			// somebody allows while a command runs.
			set("GONOPROXY", "none")
			s.noticeGoIsOffline()
			proxies = "off"
		}
		set("GOPROXY", withGoCache(proxies, address, online))
		// Go reads checksums that it has looked up before, and does not mind if it cannot add to them.
		if sums := s.disk.find(filepath.Join(cache.path, "sumdb")); sums.isDir() {
			s.contents.Links["go/pkg/mod/cache/download/sumdb"] = sums.path
		}
	}
	s.writeSettings(".config/go/env", pairsFormat, settings)
}

func (s *survey) reachesAny(proxies string) bool {
	addresses := strings.FieldsFunc(proxies, func(r rune) bool { return r == ',' || r == '|' })
	return s.in.Network || slices.ContainsFunc(addresses, func(address string) bool {
		parsed, err := url.Parse(address)
		return err == nil && s.reaches(parsed.Hostname())
	})
}

func (s *survey) noticeGoIsOffline() {
	if s.in.GitDir != "" && s.disk.lstat(filepath.Join(filepath.Dir(s.in.GitDir), "go.mod")) != nil {
		s.notice("Go has only your module cache in the jail, until `hermbox network allow` names its proxy")
	}
}

func goKeys() string { return strings.ReplaceAll(strings.ToLower(goSettings), "_", "-") }

// withGoCache adds the user's module cache to a list of proxies. If they can be reached it comes
// after them, since it would answer @latest with whichever version it has.
func withGoCache(proxies, cache string, online bool) string {
	end := strings.LastIndexAny(proxies, ",|")
	switch last := proxies[end+1:]; {
	case !online || end < 0 && last == "off":
		return cache + "," + proxies
	case !slices.Contains([]string{"direct", "off"}, last):
		return proxies + "|" + cache
	case end < 0:
		return proxies
	default:
		return proxies[:end] + "|" + cache + "," + last
	}
}
