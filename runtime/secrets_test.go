package runtime_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testenv"
	"github.com/hermbox/hermbox/runtime"
)

const canary = `canary"4$value`

func TestSecretsDoNotReachCommands(t *testing.T) {
	u, b := testenv.NewUser(t), newBox("box")
	b.manifest.Flags.StripEnvKeys = []string{"BOX_ACCOUNT"}
	u.Write(u.Profile+"/.env", "SIDE_TASK_API_KEY=secret\nDATABASE=postgres://u:secret@db.invalid/\nMY_FLAG=plain\n")
	u.Environ = append(u.Environ, "BOX_ACCOUNT=secret", "openai_api_key=secret", "CI_TOKEN=secret", "MAX_TOKENS=plain")
	rt := u.Open(b)
	const find = `env | grep -E 'secret|plain' | cut -d= -f1 | sort | xargs`
	wantOutput(t, run(t, rt, "", find), "MAX_TOKENS MY_FLAG\n")

	u.Configure("terminal: {env_passthrough: [CI_TOKEN, UNSET]}")
	result := run(t, rt, "new", find)
	wantOutput(t, result, "CI_TOKEN MAX_TOKENS MY_FLAG\n")
	wantNotice(t, result, "UNSET is not forwarded")
}

func TestSecretsAreMaskedInEveryOutgoingField(t *testing.T) {
	u, b := testenv.NewUser(t), newBox("box")
	u.Write(u.Profile+"/.env", "CI_TOKEN='"+canary+"'\n")
	u.Write(u.Project+"/file", canary)
	rt := u.Open(b)

	result := run(t, rt, "", `echo MAX_TOKENS=64; head -c 5 file; sleep 0.05; tail -c +6 file; cat file >&2; mkdir "$(<file)"; cd canary*`)
	if result.Stdout != "MAX_TOKENS=64\n[REDACTED]" || result.Stderr != "[REDACTED]" || result.StderrBytes != int64(len(canary)) || strings.Contains(result.Cwd, "canary") {
		t.Errorf("got %+v", result)
	}
	b.executeErrs = []error{abi.Errorf(abi.Denied, "bad token %s", canary).WithHint("replace %s", canary)}
	result, err := rt.Session("").Exec(t.Context(), runtime.Command{Backend: "box"})
	if encoded, _ := json.Marshal(result); err.Error() != "bad token [REDACTED]" || bytes.Contains(encoded, []byte("canary")) {
		t.Errorf("got %v and %s", err, encoded)
	}

	result, _ = rt.Session("").Exec(t.Context(), runtime.Command{Text: "cat file", Raw: true})
	wantOutput(t, result, canary)
}

func TestSecretsAreNeverStored(t *testing.T) {
	u := testenv.NewUser(t)
	u.Write(u.Profile+"/.env", "CI_TOKEN='"+canary+"'\n")
	u.Configure("terminal: {env_passthrough: [CI_TOKEN]}\ntool_output: {max_bytes: 10}")
	rt := u.Open()
	wantNotice(t, run(t, rt, "", `export COPY="x$CI_TOKEN" CONTROL=harmless`), "COPY")
	wantNotice(t, run(t, rt, "", fmt.Sprintf(`f() { echo '%s'; }; f; f`, canary)), "functions were not kept")
	wantOutput(t, run(t, rt, "", `echo ${#CI_TOKEN} ${#COPY}`), fmt.Sprintln(len(canary), 0))
	result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Text: `echo "$CI_TOKEN$CI_TOKEN"`, Raw: true})
	if !result.Truncated {
		t.Errorf("got %+v", result)
	}

	var stored []byte
	err := filepath.WalkDir(u.Profile+"/hermbox", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			stored = append(stored, content...)
		}
		return err
	})
	if err != nil || bytes.Contains(stored, []byte("canary")) || !bytes.Contains(stored, []byte("harmless")) {
		t.Errorf("%v; the state holds: %s", err, stored)
	}
}
