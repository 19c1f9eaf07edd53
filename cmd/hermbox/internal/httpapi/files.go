package httpapi

import (
	"context"
	"errors"
	"io/fs"
	"net/http"
	"reflect"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

const fileQuery = "path* session backend"

func fileOf(r *http.Request) (path string, _ runtime.FileOptions, _ error) {
	query := r.URL.Query()
	maxBytes, err := count(r, "max_bytes", runtime.DefaultMaxTransfer)
	return query.Get("path"), runtime.FileOptions{Backend: query.Get("backend"), MaxBytes: maxBytes}, err
}

func (s *Server) statFile(r *http.Request) (runtime.FileInfo, error) {
	path, options, err := fileOf(r)
	if err != nil {
		return runtime.FileInfo{}, err
	}
	info, err := s.session(r).StatFile(r.Context(), path, options)
	return info, fileError(err)
}

func (s *Server) readFile(w http.ResponseWriter, r *http.Request) error {
	path, options, err := fileOf(r)
	if err == nil {
		_, err = s.session(r).ReadFile(r.Context(), path, w, options)
	}
	return fileError(err)
}

func fileError(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return withStatus(http.StatusNotFound, err)
	}
	return err
}

func (s *Server) writeFile() endpoint {
	e := gives(func(r *http.Request) (runtime.FileInfo, error) {
		path, options, err := fileOf(r)
		if err != nil {
			return runtime.FileInfo{}, err
		}
		if options.Approved, err = boolean(r, "approve"); err != nil {
			return runtime.FileInfo{}, err
		}
		if r.ContentLength > options.MaxBytes {
			return runtime.FileInfo{}, abi.Errorf(abi.LimitExceeded, "the file has %d bytes, and the limit is %d",
				r.ContentLength, options.MaxBytes).WithHint("raise max_bytes")
		}
		return s.session(r).WriteFile(r.Context(), path, r.Body, options)
	})
	e.in = reflect.TypeFor[octets]()
	return e
}

type mediaRequest struct {
	Text string `json:"text" doc:"A model's reply."`
	place
}

func (s *Server) deliverMedia(ctx context.Context, request mediaRequest) (media.Reply, error) {
	backend, err := request.backend()
	if err != nil {
		return media.Reply{}, err
	}
	return s.runtime.Session(request.Session).DeliverMedia(ctx, backend, request.Text)
}
