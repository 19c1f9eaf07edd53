package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// kubectl runs a template. An object that does not exist leaves reply as it was.
func kubectl(host guest.Host, template string, reply any) error {
	result, err := host.Run(template)
	switch {
	case err != nil:
		return err
	case result.ExitCode != 0:
		return explain(result)
	case reply == nil || strings.TrimSpace(result.Stdout) == "":
		return nil
	}
	if err := json.Unmarshal([]byte(result.Stdout), reply); err != nil {
		return abi.Errorf(abi.Unsupported, "kubectl's answer to %s cannot be read: %w", template, err).
			WithHint("check `kubectl version`")
	}
	return nil
}

// locate says where the settings lead, and contacts nobody. A context must be named: the
// current one changes with the user's other work, and with none kubectl tries localhost.
func locate(host guest.Host, sandbox abi.Sandbox) (string, error) {
	if guest.Setting[string](sandbox, "context") == "" {
		return "", abi.Errorf(abi.NotConfigured, "terminal.kubernetes_context is not set").WithHint(contextHint)
	}
	var config struct {
		Clusters []struct{ Cluster struct{ Server string } }
		Contexts []struct{ Context struct{ Namespace string } }
	}
	if err := kubectl(host, "config", &config); err != nil {
		return "", err
	}
	if len(config.Contexts) != 1 || len(config.Clusters) != 1 || config.Clusters[0].Cluster.Server == "" {
		return "", abi.Errorf(abi.NotConfigured, "terminal.kubernetes_context leads to no server").WithHint(contextHint)
	}
	namespace := cmp.Or(guest.Setting[string](sandbox, "namespace"), config.Contexts[0].Context.Namespace, "default")
	return fmt.Sprintf("the namespace %s at %s", namespace, config.Clusters[0].Cluster.Server), nil
}

const contextHint = "set terminal.kubernetes_context to one of `kubectl config get-contexts`"

// explain goes by kubectl's words, since its exit status is 1 for every failure.
func explain(result abi.ProcessResult) error {
	said := errorMessage(result.Stderr)
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	kind, hint := abi.Unreachable, "check that `kubectl get pods` works with terminal.kubernetes_context"
	switch {
	// A policy's own words follow, and may be any of the phrases below.
	case has("denied the request", "denied request", "violates PodSecurity"):
		kind = abi.Denied
		hint = "change the terminal.kubernetes_* settings, or ask the cluster's administrator about its policy"
	case has("getting credentials: exec: executable") && has(" not found"):
		kind, hint = abi.NotConfigured, "install the kubeconfig's credential plugin, or add its directory to PATH"
	case has("cannot locate", "context was not found", "does not exist", "error loading config"):
		kind, hint = abi.NotConfigured, contextHint
	case has("must be logged in", "(Unauthorized)", "provide credentials", "getting credentials"):
		kind, hint = abi.Denied, "log in to the cluster again"
	case has("exceeded quota"):
		kind = abi.LimitExceeded
		hint = "lower terminal.container_cpu, container_memory or container_disk, or remove other sandboxes"
	case has("(NotFound)", "(Invalid)", "(BadRequest)", " is invalid", " not found"):
		kind, hint = abi.NotConfigured, "check the terminal.kubernetes_* settings"
	case has("(Forbidden)"):
		kind, hint = abi.Denied, "`hermbox doctor` lists the rights that are needed"
	case has("(TooManyRequests)"):
		kind, hint = abi.RateLimited, "try again later"
	}
	return abi.Errorf(kind, "kubectl failed: %s", cmp.Or(said, fmt.Sprint("status ", result.ExitCode))).
		WithHint("%s", hint)
}

// errorMessage returns kubectl's error, which may have several lines, without its log and warnings.
func errorMessage(stderr string) string {
	var words []string
	for line := range strings.Lines(stderr) {
		if !isLogLine(line) && !strings.HasPrefix(line, "Warning:") {
			words = append(words, strings.Fields(line)...)
		}
	}
	if words == nil {
		words = strings.Fields(stderr)
	}
	// The host would cut the end, where the error is if a credential plugin has printed much.
	const half = 450
	said := []rune(strings.TrimPrefix(strings.Join(words, " "), "error: "))
	if len(said) > 2*half {
		return string(said[:half]) + " ... " + string(said[len(said)-half:])
	}
	return string(said)
}

// isLogLine knows one by its level and date, as in "E0131 12:00:00.000000".
func isLogLine(line string) bool {
	first, _, _ := strings.Cut(line, " ")
	return len(first) == 5 && slices.Contains([]string{"I", "W", "E"}, strings.TrimRight(first, "0123456789"))
}
