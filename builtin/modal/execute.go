package modal

import (
	"context"
	"io"
	"time"

	sdk "github.com/modal-labs/modal-client/go"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// requestTimeout bounds a call that should be answered at once. The SDK would retry some for ever.
const requestTimeout = time.Minute

func (m *modal) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	client, err := m.client(sandbox.Host)
	if err != nil {
		return 0, err
	}
	if sandbox.State == "" {
		return 0, errGone()
	}
	box, err := client.Sandboxes.FromID(ctx, sandbox.State, nil)
	if err != nil {
		return 0, explain("finding the sandbox", err)
	}
	defer detach(box)
	return run(ctx, box, command.Argv, command.Files[0], command.Files[1], command.Files[2])
}

func detach(box *sdk.Sandbox) { _ = box.Detach() } // it only closes a connection

func errGone() error { return abi.Errorf(abi.SandboxGone, "the sandbox has ended") }

// hasEnded is false when that cannot be told.
func hasEnded(ctx context.Context, box *sdk.Sandbox) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	exitCode, err := box.Poll(ctx, nil)
	return exitCode != nil || isNotFound(err)
}

// run runs a process. Modal has no call to kill one, so giving up only ends its input.
func run(ctx context.Context, box *sdk.Sandbox, argv []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	process, err := box.Exec(ctx, argv, nil)
	if err != nil {
		if hasEnded(ctx, box) {
			return 0, errGone()
		}
		if ctx.Err() != nil {
			return 0, ctx.Err()
		}
		return 0, explain("starting a command", err)
	}
	go func() {
		_, _ = io.Copy(process.Stdin, stdin) // a process need not read its input
		_ = process.Stdin.Close()
	}()
	closeOutputs := func() {
		process.Stdout.Close()
		process.Stderr.Close()
	}
	defer closeOutputs()
	defer context.AfterFunc(ctx, closeOutputs)()

	copied := make(chan error, 2)
	go func() { copied <- relay(stdout, process.Stdout) }()
	go func() { copied <- relay(stderr, process.Stderr) }()
	if err = <-copied; err != nil {
		closeOutputs()
	}
	if otherErr := <-copied; err == nil {
		err = otherErr
	}
	exitCode := 0
	if err == nil {
		waiting, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		exitCode, err = process.Wait(waiting, nil)
	}

	const hint = "the command may have run in part; check before running it again"
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case (err != nil || exitCode > 128) && hasEnded(ctx, box):
		return 0, abi.Errorf(abi.Unreachable,
			"the sandbox was ended, ran out of memory or reached terminal.modal_deadline_seconds").
			WithHint(hint)
	case err != nil:
		return 0, abi.Errorf(abi.Unreachable, "%w", explain("following a command", err)).WithHint(hint)
	}
	return exitCode, nil
}

// relay fails only if reading does. Output that nobody wants any more is not fetched.
func relay(to io.Writer, from io.Reader) error {
	buffer := make([]byte, abi.MaxData)
	for {
		n, err := from.Read(buffer)
		if _, unwanted := to.Write(buffer[:n]); unwanted != nil || err == io.EOF {
			return nil //nolint:nilerr // the reader has hung up
		} else if err != nil {
			return err
		}
	}
}
