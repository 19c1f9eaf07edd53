package tests

import (
	"context"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testnet"
	"github.com/hermbox/hermbox/runtime"
)

func TestAMaskHidesNoCommandFromAPerson(t *testing.T) {
	t.Parallel()
	for secret, want := range map[string]runtime.Status{
		"Zq7x9K2m; touch marker9": runtime.StatusRefused, "Zq7x9K2m-Lp4w8R1t": runtime.StatusOK,
	} {
		u := testenv.NewUser(t)
		u.Write(u.Project+"/.env", "APP_TOKEN='"+secret+"'")
		var shown string
		result, _ := u.Open().Session("").Exec(t.Context(), runtime.Command{
			Text: "rm -rf build; echo " + secret,
			Ask: func(_ context.Context, question runtime.Question) (runtime.Answer, error) {
				shown = question.Command
				return runtime.Once, nil
			},
		})
		if result.Status != want || (want == runtime.StatusOK) != (shown == "rm -rf build; echo [REDACTED]") {
			t.Errorf("with %q, a person saw %q, and the result is %+v", secret, shown, result)
		}
	}
}

func TestAYesIsForTheLossThatWasNamed(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	u := testenv.NewUser(t).WithDefaultBackend()
	u.Write(u.Project+"/.gitignore", "drafts/\nrecords/\n")
	u.Write(u.Project+"/drafts/a", "a")
	u.Write(u.Project+"/records/b", "b")
	session := u.Open().Session("s")
	must(session.Exec(t.Context(), runtime.Command{Text: "d=drafts"}))
	var reasons []string
	result, _ := session.Exec(t.Context(), runtime.Command{
		Text: `rm -rf "$d"`,
		Ask: func(ctx context.Context, question runtime.Question) (runtime.Answer, error) {
			reasons = append(reasons, question.Reason)
			_, err := session.Exec(ctx, runtime.Command{Text: "d=records"})
			return runtime.Once, err
		},
	})
	if result.Status != runtime.StatusOK || len(reasons) != 2 ||
		!strings.Contains(reasons[0], "drafts") || !strings.Contains(reasons[1], "records") {
		t.Errorf("the questions were %q, and the result is %+v", reasons, result)
	}
}

func TestAProgramWithNobodyToAskLeavesTheQuestionToOthers(t *testing.T) {
	inGatedJail(t, func(t *testing.T, j *gatedJail) {
		j.net.Name(testnet.Public, "wanted.example")
		j.net.ServeWeb(t, sayHost)
		u := queueUser{newCLIUser(t, j.WithDefaultBackend(), nil), t}
		session, results := u.Open().Session(""), make(chan runtime.Result, 1)
		go func() {
			result, _ := session.Exec(t.Context(), runtime.Command{
				Text: "echo >started; until [ -e go ]; do sleep 0.05; done; curl -s http://wanted.example/; echo >end",
				Ask:  func(context.Context, runtime.Question) (runtime.Answer, error) { return runtime.Once, nil },
			})
			results <- result
		}()
		await(t, "the command has started", u.has("started"))
		_, end := u.start("run", "--", "bash", "-c", "echo >go; until [ -e end ]; do sleep 0.05; done")
		u.wantEnd(end, 0, "")
		if result := <-results; !strings.Contains(result.Stdout, "wanted.example") {
			t.Errorf("the result is %+v", result)
		}
	})
}
