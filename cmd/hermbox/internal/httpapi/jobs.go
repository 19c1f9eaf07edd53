package httpapi

import (
	"bytes"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/hermbox/hermbox/runtime"
)

func (s *Server) jobs(r *http.Request) ([]runtime.JobInfo, error) {
	recorded, err := boolean(r, "recorded")
	if err != nil {
		return nil, err
	}
	if recorded {
		return s.runtime.RecordedJobs(r.Context())
	}
	return s.runtime.Jobs(r.Context())
}

// maskedTrailer says, once a log has been sent, whether a secret was masked in it.
const maskedTrailer = "Hermbox-Masked"

func (s *Server) jobLog(w http.ResponseWriter, r *http.Request) error {
	follow, err := boolean(r, "follow")
	if err != nil {
		return err
	}
	w.Header().Set("Trailer", maskedTrailer)
	job, err := s.runtime.JobLog(r.Context(), r.PathValue("id"), w, follow)
	w.Header().Set(maskedTrailer, strconv.FormatBool(job.Masked))
	return err
}

func (s *Server) waitJob(r *http.Request) (runtime.JobInfo, error) {
	return s.runtime.WaitJob(r.Context(), r.PathValue("id"))
}

func (s *Server) killJob(r *http.Request) (runtime.JobInfo, error) {
	return s.runtime.KillJob(r.Context(), r.PathValue("id"))
}

// A tail is a job with the end of its output.
type tail struct {
	runtime.JobInfo
	Output  string `json:"output"`
	Skipped int    `json:"skipped" doc:"How many bytes of the job's log come before the output."`
}

func (s *Server) jobTail(r *http.Request) (tail, error) {
	limit, err := count(r, "max_bytes", 64<<10)
	if err != nil {
		return tail{}, err
	}
	// A log is a few MiB at most. All of it is read, since a secret is masked only if its start is seen.
	var log bytes.Buffer
	job, err := s.runtime.JobLog(r.Context(), r.PathValue("id"), &log, false)
	start := int(max(0, int64(log.Len())-limit))
	for start > 0 && start < log.Len() && !utf8.RuneStart(log.Bytes()[start]) {
		start++
	}
	return tail{JobInfo: job, Output: string(log.Bytes()[start:]), Skipped: start}, err
}
