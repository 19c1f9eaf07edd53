package fakevendors

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// write makes a file and its directories, and leaves a fragment if content is cut. The
// machine shares this one's files, so only its own directory is in reach.
func (m *machine) write(path string, content io.Reader) error {
	if !filepath.IsAbs(path) {
		path = filepath.Join(m.home, path)
	}
	if !strings.HasPrefix(filepath.Clean(path), m.dir+"/") {
		return os.ErrPermission
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// upload takes a form in which each files[N].path comes before its files[N].file.
func (d *Daytona) upload(w http.ResponseWriter, r *http.Request) {
	m := d.reachOrRefuse(w, r)
	if m == nil {
		return
	}
	if err := m.writeForm(r); err != nil {
		answer(w, 400, object{"errors": []string{err.Error()}})
		return
	}
	answer(w, 200, object{})
}

func (m *machine) writeForm(r *http.Request) error {
	form, err := r.MultipartReader()
	if err != nil {
		return err
	}
	paths := map[string]string{}
	for {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut gives an error that wraps it
			return nil
		} else if err != nil {
			return err
		}
		index, field, _ := strings.Cut(part.FormName(), ".")
		switch {
		case field == "path":
			var path []byte
			path, err = io.ReadAll(part)
			paths[index] = strings.TrimSpace(string(path))
		case paths[index] == "":
			err = errors.New("missing .path metadata")
		case field == "file":
			err = m.write(paths[index], part)
		}
		if err != nil {
			return err
		}
	}
}

// write unpacks a gzipped tar in the directory that a header names.
func (v *Vercel) write(w http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	b, status, message := v.reach(r)
	v.mu.Unlock()
	if status != 0 {
		v.refuse(w, status, message)
		return
	}
	if r.Header.Get("Content-Type") != "application/gzip" {
		v.refuse(w, 400, "The body must be application/gzip")
		return
	}
	if err := b.machine.unpack(r.Header.Get("X-Cwd"), r.Body); err != nil {
		v.refuse(w, 400, err.Error())
		return
	}
	answer(w, 200, object{})
}

func (m *machine) unpack(dir string, archive io.Reader) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := m.write(filepath.Join(dir, header.Name), files); err != nil {
			return err
		}
	}
}
