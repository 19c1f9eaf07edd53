package denylist

import (
	"path"
	"slices"
)

var systemDirs = []string{
	"/etc", "/proc", "/sys", "/dev", "/root", "/boot", "/run", "/var/log", "/var/lib", "/var/run",
	"/private/etc", "/private/var/log", "/private/var/run", "/private/var/root",
}

var homeSecrets = []string{
	".ssh", ".aws", ".gnupg", ".kube", ".docker", ".config", ".azure", ".gcloud", "Library/Keychains",

	".npmrc", ".pypirc", ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials",
	".password-store", ".local/share/keyrings", ".vault-token", ".terraform.d", ".cache/huggingface/token",
	".claude.json", ".claude/.credentials.json", ".codex/auth.json",

	// Sandbox vendors' tokens.
	".modal.toml", ".daytona", ".e2b", ".fly", ".sprites", ".vercel", ".apptainer", ".singularity",
	".local/share/com.vercel.cli", "Library/Application Support/com.vercel.cli", "Library/Application Support/daytona",
}

var profileSecrets = []string{
	".env", "auth.json", "auth.lock", "credentials", "config.yaml", ".anthropic_oauth.json",
	"google_token.json", "google_oauth_pending.json", "auth/google_oauth.json", "webhook_subscriptions.json",
	"cache/bws_cache.json", "cache/bws_cache.enc.json", "pairing", "mcp-tokens", "sessions", "browser-profile",
	"state.db", "state.db-wal", "state.db-shm", "state.db-journal",
	"kanban.db", "kanban.db-wal", "kanban.db-shm", "kanban.db-journal",
	"hermbox", "profiles", "agents.yaml",
}

// InHome returns the paths that are secret in a home.
func InHome(home string) []string { return joinAll(home, homeSecrets) }

// InProfile returns the paths that are secret in a profile.
func InProfile(profile string) []string { return joinAll(profile, profileSecrets) }

func joinAll(dir string, names []string) []string {
	joined := make([]string, len(names))
	for i, name := range names {
		joined[i] = path.Join(dir, name)
	}
	return joined
}

func isSecretName(name string) bool {
	return slices.Contains([]string{".netrc", "_netrc", ".git-credentials", ".pgpass"}, name)
}
