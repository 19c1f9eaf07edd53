package modal

import (
	"context"
	"io"
	"strings"
	"time"

	sdk "github.com/modal-labs/modal-client/go"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/idle"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Create returns Modal's id of the sandbox as the state. It first cleans up the one before,
// which has ended by itself, or is left from a Create that was cut short.
func (m *modal) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	s, err := readSettings(sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	client, err := m.client(sandbox.Host)
	if err != nil {
		return abi.Created{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute) // it may build an image
	defer cancel()
	if err := m.Cleanup(ctx, sandbox); err != nil {
		return abi.Created{}, err
	}
	owner, err := client.Apps.FromName(ctx, app, &sdk.AppFromNameParams{CreateIfMissing: true})
	if err != nil {
		return abi.Created{}, explain("finding the app", err)
	}
	image, notices, err := startingImage(ctx, client, sandbox, s.image)
	if err != nil {
		return abi.Created{}, err
	}
	if sandbox.Resources.DiskMB != 0 {
		notices = append(notices,
			"modal: terminal.container_disk is not applied, since Modal sizes a sandbox's disk itself; set it to 0")
	}
	box, err := client.Sandboxes.Create(ctx, owner, image, createParams(sandbox, s))
	if err != nil {
		return abi.Created{}, explain("creating a sandbox", err)
	}
	defer detach(box)
	home, err := findHome(ctx, box)
	return abi.Created{State: box.SandboxID, Home: home, Notices: notices}, err
}

// createParams leaves out Modal's idle timeout, which would not count a background job.
func createParams(sandbox backend.Sandbox, s settings) *sdk.SandboxCreateParams {
	limits := sandbox.Resources
	params := &sdk.SandboxCreateParams{
		Name:    sandbox.ID,
		Command: []string{"bash", "-c", idle.Watch(sandbox.IdleSeconds)},
		Timeout: s.deadline,
		CPU:     limits.CPU, CPULimit: limits.CPU,
		MemoryMiB: limits.MemoryMB, MemoryLimitMiB: limits.MemoryMB,
	}
	if sandbox.Persistent {
		params.ExperimentalOptions = map[string]any{"enable_exit_snapshot": true}
	}
	return params
}

func findHome(ctx context.Context, box *sdk.Sandbox) (string, error) {
	// More than a path's length is not a home, and must not fill this machine's memory.
	output, input := io.Pipe()
	printed := make(chan []byte, 1)
	go func() {
		head, _ := io.ReadAll(io.LimitReader(output, 4096))
		output.Close()
		printed <- head
	}()
	exitCode, err := run(ctx, box, []string{"bash", "-c", "printf %s ~"}, strings.NewReader(""), input, io.Discard)
	input.Close()
	if home := string(<-printed); err == nil && exitCode == 0 {
		if !strings.HasPrefix(home, "/") || plaintext.Line(home) != home {
			return "", nil
		}
		return home, nil
	}
	if err == nil || hasEnded(ctx, box) {
		return "", abi.Errorf(abi.Unsupported, "the sandbox could not run bash").
			WithHint("set terminal.modal_image to an image that has it")
	}
	return "", err
}

// Cleanup ends a persistent sandbox only once its files are saved, since Modal cannot stop one.
func (m *modal) Cleanup(ctx context.Context, sandbox backend.Sandbox) error {
	client, err := m.client(sandbox.Host)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout+requestTimeout)
	defer cancel()
	if sandbox.Persistent {
		if err := saveFiles(ctx, client, sandbox); err != nil {
			return err
		}
	}
	box, err := client.Sandboxes.FromName(ctx, app, sandbox.ID, nil)
	if err == nil && sandbox.Persistent {
		if err := saveUnrecorded(ctx, client, sandbox, box.SandboxID); err != nil {
			return err
		}
	}
	if err == nil {
		_, err = box.Terminate(ctx, &sdk.SandboxTerminateParams{Wait: true}) // its name is taken until it has ended
	}
	if err != nil && !isNotFound(err) {
		return explain("ending the sandbox", err)
	}
	if sandbox.Persistent {
		return nil
	}
	return deleteSnapshots(ctx, client, sandbox)
}
