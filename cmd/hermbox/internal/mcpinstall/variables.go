package mcpinstall

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config"
)

// usualVariables decide which policy applies, and how a backend or a host is reached.
const usualVariables = `HERMES_HOME HERMES_MANAGED_DIR TERMINAL_ENV XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR
	SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONTEXT KUBECONFIG SSL_CERT_FILE SSL_CERT_DIR
	HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy VIRTUAL_ENV`

// variablePatterns are the rest of those that hermbox, its backends and a jail's tools go by. There are too many to
// name unless they are set.
const variablePatterns = `HERMES_* TERMINAL_* XDG_*_HOME DOCKER_* CONTAINER_HOST APPTAINER_* SINGULARITY_*
	MODAL_* DAYTONA_* E2B_* VERCEL_* SPRITE*_TOKEN LC_* LANGUAGE EDITOR VISUAL GIT_AUTHOR_* GIT_COMMITTER_* GIT_CONFIG_*
	*_HOME *_ROOT *_DIR *_PREFIX *_INSTALL *_CA_* GO* CARGO_* RUST* NPM_CONFIG_* npm_config_* YARN_* PIP_* UV_*
	CONDA_* CC CXX *FLAGS *_OPTS LD_LIBRARY_PATH PKG_CONFIG_PATH`

// Variables returns the names that a server needs from its agent, for a configuration and an environment.
func Variables(c *config.Config, environ []string) []string {
	names := slices.Concat(strings.Fields(usualVariables), c.Strings(config.KeyEnvPassthrough),
		slices.Collect(maps.Keys(c.Lists(config.KeyNetworkCredentials))))
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		for pattern := range strings.FieldsSeq(variablePatterns) {
			if matches, _ := path.Match(pattern, name); matches && !strings.Contains(name, ".") {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
