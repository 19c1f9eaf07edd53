package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/cmd/hermbox/internal/audit"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime"
)

func (s *Server) findBackend(name string) (runtime.BackendInfo, error) {
	all, err := s.runtime.Backends()
	if err != nil {
		return runtime.BackendInfo{}, err
	}
	i := slices.IndexFunc(all, func(b runtime.BackendInfo) bool { return strings.EqualFold(b.Name, name) })
	if i < 0 {
		return runtime.BackendInfo{}, withStatus(http.StatusNotFound,
			abi.Errorf(abi.Invalid, "there is no backend %q", name).WithHint("GET /v1/backends lists them"))
	}
	return all[i], nil
}

func (s *Server) health(r *http.Request) ([]abi.Check, error) {
	b, err := s.findBackend(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	checks, err := s.runtime.Health(r.Context(), b.Name)
	if err != nil || slices.ContainsFunc(checks, func(check abi.Check) bool { return !check.OK }) {
		return checks, err
	}
	if problem := s.problemHere(b); problem != nil {
		detail := strings.TrimSuffix(problem.Message+"; "+problem.Hint, "; ")
		checks = append(checks, abi.Check{Label: "this project", Detail: detail})
	}
	return checks, nil
}

func (s *Server) backends() ([]runtime.BackendInfo, error) {
	all, err := s.runtime.Backends()
	for i, b := range all {
		if b.Health.State != "ready" {
			continue
		}
		if problem := s.problemHere(b); problem != nil {
			all[i].Health = runtime.Health{State: "not ready", Problem: problem}
		}
	}
	return all, err
}

// problemHere says why a backend that works would refuse the server's commands, as a jail does from the home.
func (s *Server) problemHere(b runtime.BackendInfo) *abi.Error {
	_, err := s.runtime.Describe(b.Name)
	return abi.AsError(err)
}

type backendChoice struct {
	Name string `json:"name"`
}

func (s *Server) selectBackend(_ context.Context, choice backendChoice) (none runtime.Summary, _ error) {
	b, err := s.findBackend(choice.Name)
	if err != nil {
		return none, err
	}
	if !b.Enabled {
		return none, abi.Errorf(abi.NotConfigured, "%w", b.Health.Problem).WithHint("%s", b.Health.Problem.Hint)
	}
	cfg, err := s.runtime.Config()
	if err == nil {
		err = cfg.Set(config.KeyBackend, b.Name)
	}
	if err != nil {
		return none, err
	}
	return s.reload()
}

func (s *Server) plugins() ([]plugins.Status, error) {
	manager, err := s.runtime.Plugins()
	if err != nil {
		return nil, err
	}
	return append([]plugins.Status{}, manager.List()...), nil
}

func (s *Server) audit(r *http.Request) (*plugins.Report, error) {
	report, err := audit.Bundled(s.runtime, strings.ToLower(r.PathValue("name")))
	if !errors.Is(err, audit.ErrNotBundled) {
		return report, err
	}
	manager, err := s.runtime.Plugins()
	if err != nil {
		return nil, err
	}
	installed, err := manager.Find(r.PathValue("name"))
	if err != nil {
		return nil, withStatus(http.StatusNotFound, err)
	}
	file, err := installed.Open()
	if err != nil {
		return nil, err
	}
	return manager.Audit(file, nil), nil
}
