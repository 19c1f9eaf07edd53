package egress

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

func TestWhichAddressesANameMayLeadTo(t *testing.T) {
	type verdict struct{ byManifest, byOperator bool }
	for addresses, want := range map[string]verdict{
		"203.0.113.7 2001:db8::1 64:ff9b::203.0.113.7":                                                          {true, true},
		"127.0.0.1 ::1 0.0.0.0 :: 10.1.2.3 172.16.0.1 192.168.0.1 100.64.0.1 fd00::1 224.0.0.1 255.255.255.255": {false, true},
		"::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: ::10.0.0.1 fec0::1%eth0":                                {false, true},
		"169.254.1.1 ::ffff:169.254.1.1 64:ff9b::169.254.1.1 fe80::1%eth0":                                      {false, false},
	} {
		for text := range strings.FieldsSeq(addresses) {
			admits := func(named bool) bool {
				return Destination{Scheme: "https", Host: "api.example", Named: named}.admit(netip.MustParseAddr(text)) == nil
			}
			if got := (verdict{admits(false), admits(true)}); got != want {
				t.Errorf("%s: got %+v, want %+v", text, got, want)
			}
		}
	}
}

func TestWhatIsKnownBeforeDialling(t *testing.T) {
	for to, want := range map[Destination]bool{
		{"https", "api.example", false}:     true,
		{"https", "10.0.0.1", false}:        false,
		{"https", "10.0.0.1", true}:         true,
		{"https", "169.254.1.1", true}:      true,
		{"https", "localhost", false}:       false,
		{"https", "a.localhost.", false}:    false,
		{"https", "0x7f.1", false}:          false,
		{"https", "2130706433", false}:      false,
		{"http", "127.0.0.1", true}:         true,
		{"http", "localhost", true}:         true,
		{"http", "127.0.0.1", false}:        false,
		{"http", "10.0.0.1", true}:          false,
		{"http", "api.example", true}:       false,
		{"http", "localhost.example", true}: false,
	} {
		if err := to.check(); (err == nil) != want {
			t.Errorf("%+v: got %v", to, err)
		}
	}
}

// The destination's name looks public, and the connection goes to loopback, as after
// DNS rebinding.
func TestTheDialledAddressIsWhatCounts(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for _, named := range []bool{false, true} {
		transport := newTransport(Destination{Scheme: "https", Host: "api.example", Named: named}, nil)
		conn, err := transport.DialContext(t.Context(), "tcp", server.Listener.Addr().String())
		if err == nil {
			conn.Close()
		}
		if (err == nil) != named || err != nil && !strings.Contains(err.Error(), "not a public address") {
			t.Errorf("named by the operator %t: got %v", named, err)
		}
	}
}

func TestChoiceOfProxy(t *testing.T) {
	for _, test := range []struct{ host, proxy, noProxy, want string }{
		{"api.example", "", "", ""},
		{"api.example", "proxy.example:3128", "", "http://proxy.example:3128"},
		{"api.example", "socks5://proxy.example", "other.example", "socks5://proxy.example"},
		{"api.example", "proxy.example", ".example", ""},
		{"127.0.0.1", "proxy.example", "", ""},
		{"api.example", "ftp://user:hunter2@proxy.example", "", "HTTPS_PROXY is not an http, https or socks5 URL"},
	} {
		env := map[string]string{"https_proxy": test.proxy, "NO_PROXY": test.noProxy}
		got, outbound := "", OutboundFrom(func(name string) string { return env[name] })
		if proxy, err := outbound.Proxy("https", test.host+":443"); err != nil {
			got = err.Error()
		} else if proxy != nil {
			got = proxy.String()
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
