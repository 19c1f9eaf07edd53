//go:build unix

package dockerconfig

import (
	"os"
	"testing"

	"github.com/hermbox/hermbox/runtime/backend"
)

type variables struct {
	backend.Host
	values map[string]string
}

func (v variables) Getenv(name string) string  { return v.values[name] }
func (variables) HelperEnv(...string) []string { return nil }

func TestOnlyACloudsOwnHelperGetsItsKey(t *testing.T) {
	dir := t.TempDir()
	host := variables{values: map[string]string{"PATH": dir, "AWS_SECRET_ACCESS_KEY": "aws", "OPENAI_API_KEY": "other"}}
	const script = "#!/bin/sh\n" + `printf '{"Secret": "%s"}' "$AWS_SECRET_ACCESS_KEY$OPENAI_API_KEY"`
	for helper, want := range map[string]string{"docker-credential-ecr-login": "aws", "docker-credential-made-up": ""} {
		if err := os.WriteFile(dir+"/"+helper, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		if got, err := askHelper(t.Context(), host, helper, "registry.invalid", nil); err != nil || got.Password != want {
			t.Errorf("%s saw %q, %v", helper, got.Password, err)
		}
	}
}
