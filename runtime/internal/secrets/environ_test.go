package secrets

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sampleKeeper(passthrough ...string) *Set {
	return New([]Variable{
		{Name: "PATH", Value: "/usr/bin"},
		{Name: "MY_FLAG", Value: "overridden"},
		{Name: "MY_FLAG", Value: "on", FromFile: true},
		{Name: "CI_TOKEN", Value: "ci-overridden1"},
		{Name: "CI_TOKEN", Value: "ci-canary\n", FromFile: true},
		{Name: "CI_HEADER", Value: "Bearer ci-canary"},
		{Name: "PIN_TOKEN", Value: "1234567"},
		{Name: "OPENAI_BASE_URL", Value: "https://llm.example"},
		{Name: "acme_login", Value: "acme-canary"},
		{Name: "ACME_HEADER", Value: "Bearer acme-canary"},
		{Name: "ACME_COOKIE", Value: "cookie-canary1"},
		{Name: "FILE_DB", Value: "postgres://app:db%2Dcanary@db", FromFile: true},
		{Name: "FILE_CACHE", Value: "redis://:short@cache", FromFile: true},
		{Name: "SHELL_DB", Value: "postgres://app:from-the-shell@db"},
	}, Rules{
		Strip:       []string{"acme_cookie", "OPENAI_BASE_URL"},
		Credentials: []string{"ACME_LOGIN"},
		Passthrough: passthrough,
	})
}

func TestEnviron(t *testing.T) {
	const secret = "ACME_COOKIE CI_HEADER CI_TOKEN FILE_DB OPENAI_BASE_URL SHELL_DB"
	for name, test := range map[string]struct {
		passthrough   string
		to            Audience
		want, refused string
	}{
		"a sandbox inherits nothing": {},
		"local inherits what is not withheld": {
			to: Audience{Inherit: true}, want: "CI_HEADER MY_FLAG PATH SHELL_DB",
		},
		"a plugin inherits no secret under any name": {
			to: Audience{Inherit: true, Exposed: true}, want: "MY_FLAG PATH",
		},
		"both lists admit, once": {
			passthrough: "MY_FLAG CI_TOKEN", to: Audience{Forward: []string{"PATH", "MY_FLAG"}},
			want: "CI_TOKEN MY_FLAG PATH",
		},
		"secrets are re-admitted": {passthrough: secret, want: secret},
		"but not through a plugin": {
			passthrough: secret + " MY_FLAG", to: Audience{Exposed: true}, want: "MY_FLAG", refused: secret,
		},
		"a backend's credential never is, nor a copy": {
			passthrough: "acme_login ACME_HEADER", to: Audience{Forward: []string{"acme_login"}},
			refused: "ACME_HEADER acme_login",
		},
		"an unset name is reported": {passthrough: "my_flag", refused: "my_flag"},
	} {
		t.Run(name, func(t *testing.T) {
			env, refused := sampleKeeper(strings.Fields(test.passthrough)...).Environ(test.to)
			if env == nil {
				t.Error("a nil environment makes os/exec inherit everything")
			}
			if got := heads(env, "="); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if heads(refused, " is not forwarded: ") != test.refused {
				t.Errorf("refused %q, want %q", refused, test.refused)
			}
			if strings.Contains(fmt.Sprint(refused), "canary") {
				t.Errorf("a refusal shows a value: %q", refused)
			}
		})
	}
}

func heads(entries []string, separator string) string {
	var names []string
	for _, entry := range entries {
		name, _, _ := strings.Cut(entry, separator)
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func TestRulesAreWhatWithholds(t *testing.T) {
	env := []Variable{{Name: "A", Value: "a-canary"}, {Name: "B", Value: "x a-canary"}, {Name: "C", Value: "c"}}
	if got, _ := New(env, Rules{}).Environ(Audience{Inherit: true}); len(got) != 3 {
		t.Errorf("without rules got %q, want all three", got)
	}
	rules := Rules{Credentials: []string{"A"}, Strip: []string{"C"}, Passthrough: []string{"A"}}
	k := New(env, rules)
	rules.Credentials[0], rules.Passthrough[0] = "", "C" // the Set has its own copy
	if got, _ := k.Environ(Audience{Inherit: true}); len(got) != 0 {
		t.Errorf("with rules got %q, want none", got)
	}
}

func TestLastValueWins(t *testing.T) {
	got, _ := sampleKeeper("MY_FLAG").Environ(Audience{})
	if diff := cmp.Diff([]string{"MY_FLAG=on"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestWhichValuesAreMasked(t *testing.T) {
	masked := []string{"ci-canary", "ci-overridden1", "acme-canary", "cookie-canary1", "db%2Dcanary", "db-canary", "redis://:short@cache"}
	plain := []string{"1234567", "https://llm.example", "/usr/bin", "short", "from-the-shell", "MAX_TOKENS=64", ""}
	k := sampleKeeper("CI_TOKEN")
	for _, text := range slices.Concat(masked, plain) {
		want := text
		if slices.Contains(masked, text) {
			want = Mask
		}
		if got := k.Mask(text); got != want {
			t.Errorf("Mask(%q) = %q, want %q", text, got, want)
		}
	}
}

func BenchmarkEnviron(b *testing.B) {
	env := benchmarkVariables()
	for i := range 80 {
		env = append(env, Variable{Name: fmt.Sprint("SETTING_", i), Value: "/usr/local/share/value"})
	}
	rules := Rules{Credentials: []string{"ACME_TOKEN"}, Passthrough: []string{"SETTING_1", "SETTING_2"}}
	b.Run("new", func(b *testing.B) {
		for b.Loop() {
			New(env, rules).Contains("")
		}
	})
	b.Run("inherit", func(b *testing.B) {
		k := New(env, rules)
		for b.Loop() {
			k.Environ(Audience{Inherit: true})
		}
	})
}
