package tests

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// startFetcher leaves a process in the jail, and returns a way to have it fetch a URL with no further command.
func (j *gatedJail) startFetcher() (fetch func(url string) string) {
	j.Write(j.Project+"/fetcher", `while :; do
		until [[ -e url ]]; do sleep 0.01; done
		curl -s "$(<url)" >draft; rm url; mv draft said; done`)
	j.prints("bash fetcher &>/dev/null & echo started", "started")
	return func(url string) string {
		j.Write(j.Project+"/next", url)
		noError(j.t, os.Rename(j.Project+"/next", j.Project+"/url"))
		var said []byte
		await(j.t, "the request ends", func() bool {
			said, _ = os.ReadFile(j.Project + "/said")
			return said != nil
		})
		noError(j.t, os.Remove(j.Project+"/said"))
		return strings.TrimSpace(string(said))
	}
}

func TestWhatRunsLosesAHostWithNoFurtherCommand(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, sayHost)
		j.net.Name(testnet.Private, "kept.example")
		j.withToken("network_allow: [other.example, kept.example]")
		fetch := j.startFetcher()
		reaches := func(when string, want map[string]bool) {
			for host, reached := range want {
				if said := fetch("https://" + host); (said == host) != reached {
					t.Errorf("%s, %s gave %q", when, host, said)
				}
			}
		}
		reaches("at first", map[string]bool{"other.example": true})

		if said, err := hermbox(j.User, "network", "remove", "other.example").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, said)
		}
		reaches("once removed", map[string]bool{"other.example": false, "kept.example": true, "api.example": true})

		// The user's credential is outside the pin, so commands are refused.
		j.Write(j.Managed+"/config.yaml", "terminal: {network_allow: [pinned.example]}")
		_, err := j.rt.Session("").Exec(t.Context(), command("jail", "true"))
		if !strings.Contains(fmt.Sprint(err), "administrator") {
			t.Fatalf("under the pin a command gave %v", err)
		}
		reaches("under the pin", map[string]bool{"kept.example": false, "api.example": false})
	})
}

func (j *gatedJail) allowHost(host string) {
	if said, err := hermbox(j.User, "network", "allow", host).CombinedOutput(); err != nil {
		j.t.Fatalf("%v: %s", err, said)
	}
}

func TestWhatRunsGainsAHostWithNoFurtherCommand(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.ServeWeb(t, sayHost)
		j.net.Name(testnet.Private, "first.example", "second.example", "third.example")
		fetch := j.startFetcher()
		reaches := func(host string, want bool) {
			t.Helper()
			if said := fetch("https://" + host); (said == host) != want {
				t.Errorf("%s gave %q", host, said)
			}
		}
		j.allowHost("first.example") // the gateway has yet to start
		reaches("first.example", true)
		reaches("second.example", false)
		j.allowHost("second.example")
		reaches("second.example", true)

		// What was started under an administrator's list keeps to that.
		j.Write(j.Managed+"/config.yaml", "terminal: {network_allow: [first.example]}")
		j.prints("echo pinned", "pinned")
		noError(t, os.Remove(j.Managed+"/config.yaml"))
		j.allowHost("third.example")
		reaches("third.example", false)
		reaches("first.example", true)
	})
}
