package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func TestAWriteNeedsApprovalWhereACommandWould(t *testing.T) {
	t.Parallel()
	answer := func(a runtime.Answer) runtime.Asker {
		return func(context.Context, runtime.Question) (runtime.Answer, error) { return a, nil }
	}
	for _, tt := range []struct {
		name, config, path string
		options            runtime.FileOptions
		written            bool
	}{
		{name: "an ordinary file", path: "~/notes", written: true},
		{name: "nobody to ask", path: "~/.bashrc"},
		{name: "through a link", path: "~/link"},
		{name: "a no", path: "~/.bashrc", options: runtime.FileOptions{Ask: answer(runtime.Deny)}},
		{name: "a yes", path: "~/.bashrc", options: runtime.FileOptions{Ask: answer(runtime.Once)}, written: true},
		{name: "the caller's yes", path: "~/.bashrc", options: runtime.FileOptions{Approved: true}, written: true},
		{"no flag", "approvals.allow_flag: false", "~/.bashrc", runtime.FileOptions{Approved: true}, false},
		{"a deny rule", "approvals.deny: ['*notes*']", "~/notes", runtime.FileOptions{Approved: true}, false},
	} {
		u := testenv.NewUser(t)
		u.Configure("terminal.backend: local\n" + tt.config)
		u.Write(u.Project+"/new", "new")
		if err := os.Symlink(".bashrc", u.Home+"/link"); err != nil {
			t.Fatal(err)
		}
		session, file := u.Open().Session(""), u.Home+tt.path[1:]
		check := func(how string, err error) {
			got, _ := os.ReadFile(file)
			if (string(got) == "new") != tt.written || (err == nil) != tt.written {
				t.Errorf("%s, %s: the file holds %q, and the error is %v", tt.name, how, got, err)
			}
		}
		u.Write(file, "old")
		_, err := session.WriteFile(t.Context(), tt.path, strings.NewReader("new"), tt.options)
		check("WriteFile", err)
		u.Write(file, "old")
		_, err = session.PutFiles(t.Context(), u.Project+"/new", tt.path, tt.options)
		check("PutFiles", err)
	}
}

func TestALastingYesToAWriteIsAskedForOnce(t *testing.T) {
	t.Parallel()
	for _, answer := range []runtime.Answer{runtime.ForSession, runtime.Always} {
		session, asked := testenv.NewUser(t).Open().Session(""), 0
		options := runtime.FileOptions{Ask: func(context.Context, runtime.Question) (runtime.Answer, error) {
			asked++
			return answer, nil
		}}
		for range 2 {
			if _, err := session.WriteFile(t.Context(), "~/.bashrc", strings.NewReader(""), options); err != nil {
				t.Fatal(err)
			}
		}
		if asked != 1 {
			t.Errorf("answer %d: asked %d times", answer, asked)
		}
	}
}

func TestErrorsKeepTheirCauses(t *testing.T) {
	t.Parallel()
	u, b := testenv.NewUser(t), newBox("box")
	session, options := u.Open(b).Session(""), runtime.FileOptions{Backend: "box"}

	b.createErr = fmt.Errorf("dialling: %w", fs.ErrPermission)
	_, err := session.Exec(t.Context(), runtime.Command{Text: "true", Backend: "box"})
	if !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the backend's error is not the cause of %v", err)
	}
	_, err = session.Exec(t.Context(), runtime.Command{Text: "git push --force", Backend: "box"})
	if !errors.Is(err, runtime.ErrNeedsApproval) {
		t.Errorf("got %v, want ErrNeedsApproval", err)
	}
	b.createErr = fmt.Errorf("dialling: %w", fs.ErrNotExist)
	if _, err := session.StatFile(t.Context(), "absent", options); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing socket passes for a missing file: %v", err)
	}
	if _, err := session.StatFile(t.Context(), "absent", options); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestAWriteKeepsWhatWasSavedWhileItsQuestionWaited(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Home+"/.bashrc", "first")
	options := runtime.FileOptions{Ask: func(context.Context, runtime.Question) (runtime.Answer, error) {
		u.Write(u.Home+"/.bashrc", "the user's own")
		return runtime.Once, nil
	}}
	_, err := u.Open().Session("").WriteFile(t.Context(), "~/.bashrc", strings.NewReader("stale"), options)
	if kept, _ := os.ReadFile(u.Home + "/.bashrc"); err == nil || string(kept) != "the user's own" {
		t.Errorf("the file holds %q, after %v", kept, err)
	}

	u.Write(u.Home+"/.bashrc", "first")
	u.Write(u.Project+"/new", "put")
	for _, want := range []string{"the user's own", "put"} {
		_, err = u.Open().Session("").PutFiles(t.Context(), u.Project+"/new", "~/.bashrc", options)
		if kept, _ := os.ReadFile(u.Home + "/.bashrc"); (err == nil) != (want == "put") || string(kept) != want {
			t.Errorf("the file holds %q and not %q, after %v", kept, want, err)
		}
		options.Ask = func(context.Context, runtime.Question) (runtime.Answer, error) { return runtime.Once, nil }
	}
}
