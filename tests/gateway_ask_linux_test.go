package tests

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
)

// reaches fetches a host in a session whose person always gives one answer, and counts the questions.
func (j *gatedJail) reaches(session, host string, answer runtime.Answer) (reached bool, asked int) {
	var questions atomic.Int32
	result, err := j.rt.Session(session).Exec(j.t.Context(), runtime.Command{
		Backend: "jail", Text: "curl -s http://" + host,
		Ask: func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
			if question.Host == host {
				questions.Add(1)
			}
			return answer, nil
		},
	})
	if err != nil {
		j.t.Fatal(err)
	}
	return strings.TrimSpace(result.Stdout) == host, int(questions.Load())
}

func TestAnswersAboutAHostLastAsLongAsTheySay(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "once.example", "session.example", "always.example", "no.example", "other.example")
		j.net.ServeWeb(t, sayHost)
		j.rt = j.Open()
		step := func(session, host string, answer runtime.Answer, wantReached bool, wantAsked int) {
			t.Helper()
			if reached, asked := j.reaches(session, host, answer); reached != wantReached || asked != wantAsked {
				t.Errorf("%s in %s: reached is %v after %d questions", host, session, reached, asked)
			}
		}
		step("a", "once.example", runtime.Once, true, 1)
		step("a", "once.example", runtime.Deny, false, 1)
		step("a", "no.example", runtime.Deny, false, 1)
		step("a", "no.example", runtime.Once, false, 0)

		step("a", "session.example", runtime.ForSession, true, 1)
		step("a", "session.example", runtime.Deny, true, 0)
		step("b", "always.example", runtime.Always, true, 1)
		noError(t, j.rt.Session("a").Close(t.Context()))
		step("b", "session.example", runtime.Deny, false, 1)
		step("c", "always.example", runtime.Deny, true, 0)

		var listed struct{ Allowed []string }
		noError(t, json.Unmarshal(must(hermbox(j.User, "network", "--json").Output()), &listed))
		if len(listed.Allowed) != 1 || listed.Allowed[0] != "always.example" {
			t.Errorf("the list is %q", listed.Allowed)
		}

		// No answer widens an administrator's list, and none that was given earlier still counts.
		step("b", "other.example", runtime.ForSession, true, 1)
		j.Write(j.Managed+"/config.yaml", "terminal.network_allow: [always.example]")
		step("b", "other.example", runtime.Always, false, 0)
	})
}

func TestARefusedHostIsListedAskedAboutAndAllowed(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "wanted.example")
		j.net.ServeWeb(t, sayHost)
		j.WithDefaultBackend()
		fetch := []string{"exec", "--", "curl -s http://wanted.example/ | tr a-z A-Z"}
		say := func(args ...string) string { return string(must(hermbox(j.User, args...).CombinedOutput())) }

		if shown := say(fetch...); strings.Contains(shown, "WANTED") || !strings.Contains(shown, "network_allow") {
			t.Errorf("with nobody to ask: %q", shown)
		}
		if shown := say("network"); !strings.Contains(shown, "hermbox network allow wanted.example") {
			t.Errorf("network lists %q", shown)
		}
		if shown, _ := onTerminal(j.User, fetch, "reach wanted.example", "", "[d] ", "o\n"); !strings.Contains(shown, "WANTED") {
			t.Errorf("on a terminal: %q", shown)
		}
		say("network", "allow", "wanted.example")
		if shown := say(fetch...) + say("network"); !strings.Contains(shown, "WANTED") || strings.Contains(shown, "REFUSED") {
			t.Errorf("once it is allowed: %q", shown)
		}
	})
}
