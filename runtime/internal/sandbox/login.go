package sandbox

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/runtime/internal/capture"
	"github.com/hermbox/hermbox/runtime/internal/shell"
)

//go:embed login.bash
var loginScript string

const (
	loginFormat    = 1
	loginTimeout   = 10 * time.Second
	maxLoginOutput = 4 << 20
)

// A login is what a remote sandbox's start-up files add to its environment. It is read once
// for each generation of the sandbox, and given only to the user's commands and jobs.
type login struct {
	Generation string                 `json:"life"`
	Variables  map[string]shell.Bytes `json:"variables,omitempty"`
}

// envWithLogin adds the login's variables to a command's environment.
func (l *Lease) envWithLogin(ctx context.Context, env []string) []string {
	variables := l.loginVariables(ctx)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+string(variables[name]))
	}
	return env
}

// StateWithLogin puts the login's variables beneath a job's state. In its environment they
// would also reach the script that starts and watches the job.
func (l *Lease) StateWithLogin(ctx context.Context, state shell.State) shell.State {
	variables := map[string]shell.Bytes{}
	for name, value := range l.loginVariables(ctx) {
		variables[name] = shell.Bytes(shellword.Quote(string(value)))
	}
	maps.Copy(variables, state.Variables)
	state.Variables = variables
	return state
}

// loginVariables leaves out those that the operator has set. A failure is only a notice.
func (l *Lease) loginVariables(ctx context.Context) map[string]shell.Bytes {
	if l.target.Location.OnThisMachine() {
		return nil
	}
	found, err := l.findLogin(ctx)
	if err != nil && ctx.Err() == nil {
		l.Notices.Addf("the sandbox's login environment is not applied: %v", err)
	}
	configured, _ := l.target.Environment()
	for _, entry := range configured {
		delete(found.Variables, nameOf(entry))
	}
	return found.Variables
}

// findLogin returns the stored login, or else reads and stores it.
func (l *Lease) findLogin(ctx context.Context) (login, error) {
	file := filepath.Join(l.target.Spec.Dir, "login.json")
	if stored, ok, err := loadLogin(file, l.target.Record.Generation); ok || err != nil {
		return stored, err
	}
	unlock, err := statefile.Lock(ctx, filepath.Join(l.target.Spec.Dir, "login.lock"))
	if err != nil {
		return login{}, err
	}
	defer unlock()
	if stored, ok, err := loadLogin(file, l.target.Record.Generation); ok || err != nil {
		return stored, err // another call was quicker
	}
	variables, err := l.readLogin(ctx)
	if err != nil {
		return login{}, err
	}
	found := login{Generation: l.target.Record.Generation, Variables: variables}
	if err := statefile.Save(file, loginFormat, found); err != nil {
		l.Notices.Addf("the sandbox's login environment was not saved: %v", err)
	}
	return found, nil
}

func loadLogin(file, generation string) (_ login, ok bool, _ error) {
	stored, err := statefile.Load[login](file, loginFormat)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, statefile.ErrDamaged) {
		return login{}, false, nil
	}
	if err != nil || stored.Generation != generation {
		return login{}, false, err
	}
	return stored, true, nil
}

// readLogin runs a login shell, with none of the forwarded variables, which it could copy.
// Start-up files that fail give no error, so that they are not tried again.
func (l *Lease) readLogin(ctx context.Context) (map[string]shell.Bytes, error) {
	fence := rand.Text()
	output := loginOutput{capture.Limited{Limit: maxLoginOutput}}
	outcome, err := l.Run(ctx, shell.Call{
		Text:    "__hermbox_fence=" + fence + "\n" + loginScript,
		Timeout: loginTimeout, Stdout: &output, Stderr: io.Discard,
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	before, began := parseLogin(string(output.buffer.Data), fence+"before ")
	if !began && outcome.TimedOut {
		return nil, errors.New("the sandbox was slow to answer; the next command tries again")
	}
	after, complete := parseLogin(string(output.buffer.Data), fence+"after ")
	if !complete {
		why := "ended or replaced the shell, or hid its output"
		if outcome.TimedOut {
			why = fmt.Sprintf("did not finish within %v", loginTimeout)
		}
		l.Notices.Addf("the sandbox's login files, such as ~/.profile, %s, "+
			"so what they export is not applied; correct them, and close the sandbox's sessions "+
			"to have them read again", why)
		return nil, nil
	}
	variables, notices := loginChanges(before, after, l.target.stateHoldsSecret)
	l.Notices.Add(notices...)
	return variables, nil
}

// A loginOutput drops what passes its limit. An error would have the login tried again.
type loginOutput struct{ buffer capture.Limited }

func (o *loginOutput) Write(p []byte) (int, error) {
	if _, err := o.buffer.Write(p); err != nil {
		o.buffer.Limit = 0 // a later piece must not follow the gap
	}
	return len(p), nil
}
