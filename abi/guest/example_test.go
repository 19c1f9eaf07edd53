package guest_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/abi/guest/guesttest"
)

// exampleT stands in for a test's *testing.T.
type exampleT struct{ testing.TB }

func (exampleT) Cleanup(func())           {}
func (exampleT) Context() context.Context { return context.Background() }

// A plugin passes its handlers to [guest.Register]. A unit test calls them with a host from
// guesttest, against a server of its own.
func Example() {
	backend := guest.Backend{
		Execute: func(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
			var reply struct {
				Output string `json:"output"`
				Status int    `json:"status"`
			}
			url := guest.URL(request.Sandbox, "url", "/boxes/"+request.Sandbox.ID+"/exec")
			err := host.JSON("POST", url, map[string]string{"script": request.Script}, &reply)
			return abi.Executed{Output: reply.Output, ExitCode: reply.Status}, err
		},
		Cleanup: func(host guest.Host, sandbox abi.Sandbox) error {
			return guest.IgnoreGone(host.JSON("DELETE", guest.URL(sandbox, "url", "/boxes/"+sandbox.ID), nil, nil))
		},
	}

	service := http.NewServeMux()
	service.HandleFunc("POST /boxes/box-1/exec", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"output": "hello", "status": 0}`)
	})
	server := httptest.NewServer(service)
	defer server.Close()

	host := guesttest.New(exampleT{}).Host // a test passes its own t
	sandbox := abi.Sandbox{ID: "box-1", Settings: map[string]any{"url": server.URL}}
	result, err := backend.Execute(host, abi.ExecuteRequest{Sandbox: sandbox, Script: "printf hello"})
	fmt.Println(result.Output, result.ExitCode, err)

	// The service answers 404 for any other box, which is no error in Cleanup.
	sandbox.ID = "box-2"
	_, err = backend.Execute(host, abi.ExecuteRequest{Sandbox: sandbox, Script: "true"})
	fmt.Println(abi.AsError(err).Kind, backend.Cleanup(host, sandbox))
	// Output:
	// hello 0 <nil>
	// sandbox_gone <nil>
}

func ExampleSetting() {
	sandbox := abi.Sandbox{Settings: map[string]any{"region": "eu", "tags": []any{"ci", "small"}}}
	fmt.Println(guest.Setting[string](sandbox, "region"))
	fmt.Println(guest.Setting[[]string](sandbox, "tags"))
	fmt.Println(guest.Setting[int](sandbox, "absent"))
	// Output:
	// eu
	// [ci small]
	// 0
}
