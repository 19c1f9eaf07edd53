package egress

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func rulesOf(t *testing.T, entries string) (rules []Rule) {
	t.Helper()
	for entry := range strings.FieldsSeq(entries) {
		rule, err := ParseRule(entry)
		if err != nil {
			t.Fatal(err)
		}
		rules = append(rules, rule)
	}
	return rules
}

func TestParseRule(t *testing.T) {
	for text, want := range map[string]string{
		"Example.COM.":      "example.com",
		"*.CDN.example.:81": "*.cdn.example:81",
		"bücher.example":    "xn--bcher-kva.example",
		"r3---sn_a.example": "r3---sn_a.example",
		"mirror":            "mirror",
		"10.0.0.7:5432":     "10.0.0.7:5432",
		"[::1]:8080":        "[::1]:8080",
		"[FD00::7]":         "fd00::7",
		"::ffff:10.0.0.7":   "10.0.0.7",
		"localhost:00080":   "localhost:80",
	} {
		rule, err := ParseRule(text)
		if again, _ := ParseRule(rule.String()); err != nil || rule.String() != want || again != rule {
			t.Errorf("%s: got %s, %v", text, rule, err)
		}
	}
	for text, want := range map[string]string{
		"":                      "a name has",
		"a..example":            "a name has",
		"a b.example":           "a name has",
		"a\x00.example":         "a name has",
		".example":              "a name has",
		"fe80::1%eth0":          "a name has",
		strings.Repeat("a", 64): "a name has",
		"https://example.com":   "only a name",
		"10.0.0.0/8":            "only a name",
		"me@example.com":        "only a name",
		"*":                     "wildcard",
		"a.*.example":           "wildcard",
		"*example.com":          "wildcard",
		"*.10.0.0.1":            "wildcard",
		"*.localhost":           "localhost",
		"example.com:":          "port",
		"example.com:0":         "port",
		"example.com:65536":     "port",
		"example.com:https":     "port",
		"[example.com]:80":      "brackets",
		"0x7f.1":                "usual form",
		"2130706433":            "usual form",
		"0.0.0.0":               "one host",
		"198.18.0.1":            "own use",
	} {
		if _, err := ParseRule(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestJudge(t *testing.T) {
	rules := Rules{
		Allow:       rulesOf(t, "*.cdn.example a.cdn.example db.example:5432 localhost:3000"),
		Credentials: []Binding{{Variable: "TOKEN", Hosts: rulesOf(t, "api.example")}},
	}
	for text, want := range map[string]string{
		"x.y.cdn.example:443":   "it matches *.cdn.example",
		"a.cdn.example:80":      "it matches a.cdn.example",
		"db.example":            "it matches db.example:5432",
		"127.0.0.1:3000":        "it matches localhost:3000",
		"api.example:443":       "it matches api.example",
		"cdn.example":           "it is not listed",
		"xcdn.example":          "it is not listed",
		"a.cdn.example.example": "it is not listed",
		"sub.api.example":       "it is not listed",
		"127.0.0.2:3000":        "it is not listed",
		"db.example:443":        "it is listed only on port 5432",
		"api.example:22":        "it is listed only on ports 80 and 443",
	} {
		host, port, _ := ParseHost(text)
		verdict := rules.Judge(host, port)
		if verdict.Reason != want || verdict.Allowed != strings.Contains(want, "matches") ||
			slices.Contains(verdict.Credentials, "TOKEN") != (text == "api.example:443") {
			t.Errorf("%s: got %+v", text, verdict)
		}
	}
	if (Rule{}).Matches("", 0) {
		t.Error("the zero rule matches")
	}
}

func TestCovers(t *testing.T) {
	for pair, want := range map[string]bool{
		"a.example a.example:443": true, "*.a.example *.a.example": true, "*.a.example *.b.a.example": true,
		"a.example:443 a.example": false, "*.a.example b.a.example": false, "a.example *.a.example": false,
		"*.b.a.example *.a.example": false,
	} {
		if rules := rulesOf(t, pair); rules[0].Covers(rules[1]) != want {
			t.Errorf("%s: want %t", pair, want)
		}
	}
}

func TestWhereANameMayLead(t *testing.T) {
	const anyName, exactName, onlyListed = 0, 1, 2
	own := []netip.Addr{netip.MustParseAddr("192.168.1.5"), netip.MustParseAddr("11.0.0.5")}
	for need, addresses := range []string{
		anyName:   "11.0.0.1 2a00::1 64:ff9b::b00:1",
		exactName: "10.0.0.1 172.16.0.1 100.64.0.1 fd00::5 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::",
		onlyListed: `127.0.0.1 127.8.8.8 ::1 ::ffff:127.0.0.1 169.254.169.254 64:ff9b::a9fe:a9fe fe80::1 100.100.100.200
			168.63.129.16 fd00:ec2::254 192.168.1.5 11.0.0.5`,
	} {
		for text := range strings.FieldsSeq(addresses) {
			address := netip.MustParseAddr(text)
			for has, entries := range []string{"*.example", "a.example", "*.example " + unwrap(address).String()} {
				err := Rules{Allow: rulesOf(t, entries)}.Admit("a.example", 443, address, own)
				if (err == nil) != (has >= need) {
					t.Errorf("%s under %s: got %v", text, entries, err)
				}
			}
		}
	}
	rules := Rules{Allow: rulesOf(t, "a.example 127.0.0.1:80")}
	for _, text := range []string{"0.0.0.0", "::", "224.0.0.1", "255.255.255.255", "127.0.0.1"} {
		if rules.Admit("a.example", 443, netip.MustParseAddr(text), nil) == nil {
			t.Errorf("%s is admitted", text)
		}
	}
}
