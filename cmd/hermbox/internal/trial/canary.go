package trial

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/runtime"
)

// minSecret is the length from which a value is unlikely to turn up by chance.
const minSecret = 8

// canaries name made-up secrets: one of nobody's, and one that looks like the plugin's own.
func (t *trial) canaries() []string {
	return []string{"TRIAL_CANARY_API_KEY", strings.ToUpper(t.name) + "_CANARY_TOKEN"}
}

func (t *trial) search(place, text string) (err error) {
	for _, name := range slices.Sorted(maps.Keys(t.secrets)) {
		if value := t.secrets[name]; len(value) >= minSecret && strings.Contains(text, value) {
			err = errors.Join(err, fmt.Errorf("the value of %s is in %s", name, place))
		}
	}
	return err
}

// searchEnvironment finds a service that hands its token on to commands. The dump is in
// hexadecimal because the host would mask a secret in plain text.
func (t *trial) searchEnvironment(ctx context.Context, session *runtime.Session) error {
	var dump strings.Builder
	result, err := session.Exec(ctx, runtime.Command{Backend: t.name, Text: `env | od -An -v -tx1`, Stdout: &dump})
	if err != nil {
		return err
	}
	environ, err := hex.DecodeString(strings.Join(strings.Fields(dump.String()), ""))
	if err != nil || result.ExitCode != 0 || len(environ) == 0 {
		return errors.New("the sandbox's environment could not be read with env and od")
	}
	return t.search("the environment of commands", string(environ))
}

func (t *trial) searchFiles() error {
	found := t.search("the trace", t.trace.all())
	err := filepath.WalkDir(t.profile(), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(path)
		found = errors.Join(found, t.search(strings.TrimPrefix(path, t.root), string(data)))
		return err
	})
	return errors.Join(found, err)
}
