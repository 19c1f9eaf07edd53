package secrets

import (
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
)

// An Audience describes who receives an environment. The zero value gets only
// the variables named in [Rules.Passthrough].
type Audience struct {
	Inherit bool     // also every variable that is not withheld, as local commands expect
	Forward []string // further names that the operator admits, such as jail_env
	Exposed bool     // a plugin could read the values, so no secret is re-admitted
}

// Environ returns the NAME=value entries for an audience, sorted by name, and
// one sentence for each name that the operator asked for and did not get.
//
// The entries are never nil, which os/exec would take to mean "everything".
func (k *Set) Environ(to Audience) (env, refused []string) {
	asked := slices.Concat(k.rules.Passthrough, to.Forward)
	slices.Sort(asked)
	var admitted []string
	for _, name := range slices.Compact(asked) {
		if why := k.refusal(name, to); why != "" {
			refused = append(refused, name+" is not forwarded: "+why)
		} else {
			admitted = append(admitted, name)
		}
	}

	env = make([]string, 0, len(k.variables))
	for _, v := range k.variables {
		inherited := to.Inherit && !v.withheld && k.whyWithheld(v, to) == ""
		if inherited || slices.Contains(admitted, v.name) {
			env = append(env, v.entry)
		}
	}
	return env, refused
}

// refusal says why a name that the operator asked for is not given, if it is not.
func (k *Set) refusal(name string, to Audience) string {
	if containsFold(k.rules.Credentials, name) {
		return "it is a backend's credential; give commands a token of their own"
	}
	if slices.Contains(k.rules.Bound, name) {
		return "it is in terminal.network_credentials, so commands get only a stand-in"
	}
	i, found := slices.BinarySearchFunc(k.variables, name, func(v variable, name string) int {
		return strings.Compare(v.name, name)
	})
	if !found {
		return "it is not set; export it or add it to the profile's .env"
	}
	return k.whyWithheld(k.variables[i], to)
}

// whyWithheld says why the audience cannot have v even on request, if it cannot.
func (k *Set) whyWithheld(v variable, to Audience) string {
	if slices.Contains(k.rules.Bound, v.copies) {
		return "it contains " + v.copies + ", which terminal.network_credentials keeps from commands"
	}
	if v.copies != "" {
		return "it contains " + v.copies + ", a backend's credential; give commands a token of their own"
	}
	if to.Exposed && (v.withheld || credential.PasswordsIn(v.name, v.value) != nil || k.Contains(v.value)) {
		return "it is secret and this backend's plugin could read it; set it inside the sandbox instead"
	}
	return ""
}
