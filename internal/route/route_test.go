package route

import (
	"net/url"
	"path"
	"strings"
	"testing"
)

func allowed(address string) (URL, bool) {
	origin, _ := ParseOrigin("https://API.example:443/api/")
	exec, _ := Parse("POST /boxes/*/exec")
	u, err := ParseURL(address)
	segments, within := u.Below(origin)
	return u, err == nil && within && exec.Allows("POST", segments)
}

func TestMatching(t *testing.T) {
	for address, want := range map[string]bool{
		"https://api.example/api/boxes/1/exec":         true,
		"wss://Api.Example:443/api/boxes/a.b/%65xec?a": true,
		"https://api.example/api/boxes/1/exec/":        false,
		"https://api.example/api/boxes/1/2/exec":       false,
		"https://api.example/api/boxes//exec":          false,
		"https://api.example/api/boxes/1:delete/exec":  false,
		"https://api.example/api/boxes/1/EXEC":         false,
		"https://api.example/api/boxes/1%2f é/exec":    false,
		"https://api.example/api/boxes%2f1/exec":       false,
		"https://api.example/api/boxes/1/exec#x":       false,
		"https://api.example/apix/boxes/1/exec":        false,
		"https://api.example/boxes/1/exec":             false,
		"https://api.example:444/api/boxes/1/exec":     false,
		"http://api.example:443/api/boxes/1/exec":      false,
		"https://api.example.test/api/boxes/1/exec":    false,
		"https://me@api.example/api/boxes/1/exec":      false,
		"https:api.example/api/boxes/1/exec":           false,
	} {
		if _, got := allowed(address); got != want {
			t.Errorf("%s: allowed is %t", address, got)
		}
	}
}

// However often a server decodes and cleans an allowed path, it stays on its route.
func FuzzAllowedPathStaysOnItsRoute(f *testing.F) {
	for _, seed := range []string{"1/exec", "../exec", "%2e%2e/exec", "%252e/exec", "..;/exec", `a\b/exec`, "a%20b/exec?x=/../y"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rest string) {
		u, ok := allowed("https://api.example/api/boxes/" + rest)
		if !ok {
			return
		}
		sent, err := url.Parse(u.Full())
		if err != nil {
			t.Fatal(err)
		}
		again, _ := url.PathUnescape(sent.Path)
		read := path.Clean(strings.ReplaceAll(again, `\`, "/"))
		if matches, _ := path.Match("/api/boxes/*/exec", read); !matches || sent.Host != "api.example" {
			t.Errorf("%q is sent as %s", rest, sent)
		}
	})
}
