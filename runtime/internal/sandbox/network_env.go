package sandbox

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime/backend"
	"github.com/hermbox/hermbox/runtime/internal/gateway"
	"github.com/hermbox/hermbox/runtime/internal/policy"
)

// networkVariables give a command its stand-ins, and have its programs trust the gateway.
type networkVariables struct {
	set []string // NAME=value
	// The rest add to what the command has already.
	javaOptions string
	gitConfig   [][2]string
}

// addCredentials gives a request the credentials that have a value, and the sandbox its certificates.
func (l *Lease) addCredentials(request *gateway.Request, gated backend.Gated) (v networkVariables, _ error) {
	t := l.target
	hasOwnRoots := request.Outbound.CertFile != "" || request.Outbound.CertDir != ""
	if !t.Spec.Gated || len(request.Rules.Credentials) == 0 && !hasOwnRoots {
		return v, nil
	}
	seed, err := gateway.LoadSeed(t.Spec.Dir)
	if err != nil {
		return v, fmt.Errorf("preparing the sandbox's credentials: %w", err)
	}
	request.AuthorityKey, request.Credentials = seed.AuthorityKey(), map[string]egress.Credential{}
	if err := gateway.WriteTrust(t.Spec.Dir, *request, t.Policy.Getenv); err != nil {
		return v, fmt.Errorf("preparing the sandbox's certificates: %w", err)
	}
	v.set, v.javaOptions = gateway.TrustVariables(gated.TrustDir(t.Spec))

	for _, binding := range request.Rules.Credentials {
		name := binding.Variable
		value, err := egress.CheckCredential(name, t.Policy.Getenv(name), "commands")
		if err != nil {
			l.Notices.Add("terminal.network_credentials: " + policy.WithHint(err))
			continue
		}
		credential := egress.NewCredential(seed, name, value)
		request.Credentials[name] = credential
		v.set = append(v.set, name+"="+credential.StandIn)
		for _, rule := range binding.Hosts {
			key := "credential.https://" + gitHost(rule) + ".helper"
			v.gitConfig = append(v.gitConfig, [2]string{key, gitHelper(credential)})
		}
	}
	return v, nil
}

func gitHost(rule egress.Rule) string {
	if rule.String() == rule.Host() && strings.Contains(rule.Host(), ":") { // IPv6, with no port
		return "[" + rule.String() + "]"
	}
	return rule.String()
}

// gitHelper gives git the stand-in as a password, for the user in the URL or else for the one that
// GitHub, GitLab and Gitea all take with a token. A stand-in needs no quoting.
func gitHelper(credential egress.Credential) string {
	return `!f() { grep -q '^username=' || echo username=x-access-token; echo password=` + credential.StandIn + `; }; f`
}

// AddTo returns a command's environment with the network's variables.
func (n Network) AddTo(env []string) []string {
	v := n.variables
	if v.set == nil {
		return env
	}
	current := func(name string) string {
		for _, entry := range slices.Backward(env) {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value
			}
		}
		return ""
	}
	added := slices.Concat(env, v.set)
	added = append(added, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(current("JAVA_TOOL_OPTIONS")+" "+v.javaOptions))
	count, _ := strconv.Atoi(current("GIT_CONFIG_COUNT")) // it is seldom set
	for _, pair := range v.gitConfig {
		added = append(added, fmt.Sprint("GIT_CONFIG_KEY_", count, "=", pair[0]),
			fmt.Sprint("GIT_CONFIG_VALUE_", count, "=", pair[1]), fmt.Sprint("GIT_CONFIG_COUNT=", count+1))
		count++
	}
	return lastWins(added)
}
