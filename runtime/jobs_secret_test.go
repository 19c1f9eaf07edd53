package runtime_test

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

func TestAJobsCommandIsMaskedWithItsOwnProjectsLaterSecrets(t *testing.T) {
	t.Parallel()
	const value = "q7Zk29xLm4Tb81"
	u := testenv.NewUser(t)
	if _, err := u.Open().Session("").Exec(t.Context(), runtime.Command{Text: ": " + value, Background: true}); err != nil {
		t.Fatal(err)
	}
	options := u.Options()
	options.Dir = t.TempDir()
	elsewhere := u.OpenWith(options)
	for _, isSecret := range []bool{false, true} {
		if isSecret {
			u.Write(u.Project+"/.env", "APP_TOKEN="+value+"\n")
		}
		jobs, err := elsewhere.Jobs(t.Context())
		if err != nil || len(jobs) != 1 || strings.Contains(jobs[0].Command, value) == isSecret {
			t.Errorf("a secret: %v; got %+v, %v", isSecret, jobs, err)
		}
	}
}
