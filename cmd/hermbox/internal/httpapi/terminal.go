package httpapi

import (
	"net/http"
	"reflect"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/console"
)

type sendRequest struct {
	Text    string  `json:"text,omitempty" doc:"What to type. It may name keys, such as <Esc>, <Up> and <Ctrl-C>."`
	Literal bool    `json:"literal,omitempty" doc:"Type the names of keys as they stand."`
	Enter   bool    `json:"enter,omitempty" doc:"Press Enter after the text."`
	Until   string  `json:"until,omitempty" doc:"Answer once the screen has this text, and has settled."`
	Timeout float64 `json:"timeout,omitempty" doc:"Seconds to wait at most. The default is 30 with until, or else 3."`
	Approve bool    `json:"approve,omitempty" doc:"A person's yes, unless approvals.allow_flag is false. Never let a model set it."`
}

func (s *Server) sendToJob() endpoint {
	e := gives(func(r *http.Request) (runtime.JobScreen, error) {
		in, err := decode[sendRequest](r)
		if err != nil {
			return runtime.JobScreen{}, err
		}
		wait, err := waitOf(true, in.Until, in.Timeout)
		if err != nil {
			return runtime.JobScreen{}, err
		}
		return s.runtime.SendToJob(r.Context(), r.PathValue("id"), runtime.Typing{
			Keys: console.Keys{Text: in.Text, Literal: in.Literal, Enter: in.Enter}, Wait: wait, Approved: in.Approve,
		})
	})
	e.in = reflect.TypeFor[sendRequest]()
	return e
}

func (s *Server) jobScreen(r *http.Request) (runtime.JobScreen, error) {
	settle, err := boolean(r, "settle")
	if err != nil {
		return runtime.JobScreen{}, err
	}
	var seconds float64
	if text := r.URL.Query().Get("timeout"); text != "" {
		if seconds, err = strconv.ParseFloat(text, 64); err != nil {
			return runtime.JobScreen{}, abi.Errorf(abi.Invalid, "timeout is %q", text).WithHint("give it in seconds")
		}
	}
	wait, err := waitOf(settle, r.URL.Query().Get("until"), seconds)
	if err != nil {
		return runtime.JobScreen{}, err
	}
	return s.runtime.JobScreen(r.Context(), r.PathValue("id"), wait)
}

func waitOf(settle bool, until string, seconds float64) (console.Wait, error) {
	const day = 24 * 60 * 60
	if valid := seconds >= 0 && seconds <= day; !valid {
		return console.Wait{}, abi.Errorf(abi.Invalid, "the timeout must be from 0 to %d seconds", day).
			WithHint("leave it out to use the default")
	}
	return console.Wait{Settle: settle, Until: until, Timeout: time.Duration(seconds * float64(time.Second))}, nil
}
