//go:build unix

package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

var needsAYes = object{"command": "rm -rf build; echo ran"}

// openPage watches the questions as the dashboard does, until the function that it returns is called.
func (f *fixture) openPage(t *testing.T) (closePage func()) {
	ctx, cancel := context.WithCancel(t.Context())
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		var in watchQuestionsRequest
		for {
			body := strings.NewReader(string(must(json.Marshal(in))))
			response, err := f.client.Do(f.request("POST /v1/approvals/watch", body).WithContext(ctx))
			if err != nil {
				return
			}
			var all []runtime.WaitingQuestion
			_ = json.NewDecoder(response.Body).Decode(&all) // the next call fails too
			response.Body.Close()
			in.Seen = nil
			for _, question := range all {
				in.Seen = append(in.Seen, question.ID)
			}
		}
	}()
	await(t, "the page counts as open", f.server.runtime.Questions().IsWatched)
	return func() {
		cancel()
		<-closed
	}
}

func TestQuestionsWaitWhileAPageIsOpen(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.call("GET /v1/approvals", "").want(t, http.StatusOK, "[]")
	if result := f.exec(needsAYes); result.Status != runtime.StatusRefused {
		t.Fatalf("with no page: %+v", result)
	}

	closePage := f.openPage(t)
	call := f.stream(needsAYes)
	answer := "POST /v1/approvals/" + f.awaitQuestions(t, 1)[0].ID
	f.call(answer, `{"answer": "yes"}`).want(t, http.StatusForbidden, "once, session, always, deny")
	fromPage := f.request(answer, strings.NewReader(`{"answer": "once"}`))
	fromPage.Header.Set("Origin", "http://"+f.address)
	f.send(fromPage).want(t, http.StatusOK, "rm -rf build")
	if stdout, _, result := call.rest(); stdout != "ran\n" {
		t.Errorf("after a yes: %+v", result)
	}
	f.call(answer, `{"answer": "once"}`).want(t, http.StatusNotFound, "approvals list")
	f.call("GET /v1/log", "").want(t, http.StatusOK, `"by":"the dashboard"`)

	call = f.stream(needsAYes)
	f.awaitQuestions(t, 1)
	call.Close()
	f.awaitQuestions(t, 0)

	call = f.stream(needsAYes)
	f.awaitQuestions(t, 1)
	closePage()
	await(t, "the page has long been closed", func() bool {
		err := os.Chtimes(f.Profile+"/hermbox/questions/watched", time.Time{}, time.Now().Add(-time.Minute))
		return err == nil && f.call("GET /v1/approvals", "").body == "[]\n"
	})
	if _, _, result := call.rest(); result.Status != runtime.StatusRefused || !strings.Contains(result.Error.Hint, "no dashboard") {
		t.Errorf("after the page has closed: %+v", result)
	}
}

func TestPinsBindAnswersOverHTTP(t *testing.T) {
	t.Parallel()
	f := start(t)
	defer f.openPage(t)()
	f.Write(f.Managed+"/config.yaml", "approvals: {allow_flag: false}")
	call := f.stream(needsAYes)
	question := f.awaitQuestions(t, 1)[0]
	if !question.NeedsTerminal || len(question.Answers) != 1 {
		t.Errorf("the page is offered %+v", question)
	}
	f.call("POST /v1/approvals/"+question.ID, `{"answer": "once"}`).want(t, http.StatusForbidden, "terminal")
	f.call("POST /v1/approvals/"+question.ID, `{"answer": "deny"}`).want(t, http.StatusOK, "")
	if _, _, result := call.rest(); result.Status != runtime.StatusRefused {
		t.Errorf("after a no: %+v", result)
	}

	call = f.stream(needsAYes)
	f.awaitQuestions(t, 1)
	f.Write(f.Managed+"/config.yaml", "approvals: {queue: false}")
	if _, _, result := call.rest(); result.Error == nil || !strings.Contains(result.Error.Hint, "administrator") {
		t.Errorf("a question that waited when the queue was pinned off: %+v", result)
	}
	if result := f.exec(needsAYes); result.Error == nil || !strings.Contains(result.Error.Hint, "nobody to ask") {
		t.Errorf("with the queue pinned off: %+v", result)
	}
}
