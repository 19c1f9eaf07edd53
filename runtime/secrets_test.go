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
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

const canary = `canary"4$value`

func TestSecretsDoNotReachCommands(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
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
	t.Parallel()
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

func TestOrdinaryWordsAreNotMasked(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.env", "POSTGRES_PASSWORD=postgres\nCAPTION_TOKEN=watercolor\nDB=postgres://postgres:postgres@db/app\nAPP_KEY=k3Vq9xT2mW7z\n"+
		"OTHER_DB=postgres://app:$DB_PASSWORD@db/app\n")
	u.Write(u.Project+"/postgres/compose.yml", "image: postgres:16 # password\n")
	u.Environ = append(u.Environ, "DB_PASSWORD=password")
	rt := u.Open()
	wantOutput(t, run(t, rt, "", "cd postgres"), "")
	result := run(t, rt, "", `cat compose.yml; echo a watercolor fox "$DB" "${DB_PASSWORD-withheld}"`)
	wantOutput(t, result, "image: postgres:16 # password\na watercolor fox postgres://postgres:postgres@db/app withheld\n")
	if result.Masked || len(result.Notices) > 0 {
		t.Errorf("got %+v", result)
	}

	wantOutput(t, run(t, rt, "", `echo '$DB_PASSWORD'`), "$DB_PASSWORD\n")

	result = run(t, rt, "", "grep APP_KEY ../.env")
	wantOutput(t, result, "APP_KEY=[REDACTED]\n")
	if wantNotice(t, result, "was replaced with [REDACTED]"); !result.Masked {
		t.Errorf("got %+v", result)
	}
}

func TestSecretsAreKnownWhereverTheyAreKept(t *testing.T) {
	t.Parallel()
	u := testenv.NewUser(t)
	u.Write(u.Profile+"/.env", "SHARED_TOKEN=canary-01\n")
	u.Write(u.Project+"/.env", "DATABASE_URL=postgres://app:canary-02@db/app\nSHARED_TOKEN=canary-03\nDAYTONA_API_KEY=canary-04\n")
	u.Environ = append(u.Environ, "QUEUE=amqp://app:canary-05@queue", "https_proxy=me:canary-06@proxy:3128", "SHARED_TOKEN=canary-07")
	u.Configure(`model: {api_key: canary-08, default: canary-99}
custom_providers: [{api_key: canary-09, base_url: "https://me:canary-10@host"}]
mcp_servers: {a: {headers: {Authorization: Bearer canary-11}, env: {A_TOKEN: canary-12}}}
dashboard: {basic_auth: {password_hash: canary-13}}
terminal: {jail_env: {OWN_TOKEN: canary-14, DB_PASSWORD: postgres}, sudo_password: watermelon}`)
	u.Environ = append(u.Environ, "DSN=app:canary-15@tcp(db:3306)/app")
	u.Write(u.Home+"/.env", "ABOVE_TOKEN=canary-98") // outside the checkout
	u.Write(u.Project+"/.git/HEAD", "")
	u.Write(u.Project+"/src/file", "")
	rt, options := u.Open(), u.Options()
	wantOutput(t, run(t, rt, "", "echo canary-{01..15} watermelon canary-{98,99} postgres"), strings.Repeat("[REDACTED] ", 16)+"canary-98 canary-99 postgres\n")
	options.Dir = u.Project + "/src"
	wantOutput(t, run(t, u.OpenWith(options), "", `echo canary-02 "${DATABASE_URL-unset}"`), "[REDACTED] unset\n")
	// Masking takes nothing away from commands.
	wantOutput(t, run(t, rt, "", `echo "$DATABASE_URL $QUEUE"`), "postgres://app:[REDACTED]@db/app amqp://app:[REDACTED]@queue\n")
	testenv.NeedJail(t)
	result, _ := rt.Session("").Exec(t.Context(), runtime.Command{Backend: "jail", Text: "echo ${#OWN_TOKEN}"})
	wantOutput(t, result, "9\n")
}

func TestRecordsAreMaskedFromAnyDirectory(t *testing.T) {
	t.Parallel()
	const secret, unknown = "canary-k3Vq9xT2", "canary-mW7z41e0"
	u := testenv.NewUser(t)
	u.Write(u.Project+"/.env", "APP_TOKEN="+secret)
	options := u.Options()
	options.Dir = u.Home
	here, elsewhere := u.Open(), u.OpenWith(options)
	session := here.Session("for-" + secret)
	started, err := session.Exec(t.Context(), runtime.Command{Text: "export NEW_API_KEY=" + unknown + "; cat .env", Background: true})
	if _, waitErr := elsewhere.WaitJob(t.Context(), started.Job); err != nil || waitErr != nil {
		t.Fatal(err, waitErr)
	}

	sessions, _ := elsewhere.Sessions()
	jobs, _ := elsewhere.Jobs(t.Context())
	files, _ := filepath.Glob(u.Profile + "/hermbox/log/*.jsonl")
	stored, _ := os.ReadFile(files[0])
	entries, _ := elsewhere.Log(-1)
	for _, shown := range []any{started, sessions, jobs, entries} {
		if text := fmt.Sprint(shown); strings.Contains(text+string(stored), "canary") || !strings.Contains(text, "for-[REDACTED]") {
			t.Errorf("got %s", text)
		}
	}
	if !bytes.Contains(stored, []byte("NEW_API_KEY=[REDACTED]; cat .env")) {
		t.Errorf("the log holds %s", stored)
	}
	for _, when := range []string{"in the sandbox", "collected"} {
		var log strings.Builder
		job, err := elsewhere.JobLog(t.Context(), started.Job, &log, false)
		if err != nil || log.String() != "APP_TOKEN=[REDACTED]" || !job.Masked {
			t.Errorf("%s: got %q, %+v, %v", when, &log, job, err)
		}
		_ = elsewhere.Session("for-" + secret).Close(t.Context()) // the second time, it is gone
	}
	wantOutput(t, run(t, elsewhere, "", "cat project/.env"), "APP_TOKEN="+secret)
}
