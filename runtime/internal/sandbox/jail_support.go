package sandbox

import (
	"errors"
	"fmt"
	goruntime "runtime"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/confine"
	"github.com/hermbox/hermbox/internal/limits"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/policy"
	"github.com/hermbox/hermbox/runtime/internal/workspace"
)

// ExplainNoJail adds the user's choices to an error that says why no jail can run here. It returns
// any other error as it is. Nothing ever falls back to another backend.
func ExplainNoJail(choice policy.Choice, err error) error {
	if err == nil || choice.Backend.Backend == nil || locationOf(choice.Backend) != Jail {
		return err
	}
	var lines []string
	switch {
	case errors.Is(err, workspace.ErrUnfit):
		lines = append(lines, "start hermbox in a project's own directory")
	case !hasKind(err, abi.Unsupported) || confine.Probe().Err == nil:
		return err
	case goruntime.GOOS == "linux":
		lines = append(lines, "use a kernel that allows user namespaces or has Landlock")
	}
	if choice.Policy.Config.Pinned(config.KeyBackend) {
		return err
	}
	return policy.WithChoices(err, append(lines,
		"to run commands in a container: hermbox setup --backend docker",
		"to run them on another machine or in a cloud: hermbox setup",
		"to run them here, unconfined: hermbox config set terminal.backend local",
	)...)
}

// A Confinement says what keeps a backend's commands from this machine.
type Confinement struct {
	// Kind is "full" or "landlock-only" for a jail, and otherwise "unconfined" or "remote". It is empty
	// where a jail cannot run.
	Kind string
	// Text says it in a sentence, and Lacks has one for each thing that a full jail does better.
	Text  string
	Lacks []string
}

// ConfinementOf describes a backend. For a jail that takes starting an empty one, once.
func ConfinementOf(entry backend.Entry) (Confinement, error) {
	switch locationOf(entry) {
	case Unconfined:
		return Confinement{Kind: "unconfined", Text: "unconfined: commands can do all that you can"}, nil
	case Elsewhere:
		return Confinement{Kind: "remote", Text: "the backend's own sandbox"}, nil
	}
	support := confine.Probe()
	if support.Err != nil {
		return Confinement{Text: "none is possible here"}, support.Err
	}
	c := Confinement{Kind: string(support.Kind), Text: "a full jail", Lacks: support.Lacks}
	if support.Kind == confine.LandlockOnly {
		c.Text = fmt.Sprintf("a Landlock-only jail (%s)", support.Why)
	}
	return c, nil
}

// DescribeLimits says how much a jail may use.
func (t Target) DescribeLimits() string { return limits.Describe(t.jailLimits()) }
