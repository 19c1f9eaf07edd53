package httpapi

import (
	"net/http"
	"os"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
)

func TestChangesAreShownAndUndone(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	f := start(t)
	f.call("GET /v1/changes/last?backend=jail", "").want(t, http.StatusNotFound, "no command")
	f.exec(object{"command": "echo text >file", "backend": "jail", "session": "one"})
	f.call("GET /v1/changes?backend=jail", "").want(t, http.StatusOK, `"paths":[{"path":"file","action":"added"}]`)
	f.call("GET /v1/changes/1?diff=true", "").want(t, http.StatusOK, `+text`)
	f.call("GET /v1/changes/first", "").want(t, http.StatusBadRequest, "not the id")
	f.call("POST /v1/undo", `{"session": "two"}`).want(t, http.StatusNotFound, "")
	f.call("POST /v1/undo", `{"session": ""}`).want(t, http.StatusNotFound, "")

	f.Write(f.Project+"/file", "a person's")
	f.call("POST /v1/undo", `{}`).want(t, http.StatusConflict, "nothing was changed")
	f.Write(f.Project+"/file", "text\n")
	f.call("POST /v1/undo", `{"session": "one"}`).want(t, http.StatusOK, `"undoes":1`)
	if _, err := os.Stat(f.Project + "/file"); err == nil {
		t.Error("the file is still there")
	}
}
