package wasmbackend_test

import (
	"bytes"
	"compress/gzip"
	"log/slog"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	asm "github.com/hermbox/hermbox/internal/testing/wasmtest"
	"github.com/hermbox/hermbox/internal/wasm"
	"github.com/hermbox/hermbox/runtime"
)

func TestLogLinesAreMaskedAndCannotDriveATerminal(t *testing.T) {
	const drop = 0x1a
	module, err := wasm.Pack(asm.Module{
		Imports: []asm.Import{{Module: abi.HostModule, Name: abi.FuncLog, Type: asm.TypeBlock}},
		Execute: slices.Concat(asm.Text(`{"message":"plain \u001b[2J\r\n\u202e hunter2hunter2"}`), asm.Call(asm.FirstImport), []byte{drop},
			asm.Reply(`{"error":{"kind":"denied","message":"no"}}`)),
	}.Bytes(), []byte("{name: loud, version: v1, kind: backend, abi: 1, transport: simple}"))
	if err != nil {
		t.Fatal(err)
	}
	var packed bytes.Buffer
	archive := gzip.NewWriter(&packed)
	_, _ = archive.Write(module) // a Buffer cannot fail
	archive.Close()

	user := testenv.NewUser(t)
	user.Environ = append(user.Environ, "OTHER_TOKEN=hunter2hunter2")
	user.Configure("terminal: {backend: loud}")
	options := user.Options()
	options.Bundled = fstest.MapFS{"loud.wasm.gz": {Data: packed.Bytes()}}
	var lines []string // as a handler gets them, before it does any quoting of its own
	options.Logger = slog.New(slog.NewTextHandler(&bytes.Buffer{}, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.MessageKey {
				lines = append(lines, attr.Value.String())
			}
			return attr
		},
	}))
	_, _ = user.OpenWith(options).Session("default").Exec(t.Context(), runtime.Command{Text: "true"}) // the plugin logs, and refuses
	if !slices.Contains(lines, `plain \x1b[2J\r\n\u202e [REDACTED]`) {
		t.Errorf("the log has %q", lines)
	}
}
