// Package credential recognises credentials by the name or the value of an
// environment variable. Names are compared without regard to case.
package credential

import (
	"slices"
	"strings"
)

// IsName reports whether a variable of this name is kept from commands: it is
// one that Hermes Agent strips, or it is shaped like a credential.
func IsName(name string) bool {
	name = strings.ToUpper(name)
	_, listed := slices.BinarySearch(hermesSettings, name)
	return listed || isSecret(name) ||
		strings.HasPrefix(name, "AUXILIARY_") && strings.HasSuffix(name, "_BASE_URL") ||
		// AWS tools fail when they find the id without its secret.
		strings.HasSuffix(name, "ACCESS_KEY_ID")
}

// IsSecretName reports whether the value of such a variable is itself secret,
// and so worth masking in output. It implies [IsName], which also covers URLs,
// hosts, identifiers and paths.
func IsSecretName(name string) bool {
	name = strings.ToUpper(name)
	switch name {
	case "GOOGLE_APPLICATION_CREDENTIALS", "TERMINAL_SSH_KEY": // paths
		return false
	}
	return isSecret(name) && !strings.HasSuffix(name, "PUBLIC_KEY")
}

func isSecret(name string) bool {
	_, listed := slices.BinarySearch(hermesSecrets, name)
	return listed || shapedLikeSecret(name)
}

func shapedLikeSecret(name string) bool {
	last := name[strings.LastIndexAny(name, "_-.")+1:]
	switch last {
	case "KEY", "PASS", "PAT", "PWD":
		// Alone, these are ordinary shell variables.
		return last != name
	case "CREDENTIAL", "CREDENTIALS", "SECRETS":
		return true
	}
	return slices.ContainsFunc(secretEndings, func(ending string) bool {
		return strings.HasSuffix(name, ending)
	})
}

// secretEndings need no separator before them, as in PGPASSWORD.
var secretEndings = []string{
	"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "API_KEYS",
	"SECRETKEY", "SECRET_KEY_BASE", "SSHPASS", "CONNECTION_STRING", "WEBHOOK_URL",
}

// IsEnvFile reports whether a file of this name holds variables, and is not a mere example of one.
func IsEnvFile(name string) bool {
	if slices.Contains([]string{".env.example", ".env.sample", ".env.template"}, name) {
		return false
	}
	return name == ".envrc" || strings.HasPrefix(name, ".env.") || strings.HasSuffix(name, ".env")
}
