package runtime_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/hermbox/hermbox/builtin/bundled"
	"github.com/hermbox/hermbox/builtin/local"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/backend"
)

// open opens a runtime with a throwaway profile. A real program leaves Environ out, and
// so gets the user's.
func open() (rt *runtime.Runtime, done func()) {
	home, err := os.MkdirTemp("", "hermbox-example-")
	if err != nil {
		log.Fatal(err)
	}
	rt, err = runtime.Open(runtime.Options{
		Backends: []backend.Backend{local.New()},
		Bundled:  bundled.Files(),
		Environ:  []string{"HOME=" + home, "HERMES_MANAGED_DIR=" + home, "PATH=/usr/bin:/bin", "DEPLOY_TOKEN=not-for-commands"},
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

	session := rt.Session("chat-42")
	for _, text := range []string{`cd /; export NAME=world`, `echo "hello $NAME from $PWD, token ${DEPLOY_TOKEN-unset}"`} {
		result, err := session.Exec(context.Background(), runtime.Command{Text: text})
		if err != nil {
			fmt.Println(err)
			return
		}
		fmt.Print(result.Stdout)
	}
	// Output: hello world from /, token unset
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

func ExampleSession_Exec_approval() {
	rt, done := open()
	defer done()

	result, _ := rt.Session("").Exec(context.Background(), runtime.Command{
		Text: "rm -rf ~/build",
		Ask: func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
			fmt.Printf("may %q run on %s?\n", question.Command, question.Backend)
			return runtime.Deny, nil
		},
	})
	fmt.Println(result.Status, result.ExitCode)
	// Output:
	// may "rm -rf ~/build" run on local?
	// refused 126
}
