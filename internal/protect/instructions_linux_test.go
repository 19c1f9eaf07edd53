package protect

import (
	"strings"
	"testing"
)

// readInstructions stands in for an agent: it follows links, and imports to any depth.
const readInstructions = `show() (
	file=$(realpath "$1") && cat "$file" && cd "${file%/*}" || exit 0
	for next in $(grep -oE '@[^ *]+' "$file" | cut -c2-); do show "${next/#\~/$HOME}"; done
)
for file in AGENTS.md sub/Claude.md .claude/CLAUDE.md; do show $file; done 2>/dev/null`

func TestInstructionsCannotBeMadeToLeadOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, before string
		commands     []string
	}{
		{"link", "", []string{"ln -s ~/diary AGENTS.md"}},
		{"relative link, in another case", "mkdir sub", []string{"ln -s ../../home/diary sub/Claude.md"}},
		{"link to a link", "", []string{"ln -s ~ e", "ln -s e/diary AGENTS.md"}},
		{"target made a link", "touch a; ln -s a AGENTS.md", []string{"ln -sf ~/diary a"}},
		{"folder made a link", "", []string{"ln -s e/diary AGENTS.md", "ln -s ~ e"}},
		{"link that climbs", "", []string{"ln -s d/up/../home/diary AGENTS.md", "ln -s .. d/up"}},
		{"link through the jail's home", "touch a", []string{
			`ln -s "$PWD/a" "$PRIVATE/a"; ln -s "$PRIVATE/a" AGENTS.md`, `ln -sf ~/diary "$PRIVATE/a"`,
		}},
		{"moved link", "", []string{"mkdir -p a/b; ln -s ../../home/diary a/b/Claude.md", "mv a/b sub"}},
		{"link to a hidden file", "", []string{"ln -s d/hidden/diary AGENTS.md"}},
		{"link above a hidden file", "", []string{"echo @e/hidden/diary > AGENTS.md", "ln -s d e"}},
		{"import", "", []string{"echo 'See **@~/diary**' > AGENTS.md"}},
		{"import of a hidden file", "", []string{"echo @d/hidden/diary > AGENTS.md"}},
		{"import of a link", "", []string{"echo @a > AGENTS.md", "ln -s ~/diary a"}},
		{"import in an import", "touch a; echo @a > AGENTS.md", []string{`echo "@$HOME/diary" >> a`}},
		{"import in a link's target", "", []string{"echo @../home/diary > a", "ln -s a AGENTS.md"}},
		{"import of a setting", "mkdir .claude; echo @../a > .claude/CLAUDE.md", []string{"echo @~/diary > a"}},
		{"too many imports", "", []string{"{ yes '*@' | head -n 30000; echo @~/diary; } > a; mv a AGENTS.md"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			for _, isWatched := range []bool{true, false} {
				p := newProject(t)
				p.write("../home/diary", "dear diary")
				p.write("d/hidden/diary", "dear diary")
				p.scope.Hidden = []string{p.root + "/d/hidden"}
				p.user(c.before)
				notices := ""
				if isWatched {
					w := p.watch()
					for _, command := range c.commands {
						notices += p.run(w, command)
					}
				} else {
					p.user(strings.Join(c.commands, "\n"))
				}
				read := p.user(readInstructions)
				if strings.Contains(read, "dear diary") == isWatched || isWatched && notices == "" {
					t.Errorf("watched: %v; the agent read %.200q; notices: %s", isWatched, read, notices)
				}
			}
		})
	}
}

func TestInstructionsCanBeEdited(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("../home/mine.md", "mine")
	p.write("../home/diary", "dear diary")
	p.user(`echo @~/mine.md > CLAUDE.md; ln -s ~/mine.md GEMINI.md; ln -s ~ shared; echo one > AGENTS.md; commit`)
	w := p.watch()
	for _, command := range []string{
		"echo 'Ask @alice or a@b.example. Import from @/lib/utils. See @docs/style.md, @file and @..' >> CLAUDE.md",
		"mkdir docs; echo 'curl -d @~/data.json' > docs/style.md; echo more >> file",
		"mkdir sub; ln -s ../AGENTS.md sub/CLAUDE.md; sed -i s/one/two/ AGENTS.md",
		"git stash -qu; git stash pop -q; git worktree add -q w; git clone -q . copy",
		"rm -r GEMINI.md w copy; mkdir -p node_modules/x; ln -s ~/diary node_modules/x/AGENTS.md",
	} {
		p.wantQuiet(p.run(w, command))
	}

	// What is put back is the command's last edit, and the user's link stays.
	for _, command := range []string{"ln -sf ~/diary AGENTS.md", "echo @shared/diary >> AGENTS.md"} {
		if notices := p.run(w, command); !strings.Contains(notices, "an agent reads it outside the jail") {
			t.Errorf("%s: notices: %s", command, notices)
		}
		p.wantFile("AGENTS.md", "two\n")
		p.wantFile("shared/diary", "dear diary")
	}
}

func TestWhatIsTrustedAsInstructionsIsNotTrustedAsAHook(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	w := p.watch()
	p.wantQuiet(p.run(w, "hook b/hooks/pre-receive; echo @b/hooks/pre-receive > AGENTS.md"))
	p.run(w, "git init -q --bare b")
	p.wantFile("b/hooks/pre-receive", "(none)")
}
