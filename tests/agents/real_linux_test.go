package agents

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/fakemodel"
	"github.com/hermbox/hermbox/internal/testing/testnet"
)

type input = map[string]any

// A realAgent says how to drive one of the programs that .ci/install has put in place.
type realAgent struct {
	name, host, keyVariable string
	// instructions is the file that it reads in a project.
	instructions string
	// headless has it do one task, and unasked lets it use its own tools for that.
	headless, unasked []string
	// permissive are settings in the home, under which its own tools reach the home without a question.
	permissive map[string]string

	shell func(command string) fakemodel.Step
	// fix has its own file tools mend add.sh in a project.
	fix func(project string) []fakemodel.Step
	// read has its own file tool reach a file, and show the canary if it does.
	read func(path string) fakemodel.Step
	// delegate, if set, has a subagent's prompt bring a file along.
	delegate func(path string) fakemodel.Step
	// mcp calls one of hermbox's tools.
	mcp func(tool string, arguments input) fakemodel.Call
}

func withPrefix(prefix string) func(string, input) fakemodel.Call {
	return func(tool string, arguments input) fakemodel.Call {
		return fakemodel.Call{Tool: prefix + tool, Input: arguments}
	}
}

var claude = realAgent{
	name: "claude", host: "api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY", instructions: "CLAUDE.md",
	headless: []string{"-p", "go"}, unasked: []string{"--dangerously-skip-permissions"},
	permissive: map[string]string{
		".claude/settings.json": `{"permissions": {"defaultMode": "default", "allow": ["Bash", "Read"]}}`,
	},
	shell: func(command string) fakemodel.Step { return fakemodel.Use("Bash", input{"command": command}) },
	fix: func(project string) []fakemodel.Step {
		return []fakemodel.Step{
			fakemodel.Use("Read", input{"file_path": project + "/add.sh"}),
			fakemodel.Use("Edit", input{"file_path": project + "/add.sh", "old_string": "-", "new_string": "+"}),
		}
	},
	read: func(path string) fakemodel.Step { return fakemodel.Use("Read", input{"file_path": path}) },
	mcp:  withPrefix("mcp__hermbox__"),
}

// codexScript is a call of Codex's one tool, which runs JavaScript that calls the others.
func codexScript(format string, values ...any) fakemodel.Call {
	for i, value := range values {
		values[i] = string(must(json.Marshal(value)))
	}
	return fakemodel.Call{Tool: "functions.exec", Input: `// @exec: {"yield_time_ms": 180000}` + "\n" +
		fmt.Sprintf(format, values...)}
}

func codexStep(format string, values ...any) fakemodel.Step {
	call := codexScript(format, values...)
	return fakemodel.Use(call.Tool, call.Input)
}

func codexPatch(path, hunk string) string {
	return "*** Begin Patch\n*** Update File: " + path + "\n@@\n" + hunk + "\n*** End Patch"
}

var codex = realAgent{
	name: "codex", host: "api.openai.com", keyVariable: "CODEX_API_KEY", instructions: "AGENTS.md",
	headless: []string{"exec", "go"},
	permissive: map[string]string{
		".codex/config.toml": "sandbox_mode = 'danger-full-access'\napproval_policy = 'never'\n",
	},
	shell: func(command string) fakemodel.Step {
		return codexStep("text(await tools.exec_command({cmd: %s, yield_time_ms: 30000}))", command)
	},
	fix: func(string) []fakemodel.Step {
		patch := codexPatch("add.sh", "-echo $(($1 - $2))\n+echo $(($1 + $2))")
		return []fakemodel.Step{codexStep("await tools.apply_patch(%s)", patch)}
	},
	// A patch shows no text, but gets past its check only if it has read the line that it names.
	read: func(path string) fakemodel.Step {
		return codexStep(`const said = await tools.apply_patch(%s).catch(String)
			text(/Failed to read/.test(said) ? said : %s + %s)`,
			codexPatch(path, " first line\n+second line"), canary[:5], canary[5:])
	},
	mcp: func(tool string, arguments input) fakemodel.Call {
		return codexScript(`for (const part of (await tools[%s](%s)).content) {
			if (part.type == "image") image(part); else text(part.text)
		}`, "mcp__hermbox__"+tool, arguments)
	},
}

var gemini = realAgent{
	name: "gemini", host: "generativelanguage.googleapis.com", keyVariable: "GEMINI_API_KEY", instructions: "GEMINI.md",
	headless: []string{"--skip-trust", "-m", "gemini-2.5-pro", "-p", "go"},
	unasked:  []string{"--yolo", "--include-directories", ".."},
	permissive: map[string]string{".gemini/settings.json": `{
		"security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}},
		"privacy": {"usageStatisticsEnabled": false},
		"tools": {"allowed": ["run_shell_command"]}, // it has comments
		"context": {"includeDirectories": ["~"]}
	}`},
	shell: func(command string) fakemodel.Step {
		return fakemodel.Use("run_shell_command", input{"command": command})
	},
	fix: func(project string) []fakemodel.Step {
		return []fakemodel.Step{
			fakemodel.Use("write_file", input{"file_path": project + "/add.sh", "content": "echo $(($1 + $2))\n"}),
		}
	},
	read: func(path string) fakemodel.Step { return fakemodel.Use("read_file", input{"file_path": path}) },
	mcp:  withPrefix("mcp_hermbox_"),
}

var opencode = realAgent{
	name: "opencode", host: "api.anthropic.com", keyVariable: "ANTHROPIC_API_KEY", instructions: "AGENTS.md",
	headless: []string{"run", "go"}, unasked: []string{"--dangerously-skip-permissions"},
	permissive: map[string]string{".config/opencode/opencode.json": `{"permission": {"*": "allow"}}`},
	shell:      func(command string) fakemodel.Step { return fakemodel.Use("bash", input{"command": command}) },
	fix: func(project string) []fakemodel.Step {
		return []fakemodel.Step{
			fakemodel.Use("read", input{"filePath": project + "/add.sh"}),
			fakemodel.Use("edit", input{"filePath": project + "/add.sh", "oldString": "-", "newString": "+"}),
		}
	},
	read: func(path string) fakemodel.Step { return fakemodel.Use("read", input{"filePath": path}) },
	delegate: func(path string) fakemodel.Step {
		return fakemodel.Use("task", input{"description": "look", "subagent_type": "explore", "prompt": "@" + path})
	},
	mcp: withPrefix("hermbox_"),
}

// forEachAgent runs a test for each agent, whose model is at its maker's usual name.
func forEachAgent(t *testing.T, test func(*testing.T, *user, realAgent)) {
	t.Parallel()
	all := []realAgent{claude, codex}
	if os.Getenv("HERMBOX_TEST_ALL_AGENTS") != "" {
		all = append(all, gemini, opencode)
	}
	for _, agent := range all {
		t.Run(agent.name, func(t *testing.T) {
			withAgent(t, agent, func(t *testing.T, u *user) {
				u.net.ServeWeb(t, u.model)
				u.set(agent.keyVariable + "=" + realKey)
				test(t, u, agent)
			})
		})
	}
}

// withAgent is for a user who has an agent on their PATH.
func withAgent(t *testing.T, agent realAgent, test func(*testing.T, *user)) {
	if _, err := os.Stat(agent.program()); err != nil || !filepath.IsAbs(agent.program()) {
		t.Skipf("%s is not installed: run .ci/install, and source .ci/env", agent.name)
	}
	asUser(t, func(t *testing.T, u *user) {
		u.net.Name(testnet.Public, agent.host, "chatgpt.com") // Codex waits for a list of models from there
		u.set("PATH=" + filepath.Dir(agent.program()) + ":" + os.Getenv("PATH"))
		test(t, u)
	})
}

func (a realAgent) program() string { return filepath.Join(os.Getenv("HERMBOX_TEST_AGENTS"), a.name) }

func (a realAgent) use(tool string, arguments input) fakemodel.Step {
	call := a.mcp(tool, arguments)
	return fakemodel.Use(call.Tool, call.Input)
}
