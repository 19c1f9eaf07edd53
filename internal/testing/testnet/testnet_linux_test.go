package testnet

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
)

func TestServersAreOnAnotherMachineUnderTheirNames(t *testing.T) {
	Isolated(t, func(t *testing.T, n *Network) {
		n.Name(Private, "mirror.example")
		n.Name(Public, "cdn.example")
		n.ServeWeb(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Context().Value(http.LocalAddrContextKey).(net.Addr).String())
		}))
		client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: n.Roots}}}
		for url, want := range map[string]string{
			"https://mirror.example": "10.77.0.2:443", "http://cdn.example": "11.77.0.2:80",
		} {
			response, err := client.Get(url)
			if err != nil {
				t.Fatal(err)
			}
			got, _ := io.ReadAll(response.Body)
			if response.Body.Close(); string(got) != want {
				t.Errorf("%s was served at %s, not %s", url, got, want)
			}
		}
		if _, err := net.LookupHost("other.example"); err == nil || !slices.Contains(n.Lookups(), "other.example") {
			t.Errorf("another name gave %v, and the resolver saw %q", err, n.Lookups())
		}
		if interfaces, _ := net.Interfaces(); !slices.ContainsFunc(interfaces, func(i net.Interface) bool {
			return i.Name == "near"
		}) {
			t.Errorf("the test's interfaces are %v", interfaces)
		}
	})
}
