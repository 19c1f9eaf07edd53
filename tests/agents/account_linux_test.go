package agents

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"slices"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testnet"
)

// serveAccounts answers the requests that match a pattern with its JSON, and gives the others to the model.
func (u *user) serveAccounts(replies map[string]input) {
	mux := http.NewServeMux()
	mux.Handle("/", u.model)
	for pattern, reply := range replies {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(reply) // the agent then fails
		})
	}
	u.net.ServeWeb(u.t, mux)
}

func (u *user) modelGets(key string, command ...string) {
	u.t.Helper()
	if keys := u.converse(command).Keys; !slices.Equal(keys, []string{key}) {
		u.t.Errorf("the model got %q, want %q", keys, key)
	}
}

func TestClaudeCodeSignsInInsideRun(t *testing.T) {
	withAgent(t, claude, func(t *testing.T, u *user) {
		const token = "sk-ant-oat01-FromSigningIn"
		u.net.Name(testnet.Public, "platform.claude.com")
		u.serveAccounts(map[string]input{"POST platform.claude.com/v1/oauth/token": {
			"access_token": token, "refresh_token": "refresh", "expires_in": 28800,
			"scope": "user:inference user:profile",
		}})
		u.typed = "code#state\n"
		wantAll(t, "signing in", u.succeeds("hermbox", "run", "claude", "auth", "login"), "https://")
		u.typed = ""
		u.modelGets(token, "hermbox", "run", "claude", "-p", "go")

		u.set("CLAUDE_CODE_OAUTH_TOKEN=" + realKey)
		u.modelGets(realKey, "hermbox", "run", "claude", "-p", "go")
	})
}

func TestCodexSignsInInsideRun(t *testing.T) {
	withAgent(t, codex, func(t *testing.T, u *user) {
		claims := `{"exp": 9999999999, "https://api.openai.com/auth": {"chatgpt_account_id": "a"}}`
		token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
		u.net.Name(testnet.Public, "auth.openai.com")
		u.serveAccounts(map[string]input{
			"POST auth.openai.com/api/accounts/deviceauth/usercode": {
				"device_auth_id": "id", "user_code": "ABCD-1234", "interval": "1",
			},
			"POST auth.openai.com/api/accounts/deviceauth/token": {
				"authorization_code": "code", "code_challenge": "challenge", "code_verifier": "verifier",
			},
			"POST auth.openai.com/oauth/token": {"id_token": token, "access_token": token, "refresh_token": "refresh"},
		})
		wantAll(t, "signing in", u.succeeds("hermbox", "run", "codex", "login", "--device-auth"), "ABCD-1234")

		u.set("OPENAI_API_KEY=" + realKey) // the account stays
		wantAll(t, "the next run", u.succeeds("hermbox", "run", "codex", "login", "status"), "Logged in using ChatGPT")
	})
}
