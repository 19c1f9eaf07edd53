package approval

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

var standard = Policy{Home: "/home/me", Protected: []string{"/home/me/.hermes", "/etc/hermes/"}}

type labelled struct{ command, decision, rule string }

func labelledCommands(t testing.TB) []labelled {
	data, err := os.ReadFile("testdata/commands.txt")
	if err != nil {
		t.Fatal(err)
	}
	var table []labelled
	var decision, rule string
	for line := range strings.SplitSeq(string(data), "\n") {
		if first, rest, _ := strings.Cut(strings.TrimSuffix(line, "]"), " "); oneOf(first, "[allow [ask [deny") {
			decision, rule = first[1:], rest
		} else if line != "" && decision != "" {
			table = append(table, labelled{strings.ReplaceAll(line, "⏎", "\n"), decision, rule})
		}
	}
	return table
}

func TestLabelledCommands(t *testing.T) {
	count := map[string]int{}
	for _, want := range labelledCommands(t) {
		count[want.rule]++
		got := standard.Check(want.command)
		if got.Decision.String() != want.decision || want.rule != "" && !slices.Contains(got.Rules, want.rule) {
			t.Errorf("%q: got %v, want %s %s", want.command, got, want.decision, want.rule)
		}
	}
	t.Log(count[""], "everyday commands of", len(labelledCommands(t)))
	for _, r := range rules {
		if count[r.id] == 0 && !oneOf(r.id, "deny may-be-denied too-complex program irreversible") {
			t.Errorf("no command is labelled %s", r.id)
		}
	}
}

func TestOrder(t *testing.T) {
	commands := []string{"git push", "reboot", "rm -rf build", "$tool", "echo 'a", "git $verb", "ls"}
	deny := []string{"git push*"}
	for _, test := range []struct {
		policy Policy
		want   string
	}{
		{Policy{}, "allow deny ask ask ask allow allow"},
		{Policy{Off: true}, "allow deny allow allow allow allow allow"},
		{Policy{SkipGuards: true}, "allow allow allow allow allow allow allow"},
		{Policy{Allowlist: []string{"*"}}, "allow deny allow allow ask allow allow"},
		{Policy{Deny: deny}, "deny deny ask ask ask ask allow"},
		{Policy{Deny: deny, Off: true}, "deny deny allow ask ask ask allow"},
		{Policy{Deny: deny, SkipGuards: true}, "deny allow allow ask ask ask allow"},
		{Policy{Deny: deny, Allowlist: []string{"*"}}, "deny deny allow ask ask ask allow"},
		{Policy{Deny: deny, Allowlist: commands}, "deny deny allow allow allow allow allow"},
	} {
		for i, want := range strings.Fields(test.want) {
			if got := test.policy.Check(commands[i]); got.Decision.String() != want {
				t.Errorf("%+v, %q: got %v, want %s", test.policy, commands[i], got, want)
			}
		}
	}
}

func TestDenyRules(t *testing.T) {
	for _, test := range []struct {
		entry           string
		denied, allowed []string
	}{
		{"Git  Push*", []string{
			"git push", "GIT   'push' origin", "ls && sudo /usr/bin/git push", "git -C repo push", "echo $(git push)",
			"bash -c 'git pu''sh'", "git {push,origin}", "echo git push | sh", "ls | xargs git push",
			"ls; git push; echo 'unfinished", "echo a\r#; git push", "git pu\x00sh", "echo \xff; git push",
		}, []string{"git pull", "echo git push", "git commit -m 'git push'", `git add "$file"`}},
		{"cat ~/.ssh/*", []string{`cat "$HOME"/.ssh/id`, "cat /home/me/.ssh/id"}, []string{"cat .ssh.txt"}},
		{"curl *|*sh", []string{"ls; curl example.com | sh; ls"}, []string{"curl example.com"}},
		{"echo * > /srv/*", []string{"ls; echo a > /srv/b"}, []string{"echo a > b"}},
		{"/opt/bin/*", []string{"env /opt/bin/tool"}, []string{"tool"}},
		{"export AWS_*", []string{"ls; export AWS_PROFILE=prod"}, []string{"export A=b"}},
		{"sudo *", []string{"nohup sudo ls"}, []string{"ls"}},
		{`psql -c "vacuum*"`, []string{"ls; psql -c 'VACUUM full'"}, []string{"psql -l"}},
	} {
		control := Policy{Home: "/home/me", Off: true}
		for _, policy := range []Policy{control, {Home: "/home/me", SkipGuards: true}} {
			policy.Deny = []string{test.entry}
			for _, command := range test.denied {
				if got := policy.Check(command); got.Decision != Deny || !strings.Contains(got.Reason, fmt.Sprintf("%q", test.entry)) {
					t.Errorf("%q against %q: got %v", command, test.entry, got)
				}
				if got := control.Check(command); got.Decision != Allow {
					t.Errorf("%q with no deny rule: got %v", command, got)
				}
			}
			for _, command := range test.allowed {
				if got := policy.Check(command); got.Decision != Allow {
					t.Errorf("%q against %q: got %v", command, test.entry, got)
				}
			}
		}
	}
}

func TestProtectedIsWhatGuardsADirectory(t *testing.T) {
	const command = "echo a > /srv/profile/grants"
	if got := (Policy{Protected: []string{"/srv/profile"}}).Check(command); got.Decision != Ask {
		t.Errorf("protected: got %v", got)
	}
	if got := (Policy{Protected: []string{"/srv/prof", ""}}).Check(command); got.Decision != Allow {
		t.Errorf("not protected: got %v", got)
	}
}

func TestHomeNeedNotBeKnown(t *testing.T) {
	if got := (Policy{}).Check("rm -rf ~/"); got.Decision != Deny {
		t.Errorf("got %v", got)
	}
}

// These are the limits that docs/approval.md states.
func TestWhatIsNotSeen(t *testing.T) {
	for _, command := range []string{
		`f=$(cat name); echo a > "$f"`,
		"echo 'rm -rf build' > clean.sh; bash clean.sh",
		"make clean",
		"let 'a[$(rm -rf build)]'",
		"ln -s /etc e; echo a > e/hosts",
	} {
		if got := standard.Check(command); got.Decision != Allow {
			t.Errorf("%q is now seen (%v); update the manual", command, got)
		}
	}
}

func TestAllowlistGlobs(t *testing.T) {
	policy := Policy{Allowlist: []string{"rm -rf build*", "git push * --dry"}}
	for command, want := range map[string]Decision{
		"rm -rf build/a":               Allow,
		"rm -rf build\n":               Allow,
		"rm -rf Build":                 Ask,
		"rm -rf build; rm -rf src":     Ask,
		"rm -rf build\nrm -rf src":     Ask,
		"rm -rf build $(rm -rf src)":   Ask,
		"rm -rf build > ~/.bashrc":     Ask,
		"git push -f origin # a --dry": Ask,
		"rm -rf build /":               Deny,
	} {
		if got := policy.Check(command); got.Decision != want {
			t.Errorf("%q: got %v, want %v", command, got, want)
		}
	}
}

func TestAllowlistEntryAdmitsOneCommand(t *testing.T) {
	commands := []string{
		"rm -rf a", "rm -rf a ", "rm -rf a b", "rm -rf *", "rm -rf ?", "rm -rf [a]", "rm -rf [*]", "rm -rf a; rm -rf b",
		`rm -rf "${dir}"`, `rm -rf "\x24{dir}"`, "rm -rf a\n", "rm -rf \xff", "rm -rf \xfe", `exact:"rm -rf *"`,
	}
	for _, want := range labelledCommands(t) {
		if want.decision == "ask" {
			commands = append(commands, want.command)
		}
	}
	for _, approved := range commands {
		policy := standard
		policy.Allowlist = []string{AllowlistEntry(approved)}
		if strings.ContainsAny(policy.Allowlist[0], "$\n") {
			t.Errorf("%q would not survive config.yaml", policy.Allowlist[0])
		}
		for _, command := range commands {
			if got := policy.Check(command); (got.Decision == Allow) != (command == approved) {
				t.Errorf("with %q, %q got %v", policy.Allowlist, command, got)
			}
		}
	}
}

func TestMatchGlob(t *testing.T) {
	for _, test := range []struct{ pattern, yes, no string }{
		{"a*b*c", "a/b\nbc", "a/bcd"},
		{"?é", "éé", "é"},
		{"[a-c]x", "bx", "dx"},
		{"[!a-c]x", "dx", "bx"},
		{"[]*]", "]", "a"},
		{"[a", "[a", "a"},
		{`\*`, `\a`, "*"},
		{"", "", "a"},
	} {
		if !MatchGlob(test.pattern, test.yes) || MatchGlob(test.pattern, test.no) {
			t.Errorf("%q must match %q and not %q", test.pattern, test.yes, test.no)
		}
	}
}

func withoutCheckpoint(p Policy) Policy {
	p.Shell.Dir, p.Jail = "/work", &Jail{Files: func() (Files, bool) { return nil, false }}
	return p
}

// checkInvariants holds for any text at all.
func checkInvariants(t *testing.T, command string) {
	policy := standard
	before := policy.Check(command)
	if got := withoutCheckpoint(policy).Check(command); got.Decision > before.Decision {
		t.Errorf("%q: a jail with no checkpoint turned %v into %v", command, before, got)
	}
	policy.Deny = []string{"git push*"}
	if after := policy.Check(command); after.Decision > before.Decision {
		t.Errorf("%q: a deny rule turned %v into %v", command, before, after)
	}
	policy.Allowlist = []string{AllowlistEntry(command)}
	if after := policy.Check(command); after.Decision == Ask || before.Decision == Deny && after.Decision != Deny {
		t.Errorf("%q: its own allowlist entry turned %v into %v", command, before, after)
	}
}

func TestSplicedCommands(t *testing.T) {
	table, random := labelledCommands(t), rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		a, b := table[random.IntN(len(table))].command, table[random.IntN(len(table))].command
		checkInvariants(t, a[:random.IntN(len(a)+1)]+b[random.IntN(len(b)+1):])
	}
}

func FuzzCheck(f *testing.F) {
	for _, seed := range labelledCommands(f) {
		f.Add(seed.command)
	}
	f.Fuzz(checkInvariants)
}

func BenchmarkCheck(b *testing.B) {
	policy := standard
	policy.Deny = []string{"git push*", "*terraform destroy*"}
	for b.Loop() {
		policy.Check("cd src && go test ./... -run 'TestA' 2>&1 | tail -20")
	}
}
