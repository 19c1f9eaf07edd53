package consent

import (
	"fmt"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/sandbox"
)

// Describe says in words when a command asks. checkpointed says that the target takes checkpoints; if
// it does not, the target may be the zero value.
func Describe(p *policy.Policy, flags abi.Flags, t sandbox.Target, checkpointed bool) string {
	rules := p.Approval(flags, nil)
	words := "dangerous commands ask"
	switch {
	case rules.SkipGuards:
		words = "nothing asks, because the sandbox is isolated"
	case rules.Off:
		words = "off, though hardline commands are blocked"
	case t.Location == sandbox.Jail && checkpointed && !rules.AskEverywhere:
		words = "dangerous commands ask only if they reach outside the jail or destroy what no checkpoint holds"
		if jail := jailOf(t); jail.Open || jail.SharesProcesses {
			words += ", and in this jail any code may reach outside"
		}
	}
	return fmt.Sprintf("%s; %d deny rules", words, len(rules.Deny))
}
