package httpapi

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime"
)

func (s *Server) watch(r *http.Request) (runtime.Versions, error) {
	const longest = 60
	seconds := 10.0
	if text := r.URL.Query().Get("timeout"); text != "" {
		var err error
		seconds, err = strconv.ParseFloat(text, 64)
		if valid := err == nil && seconds >= 0 && seconds <= longest; !valid {
			return runtime.Versions{}, abi.Errorf(abi.Invalid, "timeout is %.40q", text).
				WithHint("give from 0 to %d seconds", longest)
		}
	}
	ctx, cancel := s.whileServing(r.Context(), time.Duration(seconds*float64(time.Second)))
	defer cancel()
	return s.runtime.Monitor().Wait(ctx, r.URL.Query().Get("since")), nil
}

func (s *Server) activity(r *http.Request) ([]runtime.Activity, error) {
	limit, err := count(r, "limit", 50)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	return s.runtime.Monitor().Items(runtime.ActivityQuery{
		Session: query.Get("session"), Sandbox: query.Get("sandbox"), Limit: int(min(limit, 1<<30)),
	})
}

func (s *Server) sessionActivity() ([]runtime.SessionActivity, error) {
	return s.runtime.Monitor().Sessions()
}

func (s *Server) access(r *http.Request) (runtime.AccessInForce, error) {
	query := r.URL.Query()
	return s.runtime.Monitor().Access(query.Get("sandbox"), query.Get("workspace"), query.Get("backend"))
}

type allowRequest struct {
	Host string `json:"host" doc:"An entry for terminal.network_allow."`
}

func (s *Server) allowHost(_ context.Context, in allowRequest) (struct{}, error) {
	rule, err := egress.ParseRule(in.Host)
	if err != nil {
		return struct{}{}, abi.Errorf(abi.Invalid, "%w", err).
			WithHint("give the likes of example.org or example.org:5432")
	}
	return struct{}{}, s.runtime.AllowHost(rule.String())
}
