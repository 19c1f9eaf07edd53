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

// These are Go's own defaults.
const (
	goProxy = "https://proxy.golang.org,direct"
	goSumDB = "sum.golang.org"
)

func (s *survey) copyGo() {
	source := s.first("$GOENV|$XDG_CONFIG_HOME/go/env")
	if s.launched["GOENV"] == "off" {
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

	goPath, _, _ := strings.Cut(get(s.launched, original, "GOPATH", "~/go"), ":")
	// Only the downloads are opened. The clones beside them may have a token in their remotes.
	cache := s.disk.find(s.expand(get(s.launched, original, "GOMODCACHE", goPath+"/pkg/mod") + "/cache/download"))
	if s.onPath("go") != "" && cache.isDir() && s.canOpen(cache) {
		s.open(cache)
		address := (&url.URL{Scheme: "file", Path: cache.path}).String()
		set("GOPROXY", withGoCache(get(s.vars, settings, "GOPROXY", goProxy), address, s.in.Network))
		if !s.in.Network {
			// Private modules are in the cache too, and without a network their names go nowhere.
			if get(s.vars, settings, "GOPRIVATE", "")+get(s.vars, settings, "GONOPROXY", "") != "" {
				set("GONOPROXY", "none")
			}
			isDefault := get(s.vars, settings, "GOSUMDB", goSumDB) == goSumDB
			if isDefault && s.disk.find(filepath.Join(cache.path, "sumdb", goSumDB)).isDir() {
				set("GOSUMDB", goSumDB+" "+address+"/sumdb/"+goSumDB)
			}
		}
	}
	s.writeSettings(".config/go/env", pairsFormat, settings)
}

func goKeys() string { return strings.ReplaceAll(strings.ToLower(goSettings), "_", "-") }

// withGoCache adds the user's module cache to a list of proxies. With a network it comes after
// them, since it would answer @latest with whichever version it has.
func withGoCache(proxies, cache string, network bool) string {
	end := strings.LastIndexAny(proxies, ",|")
	switch last := proxies[end+1:]; {
	case !network || end < 0 && last == "off":
		return cache + "," + proxies
	case !slices.Contains([]string{"direct", "off"}, last):
		return proxies + "|" + cache
	case end < 0:
		return proxies
	default:
		return proxies[:end] + "|" + cache + "," + last
	}
}
