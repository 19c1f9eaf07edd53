package fakebackend

import (
	"context"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/shellword"
	"github.com/hermbox/hermbox/runtime/backend"
)

// What a simple backend carries in one request.
const (
	maxScript = 64 << 10
	maxOutput = 1100 << 10
)

func (b *Backend) executeDuplex(ctx context.Context, command backend.Command) (int, error) {
	if strings.ContainsAny(strings.Join(command.Argv, ""), "\\\n!'") {
		return 0, abi.Errorf(abi.Invalid, "not every login shell could read %q", command.Argv)
	}
	text := b.Login + "; exec " + shellword.Join(command.Argv)
	return b.run(ctx, []string{"-c", text}, command.Files[0], command.Files[1], command.Files[2])
}

// executeSimple has the faults of all vendors at once: the script is its shell's stdin,
// and the output is merged, held back, cut short, and treated as lines of text.
func (b *Backend) executeSimple(ctx context.Context, command backend.Command) (int, error) {
	if _, ok := ctx.Deadline(); !ok {
		return 0, abi.Errorf(abi.Invalid, "the request has no deadline")
	}
	if len(command.Script) > maxScript || !utf8.ValidString(command.Script) ||
		strings.Contains(command.Script, "\x00") {
		return 0, abi.Errorf(abi.Invalid, "the script of %d bytes is too long, or is not text", len(command.Script))
	}
	var output strings.Builder
	exitCode, err := b.run(ctx, nil, strings.NewReader(b.Login+"\n"+command.Script), &output, nil)
	if err != nil {
		return 0, err
	}
	text := strings.ToValidUTF8(output.String()[:min(output.Len(), maxOutput)], "\uFFFD")
	_, err = io.WriteString(command.Files[1], strings.NewReplacer("\x00", "", "\n", "\r\n").Replace(text)+"logout\n")
	return exitCode, err
}
