package jobs

import (
	"context"
	"os/exec"
	"slices"

	"github.com/hermbox/hermbox/internal/process"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// Keepers starts what keeps the screens of jobs.
type Keepers struct {
	Policies *policy.Loader
	// Command, with a job's id after it, is a keeper that outlives this process. It may be empty.
	Command []string
	// Keep is one in this process.
	Keep func(ctx context.Context, id string) error
}

// start returns at once. The channel gives what the keeper ended with, which is nil if the job has another.
func (k *Keepers) start(id string) <-chan error {
	ended := make(chan error, 1)
	keepHere := func() { ended <- k.Keep(context.Background(), id) }
	if len(k.Command) == 0 {
		go keepHere()
		return ended
	}
	cmd := exec.Command(k.Command[0], slices.Concat(k.Command[1:], []string{id})...)
	cmd.SysProcAttr = process.NewSession()
	err := cmd.Start() // before this process can exit
	go func() {
		if err == nil && cmd.Wait() == nil {
			ended <- nil
			return
		}
		keepHere() // which works, or says why not
	}()
	return ended
}
