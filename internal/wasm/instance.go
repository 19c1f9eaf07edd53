package wasm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/hostfuncs"
)

// maxOutput bounds an export's output, which the host must copy and parse.
const maxOutput = 16 << 20

// An instance is one running copy of a plugin. It serves one call at a time.
type instance struct {
	plugin *extism.Plugin // nil before the first call
	calls  int

	// These belong to the current call.
	ctx     context.Context
	host    *hostfuncs.Call
	silence *time.Timer
	limits  Limits
	printed crashOutput
}

type instanceKey struct{}

var errSilent = errors.New("silent for too long")

func (in *instance) call(
	ctx context.Context, m *Module, export string, input []byte, host *hostfuncs.Call,
) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, instanceKey{}, in))
	defer cancel(nil)
	in.ctx, in.host, in.limits, in.printed = ctx, host, m.limits, nil
	in.silence = time.AfterFunc(m.limits.Silence, func() { cancel(errSilent) })
	defer in.silence.Stop()
	in.calls++

	if in.plugin == nil {
		if err := in.start(m.compiled); err != nil {
			return nil, in.fault(err)
		}
	}
	status, output, err := in.plugin.CallWithContext(ctx, export, input)
	switch {
	case err != nil || ctx.Err() != nil:
		return nil, in.fault(err)
	case status != 0: // Extism gives no error for this
		return nil, in.fault(fmt.Errorf("status %d", status))
	case len(output) == 0: // nor for an exit with status 0
		return nil, in.fault(errors.New("it ended without a reply"))
	case len(output) > maxOutput:
		return nil, abi.Errorf(abi.LimitExceeded, "its reply is larger than %d MiB", maxOutput>>20)
	}
	return output, nil
}

func (in *instance) start(compiled *extism.CompiledPlugin) (err error) {
	// With this variable set to anything, Extism gives the plugin the host's stdout.
	os.Unsetenv("EXTISM_ENABLE_WASI_OUTPUT")

	// wazero's defaults are a fake clock, and the same random bytes for everyone.
	config := wazero.NewModuleConfig().
		WithSysWalltime().WithSysNanotime().WithNanosleep(in.sleep).
		WithRandSource(rand.Reader).
		WithStdout(&in.printed).WithStderr(&in.printed)
	in.plugin, err = compiled.Instance(withMemories(in.ctx), extism.PluginInstanceConfig{ModuleConfig: config})
	return err
}

// sleep ends with the call, which wazero's own does not.
func (in *instance) sleep(nanoseconds int64) {
	select {
	case <-time.After(time.Duration(nanoseconds)):
	case <-in.ctx.Done():
	}
}

func (in *instance) close() {
	if in.plugin != nil {
		in.plugin.Close(context.Background())
	}
}

// fault says in one line why a call failed.
func (in *instance) fault(err error) error {
	switch cause := context.Cause(in.ctx); {
	case errors.Is(cause, errSilent):
		return abi.Errorf(abi.LimitExceeded, "it ran for %v without calling the host", in.limits.Silence)
	case cause != nil:
		return cause
	}
	reason, _, _ := strings.Cut(err.Error(), "\n") // a stack trace follows
	if words := in.printed.firstLine(); words != "" {
		reason = words
	}
	if strings.Contains(reason, "out of memory") {
		return abi.Errorf(abi.LimitExceeded, "it ran out of its %d MiB of memory", in.limits.Memory>>20)
	}
	return abi.Errorf(abi.PluginFault, "it crashed: %s", reason)
}

// crashOutput keeps the start of what a plugin prints, which is where language
// runtimes explain a crash.
type crashOutput []byte

func (w *crashOutput) Write(p []byte) (int, error) {
	const limit = 4 << 10
	*w = append(*w, p[:min(len(p), limit-len(*w))]...)
	return len(p), nil
}

func (w crashOutput) firstLine() string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(w)), "\n")
	return line
}

// linkHost returns the host functions that the capabilities give.
func linkHost(capabilities abi.Capabilities) []extism.HostFunction {
	var linked []extism.HostFunction
	offset := []extism.ValueType{extism.ValueTypePTR}
	for _, capability := range hostfuncs.Table() {
		if !capability.DeclaredIn(capabilities) {
			continue
		}
		for _, function := range capability.Functions {
			linked = append(linked, extism.NewHostFunctionWithStack(function.Name,
				func(ctx context.Context, kernel *extism.CurrentPlugin, stack []uint64) {
					reply, err := ctx.Value(instanceKey{}).(*instance).serve(function, kernel, stack[0])
					if err != nil {
						panic(err) // wazero's way to trap
					}
					stack[0] = reply
				}, offset, offset))
		}
	}
	return linked
}

// serve answers one host call. An error ends the plugin's call.
func (in *instance) serve(
	function hostfuncs.Function, kernel *extism.CurrentPlugin, request uint64,
) (reply uint64, err error) {
	in.silence.Stop()
	defer in.silence.Reset(in.limits.Silence)
	defer func() {
		// The text of a panic could hold anything that the host knows.
		if recover() != nil {
			err = fmt.Errorf("the host function %s failed", function.Name)
		}
	}()

	size, err := kernel.Length(request)
	if err != nil || size > hostfuncs.MaxBlock {
		return 0, fmt.Errorf("the block for %s is larger than %d bytes", function.Name, hostfuncs.MaxBlock)
	}
	block, ok := kernel.Memory().Read(uint32(request), uint32(size))
	if !ok {
		return 0, fmt.Errorf("the block for %s lies outside memory", function.Name)
	}
	answer := function.Serve(in.host, block)

	// Extism's WriteBytes takes a failed allocation for offset 0, and writes there.
	reply, err = kernel.Alloc(uint64(len(answer)))
	if err != nil || reply == 0 || !kernel.Memory().Write(uint32(reply), answer) {
		return 0, errors.New("out of memory for messages")
	}
	return reply, nil
}
