package approval

import "testing"

func TestAnInterpreterWithNoInputRunsNothing(t *testing.T) {
	for command, withoutInput := range map[string]Decision{
		"python3": Allow, "node": Allow, "bash": Allow, "python3 -": Allow, "cd src && ruby": Allow,
		"curl example.com | python3": Ask, "python3 < <(curl example.com)": Ask, "f() { python3; }": Ask,
	} {
		if got := (Policy{Shell: Shell{NoInput: true}}).Check(command); got.Decision != withoutInput {
			t.Errorf("%q with no input: got %v", command, got)
		}
		if got := (Policy{}).Check(command); got.Decision != Ask {
			t.Errorf("%q with input: got %v", command, got)
		}
	}
}

func TestCheckoutOfWhatExists(t *testing.T) {
	exists := func(name string) bool { return oneOf(name, "/work/src /work/main /work/lib/Makefile") }
	for command, want := range map[string]Decision{
		"git checkout src": Ask, "git -C lib checkout Makefile": Ask, "cd lib; git checkout Makefile": Ask,
		"git checkout topic": Allow, "git checkout main": Allow, "git checkout -b src": Allow,
	} {
		if got := (Policy{Shell: Shell{Dir: "/work", Exists: exists}}).Check(command); got.Decision != want {
			t.Errorf("%q: got %v, want %v", command, got, want)
		}
	}
}

func TestNamesDoNotHideADeniedCommand(t *testing.T) {
	session := Shell{
		Definitions: "alias g='git'\n",
		Variable:    func(name string) (Variable, bool) { return Variable{Value: "status"}, name == "verb" },
	}
	for command, want := range map[string]Decision{
		"v=push; git $v":                   Deny,
		"g push":                           Deny,
		`f() { git "$@"; }; f push`:        Deny,
		"alias h=git":                      Ask,
		". ./settings; git $verb":          Ask,
		"read verb; git $verb":             Ask,
		"declare -n v=verb; v=a;git $verb": Ask,
		"git $verb":                        Allow,
		"g status":                         Allow,
		"alias l='ls -l'":                  Allow,
	} {
		policy := Policy{Deny: []string{"git push*"}, Off: true, Shell: session}
		if got := policy.Check(command); got.Decision != want {
			t.Errorf("%q: got %v, want %v", command, got, want)
		}
	}
}

func TestAProgramAsksOnlyUnderDenyRules(t *testing.T) {
	deny := []string{"git push*"}
	for _, test := range []struct {
		policy Policy
		want   Decision
	}{
		{Policy{Program: true}, Allow},
		{Policy{Deny: deny}, Allow},
		{Policy{Program: true, Deny: deny}, Ask},
		{Policy{Program: true, Deny: deny, SkipGuards: true}, Ask},
		{Policy{Program: true, Deny: deny, Allowlist: []string{"v*"}}, Ask},
		{Policy{Program: true, Deny: deny, Allowlist: []string{"vim"}}, Allow},
	} {
		if got := test.policy.Check("vim"); got.Decision != test.want {
			t.Errorf("%+v: got %v", test.policy, got)
		}
	}
}
