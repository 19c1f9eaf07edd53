package mcpserver

import (
	"errors"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hermbox/hermbox/runtime"
)

func TestAPersonsNoStaysANo(t *testing.T) {
	chosen := func(answer string) *mcp.ElicitResult {
		return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"answer": answer}}
	}
	decline := &mcp.ElicitResult{Action: "decline"}
	for _, test := range []struct {
		name           string
		earlier, reply *mcp.ElicitResult
		took           time.Duration
		mayWait        bool
	}{
		{name: "a decline at once", reply: decline, mayWait: true},
		{name: "a cancel at once", reply: &mcp.ElicitResult{Action: "cancel"}, mayWait: true},
		{name: "an empty form at once", reply: &mcp.ElicitResult{Action: "accept"}, mayWait: true},
		{name: "a second decline at once", earlier: decline, reply: decline, mayWait: true},
		{name: "a decline after reading", reply: decline, took: readingTime},
		{name: "a chosen deny", reply: chosen("deny")},
		{name: "a quick decline where a person has answered", earlier: chosen("once"), reply: decline},
	} {
		var s server
		_, _ = s.answerIn(test.earlier, 0)
		answer, err := s.answerIn(test.reply, test.took)
		if answer != runtime.Deny || errors.Is(err, runtime.ErrNobodyToAsk) != test.mayWait {
			t.Errorf("%s gives %v, %v", test.name, answer, err)
		}
	}
}
