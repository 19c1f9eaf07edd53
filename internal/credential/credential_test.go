package credential

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestNames(t *testing.T) {
	for _, group := range []struct {
		names            string
		stripped, masked bool
	}{
		{`OPENAI_API_KEY openai_api_key SIDE_TASK_API_KEY MY_TOKEN TOKEN PGPASSWORD MYSQL_PWD DB_PASS
		  GITHUB_PAT AWS_SECRET_ACCESS_KEY AWS_BEARER_TOKEN_BEDROCK MODAL_TOKEN_ID SECRET_KEY_BASE
		  GATEWAY_RELAY_X_SECRET AUXILIARY_VISION_API_KEY npm_config_authToken`, true, true},
		{`OPENAI_BASE_URL llm_model EMAIL_SMTP_HOST AUXILIARY_VISION_BASE_URL AWS_ACCESS_KEY_ID
		  GOOGLE_APPLICATION_CREDENTIALS GITHUB_APP_PRIVATE_KEY_PATH TERMINAL_SSH_KEY
		  HERMES_LANGFUSE_PUBLIC_KEY`, true, false},
		{`MAX_TOKENS SSH_AUTH_SOCK KEYBOARD PWD OLDPWD PATH HOME MONKEY BYPASS COMPAT KEY SSH_ASKPASS
		  GIT_CONFIG_KEY_0 TOKENIZERS_PARALLELISM MY_BASE_URL AUXILIARY_VISION_MODEL`, false, false},
	} {
		for name := range strings.FieldsSeq(group.names) {
			if got := IsName(name); got != group.stripped {
				t.Errorf("IsName(%q) = %v", name, got)
			}
			if got := IsSecretName(name); got != group.masked {
				t.Errorf("IsSecretName(%q) = %v", name, got)
			}
		}
	}
}

func TestEveryHermesNameIsCovered(t *testing.T) {
	data, err := os.ReadFile("testdata/hermes-names.txt")
	if err != nil {
		t.Fatal(err)
	}
	_, list, _ := strings.Cut(string(data), "\n")
	names := strings.Fields(list)
	if len(names) != 344 {
		t.Fatalf("read %d names, want 344", len(names))
	}
	for _, name := range names {
		if !IsName(name) {
			t.Errorf("IsName(%q) = false", name)
		}
	}
	if !slices.IsSorted(hermesSecrets) || !slices.IsSorted(hermesSettings) {
		t.Error("the lists must be sorted")
	}
}

func TestURLPasswords(t *testing.T) {
	for value, want := range map[string]string{
		"postgres://app:hunter2@db/app":                    "hunter2",
		"redis://:hunter2@cache:6379":                      "hunter2",
		"mongodb://app:p%40ss@a:1,b:2/db":                  "p%40ss",
		"amqp://app:p@ss@queue/":                           "p@ss",
		"mysql://app:a/b#c@db/app":                         "a/b#c",
		"smtp://me@example.com:hunter2@mail":               "hunter2",
		"https://a.example https://u:hunter2@b.example":    "hunter2",
		"http://a.example:80,http://u:hunter2@b.example":   "hunter2",
		"jdbc:postgresql://db/app?user=a&password=hunter":  "hunter",
		"https://example.com:8443/@scope/package":          "",
		"https://example.com/a:b@c":                        "",
		"http://[::1]:80/@me":                              "",
		"ssh://git@example.com:22/repo":                    "",
		"https://user:@example.com":                        "",
		"https://u:one@a.example https://u:two@b.example":  "one two",
		"https://ghp_k3Vq9xT2mW7zk3Vq9xT2@example.com/a/b": "ghp_k3Vq9xT2mW7zk3Vq9xT2",
		"git@example.com:me/repo":                          "",
		"":                                                 "",
	} {
		if got := URLPasswords(value); strings.Join(got, " ") != want || (got != nil) != (want != "") {
			t.Errorf("URLPasswords(%q) = %q; want %q", value, got, want)
		}
	}
}
