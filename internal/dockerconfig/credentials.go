package dockerconfig

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/registry"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/runtime/backend"
)

// Credentials returns what `docker login` stored for a registry, if anything. A credential
// helper gets no secrets but its own cloud's, and is never one that a sandbox could have put in mounts.
func Credentials(
	ctx context.Context, host backend.Host, server string, mounts []backend.Mount,
) (registry.AuthConfig, error) {
	if server == "docker.io" || server == "registry-1.docker.io" {
		server = "https://index.docker.io/v1/"
	}
	config, err := Read(host.Getenv)
	if err != nil {
		return registry.AuthConfig{}, err
	}
	helper, chosen := config.CredHelpers[server] // an empty one selects the file
	if !chosen {
		helper = config.CredsStore
	}
	if helper != "" {
		return askHelper(ctx, host, "docker-credential-"+helper, server, mounts)
	}
	for _, key := range slices.Sorted(maps.Keys(config.Auths)) {
		if hostOf(key) != hostOf(server) {
			continue
		}
		pair, err := base64.StdEncoding.DecodeString(config.Auths[key].Auth)
		if err != nil {
			return registry.AuthConfig{}, fmt.Errorf("the stored credentials for %s are not base64", server)
		}
		user, password, _ := strings.Cut(string(pair), ":")
		return registry.AuthConfig{
			ServerAddress: server,
			Username:      user,
			Password:      password,
			IdentityToken: config.Auths[key].IdentityToken,
		}, nil
	}
	return registry.AuthConfig{}, nil
}

// hostOf accepts a host's name or a URL.
func hostOf(server string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(server, "https://"), "http://"), "/")
	return host
}

// helperSecrets are the variables in which the clouds' helpers look for their accounts.
var helperSecrets = map[string][]string{
	"docker-credential-ecr-login": {
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_SHARED_CREDENTIALS_FILE",
		"AWS_DEFAULT_REGION", "AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
	},
	"docker-credential-gcr":    {"GOOGLE_APPLICATION_CREDENTIALS"},
	"docker-credential-gcloud": {"GOOGLE_APPLICATION_CREDENTIALS", "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE"},
	"docker-credential-acr-env": {
		"AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE",
	},
}

// helperHasNone is how the helpers' protocol says that nothing is stored for a server.
const helperHasNone = "credentials not found"

// askHelper stands in for the helper clients of Docker and ORAS, which search the process's PATH
// and pass on its whole environment.
func askHelper(
	ctx context.Context, host backend.Host, name, server string, mounts []backend.Mount,
) (registry.AuthConfig, error) {
	program := findProgram(host.Getenv("PATH"), name, mounts)
	if program == "" {
		return registry.AuthConfig{}, fmt.Errorf("the credential helper %s is not in PATH", name)
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, "get")
	cmd.Env = append([]string{}, host.HelperEnv(
		"USER", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DBUS_SESSION_BUS_ADDRESS", "GNUPGHOME", "PASSWORD_STORE_DIR",
		"DOCKER_CONFIG", "AWS_PROFILE", "AWS_REGION", "AWS_CONFIG_FILE", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR",
		"HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE")...)
	for _, variable := range helperSecrets[name] {
		if value := host.Getenv(variable); value != "" {
			cmd.Env = append(cmd.Env, variable+"="+value)
		}
	}
	cmd.Dir, cmd.Stdin, cmd.WaitDelay = string(filepath.Separator), strings.NewReader(server), time.Second
	output, err := cmd.Output()
	if err != nil && strings.Contains(string(output), helperHasNone) {
		return registry.AuthConfig{}, nil
	} else if err != nil {
		return registry.AuthConfig{}, fmt.Errorf("the credential helper %s failed: %w", name, err)
	}
	var answer struct{ Username, Secret string }
	if err := json.Unmarshal(output, &answer); err != nil {
		// The cause is left out, since it could quote the secret.
		return registry.AuthConfig{}, fmt.Errorf("the credential helper %s did not answer in JSON", name)
	}
	if answer.Username == "<token>" {
		return registry.AuthConfig{ServerAddress: server, IdentityToken: answer.Secret}, nil
	}
	return registry.AuthConfig{ServerAddress: server, Username: answer.Username, Password: answer.Secret}, nil
}

// findProgram searches a PATH, but not where a container could have put a program.
func findProgram(searchPath, name string, mounts []backend.Mount) string {
	for _, dir := range filepath.SplitList(searchPath) {
		mounted := func(m backend.Mount) bool {
			return m.Writable && (paths.Within(filepath.Clean(dir), m.Host) || paths.Within(paths.Resolve(dir), m.Host))
		}
		if !filepath.IsAbs(dir) || slices.ContainsFunc(mounts, mounted) {
			continue
		}
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program
		}
	}
	return ""
}
