package main

import (
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
	"github.com/hermbox/hermbox/abi/guest/guesttest"
	"github.com/hermbox/hermbox/internal/testing/acmebox"
)

const token = "acme-test-token"

// connect returns a host that sends the given token, and a sandbox on a new server.
func connect(t *testing.T, sent string) (guest.Host, abi.Sandbox, *acmebox.Server) {
	server, err := acmebox.Start("127.0.0.1:0", token, t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	host := guesttest.New(t)
	host.Header.Set("Authorization", "Bearer "+sent)
	return host.Host, abi.Sandbox{ID: "box-1", Settings: map[string]any{"url": server.URL + "/"}}, server
}

func TestCommandRunsInTheBox(t *testing.T) {
	host, sandbox, _ := connect(t, token)
	created, err := create(host, sandbox)
	if err != nil {
		t.Fatal(err)
	}
	got, err := execute(host, abi.ExecuteRequest{Sandbox: sandbox, Script: `echo "$HOME"; echo oops >&2; exit 3`})
	if want := (abi.Executed{ExitCode: 3, Output: created.Home + "\noops\n"}); got != want || err != nil {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestOnlyAPersistentBoxKeepsItsFiles(t *testing.T) {
	for persistent, wantCode := range map[bool]int{true: 0, false: 1} {
		host, sandbox, _ := connect(t, token)
		sandbox.Persistent = persistent
		var last abi.Executed
		for _, script := range []string{"touch kept", "test -e kept"} {
			_, err := create(host, sandbox)
			if err == nil {
				last, err = execute(host, abi.ExecuteRequest{Sandbox: sandbox, Script: script})
			}
			if err == nil {
				err = cleanup(host, sandbox)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if last.ExitCode != wantCode {
			t.Errorf("persistent %t: looking for the file gave %d", persistent, last.ExitCode)
		}
	}
}

func TestMissingBox(t *testing.T) {
	host, sandbox, _ := connect(t, token)
	if _, err := execute(host, abi.ExecuteRequest{Sandbox: sandbox, Script: "true"}); err == nil || abi.AsError(err).Kind != abi.SandboxGone {
		t.Errorf("execute gave %v", err)
	}
	if err := cleanup(host, sandbox); err != nil {
		t.Errorf("cleanup gave %v", err)
	}
}

func TestDoctorChecksTheTokenAndCreatesNothing(t *testing.T) {
	for sent, want := range map[string]bool{token: true, "another-token": false} {
		host, sandbox, server := connect(t, sent)
		if got, err := doctor(host, sandbox); err != nil || got.Checks[0].OK != want || len(server.Boxes()) > 0 {
			t.Errorf("%s: got %+v, %v, and boxes %q", sent, got, err, server.Boxes())
		}
	}
}
