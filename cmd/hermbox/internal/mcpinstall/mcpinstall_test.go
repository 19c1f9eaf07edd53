package mcpinstall

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/hermbox/hermbox/internal/agents"
)

var server = Server{Program: `/opt/my "tools"/hermbox`, Args: []string{"mcp"}, Variables: []string{"A", "B"}}

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.checks": "2000"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func install(home, name string, env map[string]string) ([]File, error) {
	user := User{Home: home, Getenv: func(name string) string { return env[name] }}
	return Install(must(agents.Find(home, name)), server, user)
}

// edit sets a.b to false, and adds "x" to a.list.
func edit(format, text string) (string, error) {
	d, err := newDocument(format, text)
	if err != nil {
		return "", err
	}
	if err := d.set([]string{"a", "b"}, false); err != nil {
		return "", err
	}
	err = d.add([]string{"a", "list"}, []string{"x"})
	return d.text, err
}

func TestEditsKeepTheRestOfAFile(t *testing.T) {
	for _, test := range []struct{ format, before, after string }{
		{"json", "", "{\n  \"a\": {\n    \"b\": false,\n    \"list\": [\"x\"]\n  }\n}\n"},
		{"json", `{"z": 1e400, "a": null}`, `{"z": 1e400, "a": {"b":false, "list": ["x"]}}`},
		{"json", `{"a": 1, "a": {"b": 2, "list": [{}]}}`, `{"a": 1, "a": {"b": false, "list": [{}, "x"]}}`},
		{
			"json", "{\n\t\"a\": {\n\t\t\"list\": [\n\t\t\t\"y\"\n\t\t]\n\t}\n}",
			"{\n\t\"a\": {\n\t\t\"list\": [\n\t\t\t\"y\",\n\t\t\t\"x\"\n\t\t],\n\t\t\"b\": false\n\t}\n}",
		},
		{
			"jsonc", "// top\n{\"a\": {\n  \"list\": [\"y\",], /* mid */\n  \"z\": 1 // on z\n}} // end",
			"// top\n{\"a\": {\n  \"list\": [\"y\", \"x\",], /* mid */\n  \"z\": 1, // on z\n  \"b\": false\n}} // end",
		},
		{
			"jsonc", "{\"a\": { // none\n}}", "{\"a\": { // none\n  \"b\": false,\n  \"list\": [\"x\"]\n}}",
		},
		{"toml", "", "[a]\nb = false\nlist = [\"x\"]\n"},
		{"toml", "[a.c]\nz = 1", "[a.c]\nz = 1\n\n[a]\nb = false\nlist = [\"x\"]\n"},
		{
			"toml", "# top\n[ \"a\" ] # on a\nb  =  true  # on b\n\n# on z\n[z]\n",
			"# top\n[ \"a\" ] # on a\nb  =  false  # on b\nlist = [\"x\"]\n\n# on z\n[z]\n",
		},
		{
			"toml", "a.list = [\n  'y', # on y\n]\nz = '''\n[a]\n'''\n",
			"a.list = [\"x\", \n  'y', # on y\n]\na.b = false\nz = '''\n[a]\n'''\n",
		},
		{"toml", "a = {z = 1} # on a\n", "a = { b = false, list = [\"x\"], z = 1 } # on a\n"},
		{"toml", "[[y]]\nb = nan\n[a]\nlist = []\n", "[[y]]\nb = nan\n[a]\nlist = [\"x\"]\nb = false\n"},
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			if !strings.Contains(test.before, "\n") {
				lineEnd = "\n"
			}
			before := strings.ReplaceAll(test.before, "\n", lineEnd)
			want := strings.ReplaceAll(test.after, "\n", lineEnd)
			if got, err := edit(test.format, before); got != want || err != nil {
				t.Errorf("%q became\n%q, %v; want\n%q", before, got, err, want)
			}
			if again, err := edit(test.format, want); again != want || err != nil {
				t.Errorf("%q became %q, %v", want, again, err)
			}
		}
	}
}

func TestAnyValidTOMLKeepsItsLines(t *testing.T) {
	lines := []string{
		"", "# note", "[a]", "[a.c] # note", "[z]", "[[y]]", "k = 1 # note", "a.k = 'v'", "c.k = 2", "[a.c.d]",
		"s = \"\"\"\n# not a note\n[a]\n\"\"\"", "  l = [\n1, # note\n]", "'q.k' = { r = '#' }",
	}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 0, 6).Draw(t, "lines"), "\n")
		if _, err := (tomlFormat{}).decode(text); err != nil {
			return
		}
		after, err := edit("toml", text)
		if err != nil {
			t.Fatal(err)
		}
		rest := after
		for line := range strings.SplitSeq(text, "\n") {
			var found bool
			if _, rest, found = strings.Cut(rest, line); !found {
				t.Fatalf("%q is lost from %q", line, after)
			}
		}
	})
}

func TestInstallGoesWhereTheAgentLooks(t *testing.T) {
	for _, test := range []struct{ agent, variable, usual, moved string }{
		{
			"claude", "CLAUDE_CONFIG_DIR", ".claude.json .claude/settings.json .claude/rules/hermbox.md",
			"x/.claude.json x/settings.json x/rules/hermbox.md",
		},
		{"codex", "CODEX_HOME", ".codex/config.toml", "x/config.toml"},
		{
			"gemini", "GEMINI_CLI_HOME", ".gemini/settings.json .gemini/policies/hermbox.toml",
			"x/.gemini/settings.json x/.gemini/policies/hermbox.toml",
		},
		{"opencode", "XDG_CONFIG_HOME", ".config/opencode/opencode.json", "x/opencode/opencode.json"},
	} {
		home := t.TempDir()
		for value, want := range map[string]string{"": test.usual, home + "/x": test.moved} {
			env := map[string]string{test.variable: value}
			var got []string
			for _, file := range must(install(home, test.agent, env)) {
				got = append(got, must(filepath.Rel(home, file.Path)))
				if mode := must(os.Stat(file.Path)).Mode(); mode != 0o600 {
					t.Errorf("%s has the mode %v", file.Path, mode)
				}
			}
			if !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("with %v, %s has %q", env, test.agent, got)
			}
			if again := must(install(home, test.agent, env)); again != nil {
				t.Errorf("a second install changed %+v", again)
			}
		}
		if _, err := install(home, test.agent, map[string]string{test.variable: "relative"}); err == nil {
			t.Errorf("a relative %s was taken", test.variable)
		}
	}
}

func TestInstallKeepsALinkAModeAndAByteOrderMark(t *testing.T) {
	home := t.TempDir()
	target, link := home+"/dotfiles/codex.toml", home+"/config.toml"
	write(t, target, "\ufeff# mine\r\n[features]\r\nshell_tool = true\r\n")
	if err := os.Chmod(target, 0o640); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	files := must(install(home, "codex", map[string]string{"CODEX_HOME": home}))

	want := Change{Key: "features.shell_tool", Action: "set", Value: []byte("false"), Was: []byte("true")}
	if !slices.ContainsFunc(files[0].Changes, func(c Change) bool { return cmp.Equal(c, want) }) {
		t.Errorf("the changes are %s", files[0].Changes)
	}
	text := string(must(os.ReadFile(target)))
	if !strings.HasPrefix(text, "\ufeff") || strings.Count(text, "\n") != strings.Count(text, "\r\n") ||
		!strings.Contains(text, "# mine\r\n[features]\r\nshell_tool = false\r\n") ||
		!strings.Contains(text, `command = "/opt/my \"tools\"/hermbox"`) || !strings.Contains(text, `["A", "B"]`) {
		t.Errorf("the file holds %q", text)
	}
	if must(os.Readlink(link)) != target || must(os.Stat(target)).Mode() != 0o640 {
		t.Error("the link or the mode was lost")
	}
}

func TestAFileThatCannotBeEditedStopsTheWholeInstall(t *testing.T) {
	const claude, codex, opencode = ".claude/settings.json", ".codex/config.toml", ".config/opencode/opencode.jsonc"
	for _, test := range []struct{ agent, path, content, want string }{
		{"claude", claude, "{\n\"key\": secret}", "not valid JSON at line 2"},
		{"claude", claude, "{} // note", "a comment"},
		{"claude", claude, "[]", "JSON object"},
		{"claude", claude, "\xff\xfe{\x00}\x00", "UTF-8"},
		{"claude", claude, `{"permissions": {"deny": "Bash"}}`, "permissions.deny is not a list"},
		{"codex", codex, "\nkey = secret", "not valid TOML at line 2"},
		{"codex", codex, "[[features]]", "features is one value"},
		{"codex", codex, "[features.shell_tool]", "features.shell_tool is written in a way"},
		{"opencode", opencode, `{"permission": "allow"}`, "permission is one value"},
		{"opencode", opencode, `{"permission": {"bash": "deny", "*": "allow"}}`, `"*" comes after permission.bash`},
	} {
		home := t.TempDir()
		write(t, filepath.Join(home, test.path), test.content)
		_, err := install(home, test.agent, nil)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q", test.content, err, test.want)
		}
		after := must(os.ReadFile(filepath.Join(home, test.path)))
		if string(after) != test.content || len(must(os.ReadDir(home))) != 1 {
			t.Errorf("%q: the home was changed", test.content)
		}
	}
}

func TestCodexCanStillStartWithoutNamespaces(t *testing.T) {
	home := t.TempDir()
	for lacking, want := range map[bool]string{false: "hermbox", true: ":read-only"} {
		user := User{Home: home, Getenv: func(string) string { return "" }, NoNamespaces: lacking}
		files := must(Install(must(agents.Find(home, "codex")), server, user))
		if text := string(must(os.ReadFile(files[0].Path))); !strings.Contains(text, `default_permissions = "`+want) {
			t.Errorf("want the permissions %s in\n%s", want, text)
		}
	}
}

func TestTextIsAddedOnce(t *testing.T) {
	for before, want := range map[string]string{"": "a\nb\n", "mine\r\n": "mine\r\n\r\na\r\nb\r\n"} {
		got := appendText(before, "a\nb\n")
		again := appendText(got.text, "a\nb\n")
		if got.text != want || len(got.changes) != 1 || again.text != want || len(again.changes) != 0 {
			t.Errorf("%q became %+v, and then %+v", before, got, again)
		}
	}
}
