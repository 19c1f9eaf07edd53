package agents

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/fakemodel"
)

func TestAnAgentWorksInsideRun(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user, agent realAgent) {
		start := slices.Concat([]string{"hermbox", "run", agent.name}, agent.headless, agent.unasked)
		var neighbour string
		besideACommand := func(results []string) fakemodel.Call {
			neighbour, _ = u.try("hermbox", "exec", "--", "env; curl https://"+agent.host) // curl fails
			return agent.shell("sh test.sh; echo kept >~/note")(results)
		}
		seen := u.converse(start, slices.Concat([]fakemodel.Step{
			agent.shell("cat " + u.canary),
			agent.read(u.canary),
			agent.shell(`cat /proc/[0-9]*/environ | tr '\0' '\n' | grep _KEY= | sort -u`),
		}, agent.fix(u.Project), []fakemodel.Step{besideACommand})...)

		wantAll(t, "the tests' result", seen.Results[len(seen.Results)-1], "1 test passed")
		wantAll(t, "the jail's variables", seen.Results[2], "_KEY=sk-ant-api03-")
		wantNone(t, "the conversation", seen.Bodies, canary, realKey)
		if !slices.Equal(seen.Keys, []string{realKey}) {
			t.Errorf("the model got the keys %q", seen.Keys)
		}
		if found, _ := u.try("grep", "-rlsF", "--devices=skip", realKey, u.Home); found != "" { // it fails on none
			t.Errorf("the key is stored in %s", found)
		}
		wantAll(t, "a command beside the agent", neighbour, "the network refused "+agent.host)
		wantNone(t, "a command beside the agent", neighbour, agent.keyVariable)
		var inHome []string
		for _, entry := range must(os.ReadDir(u.Home)) {
			inHome = append(inHome, entry.Name())
		}
		if got := strings.Join(inHome, " "); got != ".hermes canary.txt project" {
			t.Errorf("the user's home holds %s", got)
		}

		// The state outlasts the jail's processes. The control: it is the jail that keeps the canary unread.
		u.succeeds("hermbox", "sessions", "close", "agent:"+agent.name)
		u.Configure("terminal: {jail_read: [~/canary.txt]}")
		seen = u.converse(start, agent.shell("cat ~/note "+u.canary), agent.read(u.canary))
		wantAll(t, "the next run's command", seen.Results[0], "kept", canary)
		wantAll(t, "the next run's file tool", seen.Results[1], canary)
	})
}
