package plugins

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/manifest"
)

// describeHeaders completes the sentence for an origin with the headers that the host sets.
func describeHeaders(origin manifest.Origin) (text string) {
	for _, name := range slices.Sorted(maps.Keys(origin.Headers)) {
		text += fmt.Sprintf(", sending %q", name+": "+origin.Headers[name])
	}
	return text
}

// keptReplies spells out whose replies can fill those headers.
func keptReplies(m abi.Manifest) (all []string) {
	for _, origin := range manifest.Origins(m) {
		for _, route := range origin.KeepFrom {
			all = append(all, fmt.Sprintf("has fields kept from %s at %s", route, describeOrigin(m, origin)))
		}
	}
	return all
}

// newlyReadable spells out each secret that one version has taken out of a route's reply, and the
// next, which still has the route, does not.
func newlyReadable(before, after abi.Manifest) (all []string) {
	has := secretsByRoute(after)
	for route, had := range secretsByRoute(before) {
		if still, allowed := has[route]; allowed {
			for _, field := range without(had, still) {
				all = append(all, fmt.Sprintf("can read %s in the reply to %s", field, route))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

func secretsByRoute(m abi.Manifest) map[string][]string {
	secrets := map[string][]string{}
	for _, origin := range manifest.Origins(m) {
		for _, route := range origin.Allow {
			key := fmt.Sprintf("%s %s at %s", origin.Capability, route, describeOrigin(m, origin))
			secrets[key] = append(secrets[key], origin.Secrets...)
		}
	}
	return secrets
}
