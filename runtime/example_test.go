package runtime_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// open opens a runtime with a throwaway profile, on a backend that every system has. A real
// program leaves Environ out, and so gets the user's settings, and by default the jail.
func open() (_ *runtime.Runtime, done func()) {
	home, err := os.MkdirTemp("", "hermbox-example-")
	if err != nil {
		log.Fatal(err)
	}
	managed := filepath.Join(home, "managed")
	if err := os.Mkdir(managed, 0o700); err != nil {
		log.Fatal(err)
	}
	rt, err := runtime.Open(runtime.Options{
		Backends: []backend.Backend{local.New()},
		Bundled:  bundled.Files(),
		Environ:  []string{"HOME=" + home, "HERMES_MANAGED_DIR=" + managed, "PATH=/usr/bin:/bin", "TERMINAL_ENV=local"},
	})
	if err != nil {
		log.Fatal(err)
	}
	return rt, func() {
		rt.Close()
		os.RemoveAll(home)
	}
}

func Example() {
	rt, done := open()
	defer done()
	ctx := context.Background()

	session := rt.Session("chat-42")
	for _, text := range []string{`cd /; export NAME=world`, `echo "hello $NAME from $PWD"`} {
		result, err := session.Exec(ctx, runtime.Command{Text: text})
		if err != nil {
			panic(err)
		}
		fmt.Print(result.Stdout)
	}
	// Output: hello world from /
}

func ExampleSession_Exec_approval() {
	rt, done := open()
	defer done()
	ctx := context.Background()

	result, _ := rt.Session("").Exec(ctx, runtime.Command{
		Text: "git push --force",
		Ask: func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
			fmt.Printf("may %q run?\n", question.Command)
			return runtime.Deny, nil
		},
	})
	fmt.Println(result.Status, result.ExitCode)
	// Output:
	// may "git push --force" run?
	// refused 126
}

func ExampleRuntime_JobLog() {
	rt, done := open()
	defer done()
	ctx := context.Background()

	started, err := rt.Session("").Exec(ctx, runtime.Command{Text: "echo built; exit 3", Background: true})
	if err != nil {
		panic(err)
	}
	job, err := rt.JobLog(ctx, started.Job, os.Stdout, true) // true follows it to its end
	if err != nil {
		panic(err)
	}
	fmt.Println(job.State, *job.ExitCode)
	// Output:
	// built
	// exited 3
}

func ExampleSession_DeliverMedia() {
	rt, done := open()
	defer done()
	ctx := context.Background()

	session := rt.Session("")
	_, err := session.WriteFile(ctx, "~/notes.txt", strings.NewReader("hello\n"), runtime.FileOptions{})
	if err != nil {
		panic(err)
	}
	reply, err := session.DeliverMedia(ctx, "", "Here it is.\nMEDIA:~/notes.txt")
	if err != nil {
		panic(err)
	}
	fmt.Println(strings.TrimSpace(reply.Text), reply.Attachments[0].Name, reply.Attachments[0].Status)
	// Output: Here it is. notes.txt delivered
}

func ExampleSession_Exec_streaming() {
	rt, done := open()
	defer done()

	result, _ := rt.Session("").Exec(context.Background(), runtime.Command{
		Text:    "tr a-z A-Z; sleep 300",
		Stdin:   strings.NewReader("as it comes\n"),
		Stdout:  os.Stdout,
		Timeout: 2 * time.Second,
	})
	fmt.Println(result.Status, result.ExitCode)
	// Output:
	// AS IT COMES
	// timeout 124
}
