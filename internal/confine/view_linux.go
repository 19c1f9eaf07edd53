package confine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/runtime/backend"
)

// A view is what the commands that have one access see of the files. A jail has a view for
// each access that it is given, so a change of settings does not part a command from the
// server that an earlier one started.
type view struct {
	access backend.Access
	key    string // of access
	rules  rules
	// starter is confined, and starts the commands.
	starter thread

	// The rest is for a full jail. mounter has the view's mount namespace and every right in it.
	mounter   thread
	namespace string // as /proc names it
	mirror    *mirror
	covers    *covers
}

func (k *keeper) newView(access backend.Access) (*view, error) {
	// A link here was put in after the paths were checked, perhaps by a command.
	for _, path := range slices.Concat(access.Read, access.Write) {
		fd, err := openPath(path)
		if err != nil {
			return nil, err
		}
		unix.Close(fd)
	}
	v := &view{access: access, key: accessKey(access), rules: newRules(access, k.kind), starter: newThread()}
	var err error
	if k.kind == Full {
		err = v.mount()
	}
	if err == nil {
		err = v.starter.do(func() error { return k.confineThread(v) })
	}
	if err != nil {
		v.close()
		return nil, err
	}
	return v, nil
}

func (k *keeper) confineThread(v *view) error {
	if err := dropPrivileges(); err != nil {
		return err
	}
	if err := k.kernel.restrictFiles(v.rules, k.kind, v.access); err != nil {
		return err
	}
	if !k.guardsAttributes {
		return k.filter().install()
	}
	listener, err := k.filter().installWithListener()
	if err == nil {
		go guardAttributes(listener, v.rules)
	}
	return err
}

// mount builds the view's files, and puts the starter among them.
func (v *view) mount() error {
	v.mounter = newThread()
	var namespace, root *os.File
	defer func() {
		namespace.Close()
		root.Close()
	}()
	err := v.mounter.do(func() (err error) {
		if err := mountView(); err != nil {
			return err
		}
		if v.mirror, err = newMirror(v.rules, v.access); err != nil {
			return err
		}
		v.covers = &covers{rules: v.rules, pinned: map[string]bool{}}
		const own = stageProc + "/thread-self/ns/mnt"
		if v.namespace, err = os.Readlink(own); err != nil {
			return err
		}
		if namespace, err = os.Open(own); err != nil {
			return err
		}
		root, err = os.OpenFile(viewRoot, unix.O_PATH, 0)
		return err
	})
	if err != nil {
		return err
	}
	return v.starter.do(func() error {
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
			return os.NewSyscallError("setns", err)
		}
		if err := root.Chdir(); err != nil {
			return err
		}
		return os.NewSyscallError("chroot", unix.Chroot("."))
	})
}

// refresh applies the host's changes to a full jail's view.
func (v *view) refresh(readOnly, hostSockets []string) error {
	return v.mounter.do(func() error {
		return errors.Join(
			v.mirror.refresh(),
			v.covers.refresh(resolveDenied(v.access), v.mirror.exposed, slices.Concat(v.access.ReadOnly, readOnly)),
			v.covers.hideSockets(hostSockets),
		)
	})
}

// rescan closes the credentials that have appeared in directories which the view has whole.
func (v *view) rescan() {
	_ = v.mounter.do(v.mirror.rescan) // the next refresh tries again, and reports
}

// close leaves the view to the processes that have it.
func (v *view) close() {
	close(v.starter)
	if v.mounter != nil {
		close(v.mounter)
	}
}

// spareViews are kept even if no process has them, since sessions may take turns with different accesses.
const spareViews = 4

// closeUnusedViews keeps a jail that is never empty from gathering views, each of which costs threads and
// time. One of a Landlock-only jail needs no upkeep, so its processes can do without it.
func (k *keeper) closeUnusedViews() {
	if len(k.views) < spareViews {
		return
	}
	used := map[string]bool{}
	if k.kind == Full {
		// Every process has the view of one of these, and k.mu keeps those that end from being reaped.
		for _, pid := range childrenIn(stageProc, os.Getpid()) {
			namespace, err := os.Readlink(fmt.Sprintf("%s/%d/ns/mnt", stageProc, pid))
			if err != nil {
				return // it has ended or cannot be traced, and its children may be in any view
			}
			used[namespace] = true
		}
	}
	for id, v := range k.views {
		if !used[v.namespace] {
			v.close()
			delete(k.views, id)
		}
	}
}

// start starts a process as the leader of a new session.
func (v *view) start(request fields, client int, files []int) (pid int, err error) {
	argv, env, umask := request["arg"], request["env"], request.number("umask")
	attr := &syscall.ProcAttr{Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
	if request.flag("terminal") {
		slave, err := v.openTerminal(request, client)
		if err != nil {
			return 0, err
		}
		defer slave.Close()
		files, attr.Sys.Setctty = slices.Repeat([]int{int(slave.Fd())}, 3), true
	}
	hasOwnTemp := v.rules.byPath["/tmp"] == RulePrivate
	if i := slices.Index(env, "TMPDIR="+v.access.Temp); i >= 0 && hasOwnTemp {
		env[i] = "TMPDIR=/tmp"
	}
	err = v.starter.do(func() error {
		null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(null)
		for _, fd := range files {
			// Through the host's own mount of it, root could change its mode.
			if isNull(fd) {
				fd = null
			}
			attr.Files = append(attr.Files, uintptr(fd))
		}
		unix.Umask(umask) // the keeper's is that of whichever client came first
		pid, err = syscall.ForkExec(argv[0], argv, attr)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("starting %s in the jail: %w", argv[0], err)
	}
	return pid, nil
}

func isNull(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR &&
		uint64(stat.Rdev) == unix.Mkdev(1, 3) //nolint:unconvert // Rdev is narrower on some processors
}
