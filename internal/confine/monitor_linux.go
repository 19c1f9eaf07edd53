package confine

import (
	"errors"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime/backend"
)

// A monitor watches over a jail from its supervisor. Calls to monitors never overlap. An
// error refuses the shell or the command.
type monitor interface {
	// configure is called before the first shell, and whenever a shell or a command comes with
	// another access than the last. Processes that were given the earlier one may still run.
	configure(backend.Access) error
	// admit is called for every shell, with its pid on the host. A shell may be started well
	// ahead of its command, or never get one.
	admit(pid int) error
	// begin and end are called around each command. Commands may overlap. end returns notices for
	// the command's result, with any that were kept from what happened in the background.
	begin() error
	end() []string
	// close is called when every process of the jail is dead.
	close()
}

// monitors make each jail's monitors.
var monitors = []func(*jail) monitor{newLimiter, newProtector}

// keeperTimeout bounds the wait for a keeper's answer. In a Landlock-only jail a command can
// suspend its keeper, which then costs it the jail.
const keeperTimeout = 30 * time.Second

// A jail is a keeper and its processes, as seen from outside. It is safe for concurrent use.
type jail struct {
	kind   Kind
	why    string // it is not full
	dir    string // the sandbox's
	keeper int    // its pid on the host

	occupancy occupancy

	mu      sync.Mutex
	control link
	access  backend.Access // as last configured
}

// processes returns the pids on the host of the jail's processes, without the keeper.
func (j *jail) processes() []int { return descendants(j.keeper) }

// background reports whether a process has outlived the shell that started it. Unlike a look at
// [jail.processes], it cannot be outrun by a chain of forks.
func (j *jail) background() bool {
	reply, err := j.ask(message{verb: sayBackground})
	return err != nil || reply.fields.flag("found")
}

func (j *jail) isEmpty() bool {
	reply, err := j.ask(message{verb: sayBackground})
	return err == nil && reply.fields.flag("empty")
}

// kill ends the jail, without waiting for that. The monitors are then closed.
func (j *jail) kill() { kill(j.keeper) }

// setReadOnly adds to [backend.Access.ReadOnly] for the access that was last configured, in
// place of what it added before. That holds at once, for processes that already run too.
func (j *jail) setReadOnly(paths []string) error {
	j.mu.Lock()
	request := message{verb: sayReadOnly, fields: accessFields(j.access)}
	j.mu.Unlock()
	request.fields["path"] = paths
	_, err := j.ask(request)
	return err
}

func (j *jail) setAccess(access backend.Access) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.access = access
}

// ask makes a request of the keeper. One that does not answer is killed.
func (j *jail) ask(request message) (message, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	reply, err := j.control.ask(request, keeperTimeout)
	if errors.Is(err, errNoAnswer) {
		j.kill()
	}
	return reply, err
}
