package confine

import (
	"context"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/internal/pty"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/console"
)

// RunOnTerminal is [Jails.Run] for a command that is to have a pseudo-terminal in place of files.
func (j *Jails) RunOnTerminal(
	ctx context.Context, sandbox backend.Sandbox, command backend.Command, terminal console.Terminal,
) (int, error) {
	request := runRequest(sandbox, command)
	request.fields.set("terminal", true).set("rows", terminal.Size.Rows).set("columns", terminal.Size.Columns)
	shell, err := j.start(ctx, sandbox, request)
	if err != nil {
		return 0, err
	}
	defer shell.close()
	command.Started(shell.pid)

	// The keeper sent it before it answered.
	given, err := shell.exit.expect(sayTerminal, keeperTimeout)
	if err != nil {
		return 0, err
	}
	if len(given.files) != 1 {
		return 0, errors.New("the jail's terminal did not arrive; this process may have too many files open")
	}
	finish, err := pty.Relay(os.NewFile(uintptr(given.files[0]), "master"), terminal)
	if err != nil {
		return 0, err
	}
	defer finish()
	return shell.wait(ctx)
}

// openTerminal returns the slave of a new pseudo-terminal, and sends the master to a client. A full jail's
// is one of its own, so that commands can find it by name. The other kind cannot make one while confined.
func (v *view) openTerminal(request fields, client int) (slave *os.File, err error) {
	size := console.Size{Rows: uint16(request.number("rows")), Columns: uint16(request.number("columns"))}
	var master *os.File
	open := func() (err error) {
		master, slave, err = pty.Open(size)
		return err
	}
	if v.mounter != nil {
		err = v.starter.do(open)
	} else {
		err = open()
	}
	if err != nil {
		return nil, err
	}
	defer master.Close()
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	if err := unix.Sendmsg(client, []byte(sayTerminal), unix.UnixRights(int(master.Fd())), nil, flags); err != nil {
		slave.Close()
		return nil, os.NewSyscallError("sendmsg", err)
	}
	return slave, nil
}
