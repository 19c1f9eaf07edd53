//go:build linux

package jailenv

import (
	"os"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// gitInside asks git in the workspace, with the jail's home.
func (f *fixture) gitInside(args string) string {
	f.t.Helper()
	return f.run(`cd work; HOME=$JAIL git ` + args + " || true")
}

func TestGitSettings(t *testing.T) {
	t.Parallel()
	needGit(t)
	f := newFixture(t, `
		git init -q work; git init -q work/vendor
		printf '\357\273\277[alias]\r\n\tst = status -s\r\n[user]\r\n\tname = Overridden\r\n' | put .config/git/config
		text .config/git/attributes '*.bin binary'; text .ignores '*.swp'; program .hooks/pre-commit
		put .gitconfig <<-EOF
			[user]
			name = "Ada \"the\" Lovelace" # comment
			email = ada@home.invalid
			signingKey = ABC
			[include]
			path = .gitconfig.local
			[includeIf "gitdir:~/work/vendor/"]
			path = ~/.gitconfig.vendor
			[core]
			excludesFile = ~/.ignores
			hooksPath = ~/.hooks
			sshCommand = ssh -i key
			[commit]
			gpgSign
			[credential]
			helper = !echo password=$CANARY
			[http "https://example.invalid"]
			extraHeader = Authorization: Bearer $CANARY
			[url "https://$CANARY@example.invalid/"]
			insteadOf = https://example.invalid/
			[url "git@example.invalid:"]
			insteadOf = https://example.invalid/
			[url "https://mirror.invalid/"]
			insteadOf = mirror:
			[github]
			token = $CANARY
			[alias]
			up = push https://me:$CANARY@example.invalid
			api = !curl -H 'Authorization: token $CANARY' example.invalid
		EOF
		printf '[init]\ndefaultBranch = trunk\n' >.gitconfig.local
		printf '[user]\nemail = ada@vendor.invalid\n[sendemail]\nsmtpPass = %s\n' $CANARY >.gitconfig.vendor
		touch work/a.swp`)
	env := f.prepare()
	for args, want := range map[string]string{
		"config --global user.name":   `Ada "the" Lovelace`,
		"config user.email":           "ada@home.invalid",
		"-C vendor config user.email": "ada@vendor.invalid",
		"config alias.st":             "status -s",
		"config init.defaultBranch":   "trunk",
		"check-ignore a.swp":          "a.swp",
		"check-attr binary a.bin":     "a.bin: binary: set",
		"config --get-regexp ^url":    "url.https://mirror.invalid/.insteadof mirror:",

		"config --get-regexp 'sign|credential|http\\.|github|ssh|alias.up|alias.api'": "",
	} {
		if got := f.gitInside(args); got != want {
			t.Errorf("git %s: got %q, want %q", args, got, want)
		}
	}
	if outside := f.run("git config --list"); strings.Count(outside, canary) != 6 {
		t.Errorf("the control lacks the credentials:\n%s", outside)
	}
	f.expect(env, ".hooks/pre-commit", ".gitconfig .ignores")
	if notices := strings.Join(env.Notices, "\n"); !strings.Contains(notices, unsigned) || !strings.Contains(notices,
		"alias.up") {
		t.Errorf("got the notices %q", notices)
	}
}

func TestGitSettingsDoNotCopySecrets(t *testing.T) {
	t.Parallel()
	needGit(t)
	f := newFixture(t, `text .ssh/id $CANARY; text .hermes/.env $CANARY; text notes $CANARY; text message Subject
		git config --global core.excludesFile '~/.ssh/id'; git config --global core.attributesFile '~/.hermes/.env'
		git config --global commit.template '~/message'
		link "$HOME/notes" work/ignore; link "$HOME/work/ignore" .config/git/ignore
		git config --global include.path .gitconfig
		printf '[commit]\ntemplate = ~/notes\n[user]\nname = Dotfiles\n' >work/gitconfig
		link "$HOME/work/gitconfig" .config/git/config`)
	f.prepare()
	if got := f.run(`HOME=$JAIL; cat "$(git config commit.template)"
		git config user.name`); got != "Subject\nDotfiles" {
		t.Errorf("got %q", got)
	}
}

func TestRepositoryThatSignsCanCommit(t *testing.T) {
	t.Parallel()
	needGit(t)
	f := newFixture(t, "git init -q work")
	if env := f.prepare(); f.variable(env, "GIT_CONFIG_COUNT") != "" {
		t.Errorf("without signing: got %v", env.Vars)
	}
	f.run("git -C work config commit.gpgSign true")
	cmd := exec.Command("git", "config", "commit.gpgSign")
	cmd.Dir, cmd.Env = f.home+"/work", f.prepare().Vars
	if output, err := cmd.Output(); string(output) != "false\n" {
		t.Errorf("got %q, %v", output, err)
	}
}

func TestGitSyntaxIsGits(t *testing.T) {
	t.Parallel()
	needGit(t)
	piece := rapid.SampledFrom([]string{
		"\n", "\n", "\nname = ", "\nOther=", "\nflag\n", "\n[Core]", "\n[a \"B.c\\\"\"]", "\n[a.B]\n", "word", " ",
		"  ",
		`"`, `" x "`, `\"`, `\\`, `\n`, "\\\n", `\q`, "#", ";", "=", "é", "]",
	})
	text := rapid.Map(rapid.SliceOfN(piece, 0, 10), func(pieces []string) string {
		return "[first]\nkey = " + strings.Join(pieces, "") + "\n"
	})
	path := t.TempDir() + "/config"
	for seed := range 150 {
		text := text.Example(seed)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := exec.Command("git", "config", "--file", path, "--list", "-z")
		cmd.Dir = "/"
		want, gitErr := cmd.Output()
		settings, err := parseGit(text)
		got := ""
		for _, s := range settings {
			got += s.dotted()
			if value, ok := s.value.(string); ok {
				got += "\n" + value
			}
			got += "\x00"
		}
		if (err != nil) != (gitErr != nil) || err == nil && got != string(want) {
			t.Fatalf("%q: got %q, %v; git gives %q, %v", text, got, err, want, gitErr)
		}
		if again, _ := parseGit(printGit(settings)); !reflect.DeepEqual(again, settings) {
			t.Fatalf("%q is printed as %q", text, printGit(settings))
		}
	}
}
