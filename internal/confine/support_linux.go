package confine

import (
	"os"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Probe says what a new jail would be, by starting an empty one. It does that once, and running
// commands does not need it.
func Probe() Support { return probeOnce() }

var probeOnce = sync.OnceValue(func() Support {
	reply, err := askProbe()
	if err != nil {
		return Support{Err: err}
	}
	support := Support{Kind: Kind(reply.text("kind")), Why: reply.text("why")}
	support.Lacks = lacks(support.Kind, runningKernel(0), reply.flag("attributes"))
	restricted, _ := os.ReadFile("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") // only Ubuntu has it
	support.AppArmor = support.Kind != Full && strings.TrimSpace(string(restricted)) == "1"
	if support.AppArmor {
		support.Why = "AppArmor restricts user namespaces: " + support.Why
	}
	return support
})

// askProbe uses another process, since one that cannot be traced cannot make a user namespace.
func askProbe() (fields, error) {
	l, probesEnd, err := newLink()
	if err != nil {
		return nil, err
	}
	defer l.Close()
	probe := self(probeName)
	probe.ExtraFiles = []*os.File{os.NewFile(uintptr(probesEnd), "link")}
	err = probe.Start()
	probe.ExtraFiles[0].Close()
	if err != nil {
		return nil, err
	}
	defer probe.Wait() //nolint:errcheck // its answer says more
	reply, err := l.expect(sayDone, supervisorTimeout)
	return reply.fields, err
}

func answerProbe() error {
	l, err := linkFrom(inherited)
	if err != nil {
		return err
	}
	defer killDescendants()
	j, err := openJail(runningKernel(0), false)
	if err != nil {
		l.answer(message{}, err)
		return err
	}
	guarded := j.kind == Full || canGuardAttributes()
	l.answer(message{fields: fields{}.set("kind", j.kind).set("why", j.why).set("attributes", guarded)}, nil)
	return nil
}

func lacks(kind Kind, k kernel, guardsAttributes bool) (lacking []string) {
	add := func(applies bool, text string) {
		if applies {
			lacking = append(lacking, text)
		}
	}
	if kind == Full {
		add(k < withUnixSocket, "a Unix socket that the host serves in an open directory may be reachable")
		add(k < withScopes, "with jail_network, Unix sockets are off")
		add(k < withRename, "commands can trace those that were started under earlier settings")
		return lacking
	}
	add(true, "no private loopback, /tmp, /dev/shm, pseudo-terminals or System V IPC")
	add(true, "no jail_hide")
	add(true, "commands can see your other processes")
	add(!guardsAttributes, "commands can change the mode and times of your other files")
	add(k < withUnixSocket, "no Unix sockets")
	add(k < withScopes, "commands can signal your other processes")
	add(k < withTruncate, "a file can be truncated only while it is open for writing")
	return lacking
}

// checkEnforceable refuses an access that the jail could apply only in part.
func checkEnforceable(access backend.Access, j *jail) error {
	if j.kind == Full {
		return nil
	}
	for _, path := range resolveDenied(access) {
		if paths.WithinAny(path, access.Write) || holdsAny(path, access.Write) {
			return abi.Errorf(abi.Unsupported,
				"%s cannot be hidden, because this jail has no namespaces (%s)", path, j.why).
				WithHint("`hermbox doctor` says how to get a full jail; or take the path out of jail_hide")
		}
	}
	return nil
}
