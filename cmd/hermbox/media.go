package main

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/tty"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

func mediaCommand() *cli.Command {
	return &cli.Command{
		Name:  "media",
		Usage: "deliver the files that a reply's MEDIA: tags name",
		Description: `It reads the reply on stdin, and prints it without its tags. Each file gets a
receipt: the path of a private copy, or the reason why there is none. The exit
status is 0 whatever the receipts say.

Example:
  echo 'Here it is. MEDIA:/workspace/chart.png' | hermbox media --backend docker --json`,
		Flags:  []cli.Flag{backendFlag(), sessionFlag(), jsonFlag()},
		Before: takes(),
		Action: withRuntime(deliver),
	}
}

func deliver(c *cli.Context, rt *runtime.Runtime) error {
	options, err := fileOptions(c)
	if err != nil {
		return err
	}
	var text strings.Builder
	stdout := tty.Output(os.Stdout)
	defer stdout.Close()
	var to io.Writer = stdout
	if c.Bool("json") {
		to = &text
	}
	receipts, err := rt.Session(c.String("session")).StreamMedia(c.Context, options.Backend,
		interruptible(c.Context, os.Stdin), to)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(media.Reply{Text: text.String(), Attachments: receipts})
	}
	for _, receipt := range receipts {
		if receipt.Status == media.Delivered {
			say("delivered %s from the %s as %s", receipt.Tag, receipt.Source, receipt.Path)
		} else {
			say("%s was not delivered (%s): %s", receipt.Tag, receipt.Status, receipt.Reason)
		}
	}
	return nil
}

// interruptible returns a reader that stops waiting for input when ctx is done.
func interruptible(ctx context.Context, input io.Reader) io.Reader {
	r, w := io.Pipe()
	context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(w, input)
		w.CloseWithError(err)
	}()
	return r
}
