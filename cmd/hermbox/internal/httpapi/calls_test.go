package httpapi

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// A contract holds calls to the document that the server gives out.
type contract struct {
	*fixture
	document object
	mux      *http.ServeMux
	untried  map[string]bool
}

func newContract(f *fixture) *contract {
	c := &contract{fixture: f, mux: http.NewServeMux(), untried: map[string]bool{}}
	text := strings.ReplaceAll(f.call("GET /openapi.json", "").body, "#/components/schemas/", "#/$defs/")
	if err := json.Unmarshal([]byte(text), &c.document); err != nil {
		f.T.Fatal(err)
	}
	for _, schema := range dig(c.document, "components", "schemas") {
		schema.(object)["additionalProperties"] = false // so that a field which it lacks shows
	}
	for path, operations := range dig(c.document, "paths") {
		for method := range operations.(object) {
			pattern := strings.ToUpper(method) + " " + path
			c.mux.Handle(pattern, http.NotFoundHandler())
			c.untried[pattern] = true
		}
	}
	return c
}

func dig(o object, keys ...string) object {
	for _, key := range keys {
		o, _ = o[key].(object)
	}
	return o
}

// mismatch says how a body departs from what a request or response is said to hold.
func (c *contract) mismatch(described object, contentType, body string) error {
	content := dig(described, "content", contentType)
	if content == nil {
		c.T.Fatalf("%s is not in %v", contentType, described)
	}
	if content["schema"] == nil {
		return nil
	}
	var schema jsonschema.Schema
	whole := object{"allOf": []any{content["schema"]}, "$defs": dig(c.document, "components", "schemas")}
	if err := json.Unmarshal(must(json.Marshal(whole)), &schema); err != nil {
		return err
	}
	for line := range strings.Lines(body) {
		var value any
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			return err
		}
		if err := must(schema.Resolve(nil)).Validate(value); err != nil {
			return err
		}
	}
	return nil
}

func (c *contract) want(call, body string, status int, words string) string {
	c.T.Helper()
	_, pattern := c.mux.Handler(c.request(call, nil))
	method, path, _ := strings.Cut(pattern, " ")
	operation := dig(c.document, "paths", path, strings.ToLower(method))
	if request := dig(operation, "requestBody"); dig(request, "content", "application/json") != nil {
		if err := c.mismatch(request, "application/json", body); err != nil {
			c.T.Errorf("the request of %s: %v", call, err)
		}
	}
	a := c.call(call, body).want(c.T, status, words)
	response := dig(c.document, "components", "responses", "Failure")
	if a.status == http.StatusOK {
		response = dig(operation, "responses", "200")
		delete(c.untried, pattern)
	}
	if err := c.mismatch(response, a.header.Get("Content-Type"), a.body); err != nil {
		c.T.Errorf("the response to %s: %v", call, err)
	}
	return a.body
}

func TestEveryCallDoesAsTheDocumentSays(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	c := newContract(start(t))
	c.Write(c.Profile+"/.env", "SOME_TOKEN=a-long-secret-value")
	c.Write(c.Project+"/secret", "a-long-secret-value")
	c.Write(c.Project+"/sub/.env", "")
	if c.mismatch(dig(c.document, "paths", "/v1/exec", "post", "responses", "200"), "application/json", `{"status": "ok"}`) == nil {
		t.Fatal("the document allows anything")
	}
	for _, list := range []string{"jobs", "sessions", "plugins", "log", "activity", "activity/sessions"} {
		c.want("GET /v1/"+list, "", 200, "[]")
	}

	c.want("POST /v1/exec", `{"command": "base64; exit 3", "stdin_base64": "/wA=", "session": "s"}`, 200, `"exit_code":3,"stdout":"/wA=\n"`)
	c.want("POST /v1/exec", `{"command": ":", "cwd": "sub", "session": "s"}`, 200, `"ended_in":"`+c.Project+`/sub"`)
	c.want("POST /v1/exec", `{"command": "sleep 600", "timeout": 0.1}`, 200, `"status":"timeout"`)
	c.want("POST /v1/exec", `{"command": "pwd", "backend": "nonsense"}`, 200, `"status":"error"`)
	c.want("POST /v1/exec", `{"command": "cat secret", "raw": true}`, 200, "a-long-secret-value")
	if body := c.want("POST /v1/exec", `{"command": "cat secret"}`, 200, `"exit_code":0`); strings.Contains(body, "a-long-secret-value") {
		t.Error("the secret is not masked")
	}
	c.want("POST /v1/exec/stream", `{"command": "printf o; printf e >&2"}`, 200, `{"stderr":"ZQ=="}`)
	c.want("POST /v1/check", `{"command": "rm -rf build"}`, 200, `"decision":"ask"`)
	c.want("POST /v1/exec", `{"command": "rm -rf build"}`, 200, `"status":"refused"`)
	c.want("POST /v1/exec", `{"command": "rm -rf build", "approve": true}`, 200, `"status":"ok"`)

	short := "/v1/jobs/" + c.exec(object{"command": "echo done; exit 4", "background": true}).Job
	long := "/v1/jobs/" + c.exec(object{"command": "sleep 600", "background": true}).Job
	c.want("GET "+short+"/log?follow=true", "", 200, "done\n")
	c.want("POST "+short+"/wait", "", 200, `"exit_code":4`)
	c.want("GET /v1/jobs", "", 200, `"state":"running"`)
	c.want("GET "+short+"/tail?max_bytes=3", "", 200, `"output":"ne\n","skipped":2`)
	c.want("GET /v1/jobs?recorded=true", "", 200, `"ended":`)
	c.want("POST "+long+"/kill", "", 200, `"state":"killed"`)
	c.want("POST /v1/jobs/nonsense/kill", "", 400, "job")

	typed := "/v1/jobs/" + c.exec(object{"command": `read -p name? name; echo "hello $name"`, "background": true, "tty": true}).Job
	c.want("GET "+typed+"/screen?until=name", "", 200, "name?")
	c.want("POST "+typed+"/send", `{"text": "you", "enter": true, "until": "hello you"}`, 200, "hello you")
	c.want("POST "+typed+"/wait", "", 200, `"exit_code":0`)

	c.want("POST /v1/exec", `{"command": "echo line >made", "backend": "jail", "session": "jailed"}`, 200, `"changed"`)
	c.want("GET /v1/changes?backend=jail", "", 200, `"made"`)
	c.want("GET /v1/changes/last?backend=jail&diff=true", "", 200, "+line")
	c.want("POST /v1/undo", `{"backend": "jail"}`, 200, `"deleted"`)
	c.want("DELETE /v1/sessions?session=jailed&backend=jail", "", 200, "")

	c.want("PUT /v1/files?path=new/a%20b", "\xff\x00", 200, `"size":2`)
	c.want("GET /v1/files?path=new/a%20b", "", 200, "\xff\x00")
	c.want("GET /v1/files?path=new/a%20b&max_bytes=1", "", 413, "")
	c.want("GET /v1/files/stat?path=new", "", 200, c.Project+"/new")
	c.want("GET /v1/files?path=missing", "", 404, "")
	c.want("GET /v1/files?path=sub/.env", "", 403, "")
	c.want("POST /v1/media", `{"text": "MEDIA:\"`+c.Project+`/new/a b\""}`, 200, `"status":"delivered"`)
	c.want("POST /v1/media", `{"text": "MEDIA:`+c.Project+`/sub/.env"}`, 200, `"status":"denied"`)
	c.want("POST /v1/media", `{"text": "no tags"}`, 200, "no tags")

	c.want("GET /v1/sessions", "", 200, `"id":"s"`)
	c.want("GET /v1/activity/sessions", "", 200, `"id":"s"`)
	c.want("GET /v1/activity", "", 200, `"decision":"approved by the caller"`)
	c.want("GET /v1/watch", "", 200, `"cursor":`)
	c.want("GET /v1/watch?timeout=61", "", 400, "timeout")
	c.want("GET /v1/access", "", 200, `"confinement":"unconfined"`)
	c.want("DELETE /v1/sessions?session=s", "", 200, "")
	c.want("DELETE /v1/sessions?session=s", "", 404, "no such session")
	c.want("GET /v1/log?limit=100", "", 200, `"kind":"delivery"`)
	c.want("GET /v1/describe", "", 200, `"backend":"local"`)
	c.want("GET /v1/backends/local/health", "", 200, `"ok":true`)
	c.want("GET /v1/backends/nonsense/health", "", 404, "no backend")
	c.want("POST /v1/doctor", "", 200, "ran on local")
	c.want("GET /v1/plugins/nonsense/audit", "", 404, "")

	var backends []runtime.BackendInfo
	_ = json.Unmarshal([]byte(c.want("GET /v1/backends", "", 200, `"origin":"bundled"`)), &backends) // want has parsed it
	for _, b := range backends {
		if b.Origin != "bundled" {
			continue
		}
		var report plugins.Report
		body := c.want("GET /v1/plugins/"+b.Name+"/audit", "", 200, "")
		_ = json.Unmarshal([]byte(body), &report)
		if report.EffectiveFlags.SkipContainerGuards != b.Flags.SkipContainerGuards ||
			strings.Contains(body, "signature") || strings.Contains(body, "a credential which") {
			t.Errorf("%s is audited as a stranger's: %+v", b.Name, report.Findings)
		}
	}

	c.want("PUT /v1/backend", `{"name": "nonsense"}`, 404, "no backend")
	c.want("PUT /v1/backend", `{"name": "fake"}`, 200, `"backend":"fake"`)
	c.want("POST /v1/exec", `{"command": ":"}`, 200, `"backend":"fake"`)
	c.Write(c.Managed+"/config.yaml", "terminal: {backend: local}")
	c.want("POST /v1/reload", "", 200, `"pinned":true`)
	c.want("GET /v1/status", "", 200, `"backend":"local"`)
	c.want("PUT /v1/backend", `{"name": "jail"}`, 403, "managed by your administrator")
	if profile := string(must(os.ReadFile(c.Profile + "/config.yaml"))); !strings.Contains(profile, "fake") {
		t.Errorf("a refused choice changed the profile: %s", profile)
	}

	c.want("POST /v1/network/allow", `{"host": "not a host"}`, 400, "")
	c.want("POST /v1/network/allow", `{"host": "Mirror.Example"}`, 200, "{}")
	if profile := string(must(os.ReadFile(c.Profile + "/config.yaml"))); !strings.Contains(profile, "mirror.example") {
		t.Errorf("the host is not in the profile: %s", profile)
	}

	c.Configure("approvals: {queue: true}")
	answered := make(chan runtime.Result)
	go func() { answered <- c.exec(object{"command": "rm -rf build"}) }()
	question := c.awaitQuestions(t, 1)[0]
	c.want("GET /v1/approvals", "", 200, question.ID)
	c.want("POST /v1/approvals/watch", "{}", 200, question.ID)
	c.want("POST /v1/approvals/"+question.ID, `{"answer": "once"}`, 200, "rm -rf build")
	if result := <-answered; result.Status != runtime.StatusOK {
		t.Errorf("after a yes: %+v", result)
	}
	c.want("GET /v1/activity?limit=1", "", 200, `"by":"the HTTP API"`)

	if len(c.untried) > 0 {
		t.Errorf("never called: %v", c.untried)
	}
}
