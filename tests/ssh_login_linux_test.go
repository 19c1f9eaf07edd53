package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/runtime"
)

func TestSSHFindsAToolOnTheLoginPath(t *testing.T) {
	t.Parallel()
	for account, shell := range map[string]string{"noisy": "bash", "fish": "fish", "tcsh": "tcsh", "zsh": "zsh"} {
		t.Run(account, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			u := newSSHUser(t, "ssh_user: "+account)
			result := attempt(u.rt, "", `mkdir -p ~/.local/bin && echo 'printf ok' >~/.local/bin/tool && chmod +x ~/.local/bin/tool
				cd /tmp && tool`)
			if result.Stdout != "ok" || result.Stderr != "" || len(result.Notices) > 0 {
				t.Errorf("got %+v, error %v", result, result.Error)
			}
		})
	}
}

func (u *sshUser) closeSessions() {
	u.T.Helper()
	for _, session := range must(u.rt.Sessions()) {
		if err := u.rt.Session(session.ID).Close(u.T.Context()); err != nil {
			u.T.Fatal(err)
		}
	}
}

func TestSSHLoginEnvironment(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t, "ssh_user: spare2", "env_passthrough: [CHOSEN]")
	u.Write(u.Profile+"/.env", "CHOSEN=operator\n")
	home := u.server.Home("spare2")
	defer os.Remove(home + "/logins")
	// hermbox's own scripts use these programs.
	for _, name := range []string{"cat", "mktemp", "dd", "head", "tail"} {
		u.Write(home+"/broken/"+name, "#!/bin/sh\nexit 1\n")
		if err := os.Chmod(home+"/broken/"+name, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	u.Write(home+"/.profile", `printf . >>~/logins
		export PATH=~/broken:$PATH TMPDIR=/nowhere CHOSEN=login COPY=$CHOSEN A=login B=login ODD=$'it\'s\n\xff' MY_TOKEN=canary-login`)

	first := attempt(u.rt, "", `echo "$CHOSEN $A $B ${MY_TOKEN-unset}"; [[ $ODD == $'it\'s\n\xff' ]] || echo changed; A=session; unset B`)
	wantOutput(t, first, "operator login login unset")
	wantNotice(t, first, "(it may be a secret): MY_TOKEN;")
	const show = `echo "$CHOSEN $A ${B-unset} ${PATH%%:*} ${#ODD}"`
	want := "operator session unset " + home + "/broken 6"
	wantOutput(t, u.afresh(show), want)
	wantOutput(t, attempt(u.rt, "other", `echo $A $B $(<~/logins)`), "login login .")

	job := must(u.rt.Session("").Exec(t.Context(), runtime.Command{Text: show, Background: true}))
	if log := must(hermbox(u.User, "jobs", "logs", "--follow", job.Job).Output()); strings.TrimSpace(string(log)) != want {
		t.Errorf("the job printed %q, want %q", log, want)
	}
	stored := must(filepath.Glob(u.Profile + "/hermbox/sandboxes/*/login.json"))
	if text := string(must(os.ReadFile(stored[0]))); strings.Contains(text, "canary") || !strings.Contains(text, "/broken") {
		t.Errorf("stored: %s", text)
	}

	// Closing the sessions has the files read again. A failure is told once.
	for _, c := range []struct{ profile, output, notice string }{
		{"export A=new; for i in {1..50}; do echo noise; sleep 0.01; done &", "new", ""},
		{"export A=new; read -r answer; set -eux; alias printf=false; trap 'echo bye' EXIT", "new", ""},
		{"export A=new; exit 3", "", "ended or replaced the shell"},
		{"export A=new; exec sh", "", "ended or replaced the shell"},
		{"export A=new; head -c 5000000 /dev/zero", "", "hid its output"},
		{"export A=new; sleep 100", "", "did not finish within"},
	} {
		u.closeSessions()
		u.Write(home+"/.profile", c.profile)
		for _, notice := range []string{c.notice, ""} {
			result := attempt(u.rt, "", `echo $A`)
			wantOutput(t, result, c.output)
			wantNotice(t, result, notice)
			if notice == "" && len(result.Notices) > 0 {
				t.Errorf("%s: got the notices %q", c.profile, result.Notices)
			}
		}
	}
}

func TestDockerLoginKeepsTheImagesPath(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_env: {CHOSEN: operator}")
	own := strings.TrimSpace(u.exec(`mkdir -p /etc/profile.d
		echo 'export PATH=/bin; for f in /etc/profile.d/*.sh; do . $f; done' >/etc/profile
		echo 'export PATH=/opt/conda/bin:$PATH CONDA_DEFAULT_ENV=base CHOSEN=login' >/etc/profile.d/conda.sh
		echo $PATH`).Stdout)
	if err := u.rt.Session("").Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	u.prints(`echo $CONDA_DEFAULT_ENV $CHOSEN $PATH`, "base operator /opt/conda/bin:"+own)
}
