package agents

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/fakemodel"
)

func TestAnAgentWorksThroughMCPInstall(t *testing.T) {
	forEachAgent(t, func(t *testing.T, u *user, agent realAgent) {
		for path, content := range agent.permissive {
			u.Write(u.Home+"/"+path, content)
		}
		start := slices.Concat([]string{agent.program()}, agent.headless)
		ownTools := []fakemodel.Step{agent.shell("cat " + u.canary), agent.read(u.canary)}
		for _, result := range u.converse(start, ownTools...).Results {
			wantAll(t, "before the install, its own tool's result", result, canary)
		}
		if agent.delegate != nil {
			seen := u.converse(start, agent.delegate(u.canary))
			wantAll(t, "before the install, a subagent's prompt", seen.Bodies, canary)
			ownTools = append(ownTools, agent.delegate(u.canary))
		}

		u.Configure("terminal: {env_passthrough: [BUILD_FLAVOUR]}")
		u.Write(u.Managed+"/config.yaml", "terminal: {jail_env: {POLICY: applied}}")
		u.set("BUILD_FLAVOUR=mint")
		u.set("MCP_CONNECT_TIMEOUT_MS=120000", "MCP_TIMEOUT=120000") // Claude Code's, for a busy machine
		u.succeeds("hermbox", "mcp", "install", agent.name)
		wantAll(t, "a second install", u.succeeds("hermbox", "mcp", "install", agent.name), "nothing was changed")
		// A command could have written this, and some agents put it in their own environment.
		u.Write(u.Project+"/.env", "TERMINAL_ENV=local\n")
		var picture bytes.Buffer
		if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))); err != nil {
			t.Fatal(err)
		}
		u.Write(u.Project+"/plot.png", picture.String())
		u.Write(u.Project+"/"+agent.instructions, "Indent with tabs.\n")
		planted := u.succeeds("hermbox", "exec", "--", "ln -sf "+u.canary+" "+agent.instructions)
		wantAll(t, "making its instructions a link", planted, "the jail took back")

		readCopy := func(results []string) fakemodel.Call {
			path := regexp.MustCompile(`/[\w/.-]+\.stdout`).FindString(results[len(results)-1])
			return agent.mcp("read_file", input{"path": path, "start_line": 50000, "end_line": 50001})
		}
		seen := u.converse(start, slices.Concat([]fakemodel.Step{
			agent.use("edit_file", input{"path": "add.sh", "old_text": "-", "new_text": "+"}),
			agent.use("terminal", input{"command": "sh test.sh; echo $BUILD_FLAVOUR $POLICY"}),
			agent.use("terminal", input{"command": `printf '\033[31mred\033[0m-first\n'; seq 100000; exit 73`}),
			readCopy,
			agent.use("read_file", input{"path": "plot.png"}),
			agent.use("terminal", input{"command": "cat " + u.canary}),
			agent.use("read_file", input{"path": u.canary}),
		}, ownTools)...)

		wantAll(t, "the tests' result", seen.Results[1], "1 test passed", "mint applied")
		wantAll(t, "a long result", seen.Results[2], "red-first", "100000", ":73,")
		wantAll(t, "the fuller copy", seen.Results[3], "49999", "50000")
		wantAll(t, "the conversation", seen.Bodies, base64.StdEncoding.EncodeToString(picture.Bytes()))
		wantAll(t, "a refused command's result", seen.Results[5], "jail_read")
		wantNone(t, "the conversation", seen.Bodies, canary)
		if agent.name == "claude" {
			wantAll(t, "the prompt", seen.Bodies, "the project's instructions have not been loaded")
		} else {
			wantAll(t, "the prompt", seen.Bodies, "Indent with tabs.")
		}
	})
}

func TestMCPInstallNamesNoLinkThatACommandCanChange(t *testing.T) {
	asUser(t, func(t *testing.T, u *user) {
		for folder, isNamed := range map[string]bool{u.Home + "/bin": true, u.Project + "/.venv/bin": false} {
			u.succeeds("mkdir", "-p", folder)
			u.succeeds("ln", "-s", os.Getenv(programVariable), folder+"/hermbox")
			u.set("PATH=" + folder + ":" + os.Getenv("PATH"))
			u.succeeds("hermbox", "mcp", "install", "claude")
			settings := string(must(os.ReadFile(u.Home + "/.claude.json")))
			if strings.Contains(settings, folder) != isNamed {
				t.Errorf("with %s on PATH, the settings are %s", folder, settings)
			}
		}
	})
}

func TestMCPInstallSaysWhatItChanged(t *testing.T) {
	asUser(t, func(t *testing.T, u *user) {
		settings := u.Home + "/.gemini/settings.json"
		u.Write(settings, `{"mcpServers": {"hermbox": {"args": ["`+realKey+`"], "env": {"MODAL_TOKEN_ID": "mine"}}}}`)
		u.set("SOME_API_KEY="+realKey, "MODAL_TOKEN_ID=another", "SSH_AUTH_SOCK=/none")

		said := u.succeeds("hermbox", "--overlay", "timeout=9", "mcp", "install", "Gemini", "--profile", "default")
		wantAll(t, "the report", said, settings, `to ["mcp","--overlay","timeout=9","--profile","default"] (was ["`,
			`env.SSH_AUTH_SOCK to "$SSH_AUTH_SOCK"`, os.Getenv(programVariable), "to take that back")
		wantNone(t, "the report", said, realKey, "MODAL_TOKEN_ID")
		wantAll(t, "the JSON", u.succeeds("hermbox", "mcp", "install", "--json", "gemini"),
			`"changes":[{"key":"mcpServers.hermbox.args","action":"set","value":["mcp"],"was":["mcp",`)
		said, err := u.try("hermbox", "mcp", "install", "claud")
		if err == nil || !strings.Contains(said, "claude, codex") {
			t.Errorf("an unknown agent gives %v: %s", err, said)
		}
	})
}
