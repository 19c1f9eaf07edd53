// Package secrets keeps credentials out of commands and out of their output.
//
// A [Keeper] builds the environment of every process that hermbox starts and
// masks the secret values it knows. Masking catches accidents: it does not
// find a secret that a command has encoded, split or learnt elsewhere.
package secrets

import (
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/credential"
)

// A Variable is one entry of hermbox's own environment.
type Variable struct {
	Name, Value string
	FromFile    bool // it came from the profile or managed .env
}

// Rules say what to withhold besides the names that package credential knows.
// Strip and Credentials match in any case; Passthrough matches exactly.
type Rules struct {
	Strip       []string // every backend's strip_env_keys
	Credentials []string // every backend's credentials, which nothing re-admits
	Passthrough []string // terminal.env_passthrough
}

// A Keeper knows which variables are secret. It is immutable and safe for
// concurrent use.
type Keeper struct {
	variables   []variable // sorted by name
	passthrough []string
	credentials []string
	matcher     func() *matcher // built on first use, to keep start-up cheap
}

type variable struct {
	name, value string
	entry       string // name=value
	withheld    bool   // from commands, unless the operator asks for it
	copies      string // the backend credential whose value it contains, if any
}

// New returns a Keeper of env. Where a name repeats, the last value is the one
// that commands get, and the earlier ones are still masked.
func New(env []Variable, rules Rules) *Keeper {
	k := &Keeper{
		passthrough: slices.Clone(rules.Passthrough),
		credentials: slices.Clone(rules.Credentials),
	}
	var credentials []Variable
	for _, v := range env {
		if containsFold(rules.Credentials, v.Name) && len(v.Value) >= minLength {
			credentials = append(credentials, v)
		}
	}

	var masked []string
	for _, v := range slices.Backward(env) {
		withheld, values := rules.classify(v)
		masked = append(masked, values...)
		kept := variable{name: v.Name, value: v.Value, entry: v.Name + "=" + v.Value, withheld: withheld}
		for _, c := range credentials {
			if strings.Contains(v.Value, c.Value) {
				kept.copies = c.Name
			}
		}
		k.variables = append(k.variables, kept)
	}
	slices.SortStableFunc(k.variables, func(a, b variable) int { return strings.Compare(a.name, b.name) })
	k.variables = slices.CompactFunc(k.variables, func(a, b variable) bool { return a.name == b.name })
	k.matcher = sync.OnceValue(func() *matcher { return newMatcher(masked) })
	return k
}

// classify reports whether v is withheld from commands, and which texts give
// its secret away.
func (r Rules) classify(v Variable) (withheld bool, masked []string) {
	known := credential.IsName(v.Name)
	secret := credential.IsSecretName(v.Name) || containsFold(r.Credentials, v.Name) ||
		!known && containsFold(r.Strip, v.Name)
	withheld = known || secret

	password, hasPassword := credential.URLPassword(v.Value)
	if hasPassword && (withheld || v.FromFile) {
		withheld = true
		masked = append(masked, password)
		if decoded, err := url.PathUnescape(password); err == nil {
			masked = append(masked, decoded)
		}
		// A password too short to mask alone is still hidden within its URL.
		secret = secret || len(password) < minLength
	}
	if secret {
		masked = append(masked, strings.TrimSpace(v.Value))
	}
	return withheld, masked
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}
