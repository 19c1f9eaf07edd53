// Package secrets keeps credentials out of commands and out of their output.
//
// A [Set] builds the environment of every process that hermbox starts and
// masks the secret values it knows. Masking catches accidents: it does not
// find a secret that a command has encoded, split or learnt elsewhere.
//
// A value that is a path or reads as words is not masked, since that would damage other text. It is masked all the
// same if it is a passphrase or a backend's credential, comes from the profile's or the managed .env, or in config.yaml
// is a password or has 20 characters. `go test -v ./internal/credential` counts the random values that pass for words.
package secrets

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
)

// A Variable is one entry of hermbox's own environment.
type Variable struct {
	Name, Value string
	FromFile    bool // it came from the profile or managed .env
}

// Rules say what to withhold and mask besides the names that package credential knows.
// Strip and Credentials match in any case; the other names match exactly.
type Rules struct {
	Strip       []string // the backends' strip_env_keys
	Credentials []string // the backends' credentials, which nothing re-admits
	Bound       []string // terminal.network_credentials, whose values nothing re-admits either
	Managed     []string // the administrator's variables, to which Strip does not apply
	Passthrough []string // terminal.env_passthrough

	// Unused variables, such as those that were overridden, and Secrets are only masked.
	Unused  []Variable
	Secrets []string
}

// A Set knows which variables are secret. It is immutable and safe for
// concurrent use.
type Set struct {
	variables []variable // sorted by name
	rules     Rules
	// withheld are the texts that give a withheld variable away, and masked all that are masked.
	withheld, masked []string
	matcher          func() *matcher // built on first use, to keep start-up cheap
	followed         func() []string // see [Set.Following]
}

type variable struct {
	name, value string
	entry       string // name=value
	withheld    bool   // from commands, unless the operator asks for it
	copies      string // the backend credential whose value it contains, if any
}

// New returns a Set of env. Where a name repeats, the last value is the one
// that commands get, and the earlier ones are still masked.
func New(env []Variable, rules Rules) *Set {
	k := &Set{masked: slices.Clone(rules.Secrets), rules: Rules{
		Strip: slices.Clone(rules.Strip), Credentials: slices.Clone(rules.Credentials),
		Bound:   slices.Clone(rules.Bound),
		Managed: slices.Clone(rules.Managed), Passthrough: slices.Clone(rules.Passthrough),
	}}
	var credentials []Variable
	for _, v := range env {
		if rules.isCredential(v.Name) && len(v.Value) >= minLength {
			credentials = append(credentials, v)
		}
	}

	for _, v := range slices.Backward(env) {
		withheld, values := rules.classify(v)
		k.masked = append(k.masked, values...)
		if withheld {
			k.withheld = append(k.withheld, values...)
		}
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
	return k.Masking(rules.Unused)
}

// Masking returns a Set that also masks the secrets among further variables.
func (k *Set) Masking(more []Variable) *Set {
	next := *k
	next.masked = slices.Clone(k.masked)
	for _, v := range more {
		_, values := k.rules.classify(v)
		next.masked = append(next.masked, values...)
	}
	next.matcher = next.newMatcherSource()
	return &next
}

// Digest differs between sets that mask different secrets. Keep it private, since it confirms a guess at them all.
func (k *Set) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", slices.Sorted(slices.Values(k.masked)))))
}

func (r Rules) isCredential(name string) bool {
	return containsFold(r.Credentials, name) || slices.Contains(r.Bound, name)
}

// classify reports whether v is withheld from commands, and which texts give
// its secret away.
func (r Rules) classify(v Variable) (withheld bool, masked []string) {
	known, isCredential := credential.IsName(v.Name), r.isCredential(v.Name)
	stripped := !known && containsFold(r.Strip, v.Name) && !slices.Contains(r.Managed, v.Name)
	secret := credential.IsSecretName(v.Name) || isCredential || stripped
	withheld = known || secret

	// A project or a shell sets POSTGRES_PASSWORD=postgres for a toy database. What the user
	// gave hermbox to keep is secret however it reads.
	isOrdinary := func(name, text string) bool {
		return credential.IsPlaceholder(text) || !v.FromFile && !isCredential && credential.IsOrdinary(name, text)
	}
	value := strings.TrimSpace(v.Value)
	for _, password := range credential.PasswordsIn(v.Name, value) {
		withheld = withheld || v.FromFile
		switch {
		case isOrdinary("password", password):
		case len(password) < minLength:
			masked = append(masked, value) // too short to mask alone, it is still hidden within its URL
		default:
			masked = append(masked, password)
			if decoded, err := url.PathUnescape(password); err == nil {
				masked = append(masked, decoded)
			}
		}
	}
	if secret && !isOrdinary(v.Name, value) {
		masked = append(masked, value)
	}
	return withheld, masked
}

// HoldsWithheld reports whether text gives away a variable that commands do not inherit.
func (k *Set) HoldsWithheld(text string) bool {
	return slices.ContainsFunc(k.withheld, func(secret string) bool {
		return len(secret) >= minLength && strings.Contains(text, secret)
	})
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(n string) bool { return strings.EqualFold(n, name) })
}
