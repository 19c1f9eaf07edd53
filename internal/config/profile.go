package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

const defaultProfile = "default"

// ProfileDir returns the profile's directory: $HERMES_HOME, else ~/.hermes, or
// profiles/NAME below that for a named profile. It need not exist.
func ProfileDir(source Source) (string, error) {
	root := source.root()
	switch name := source.Profile; {
	case !filepath.IsAbs(root):
		return "", errors.New("cannot find the profile: set HOME or HERMES_HOME to an absolute path")
	case name == "" || name == defaultProfile:
		return root, nil
	case len(name) > 64 || name[0] == '-' || name[0] == '_',
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "":
		return "", fmt.Errorf(
			`bad profile name %q: use up to 64 of a-z, 0-9, "_" and "-", starting with a letter or digit`, name)
	}
	return filepath.Join(root, "profiles", source.Profile), nil
}

// Profile returns the profile's directory, as [ProfileDir] does.
func (c *Config) Profile() string { return c.profile }

// UserHome returns the home directory that the launching environment names,
// else the account's, else "". No .env changes it.
func (c *Config) UserHome() string {
	if home := c.source.home(); home != "" {
		return home
	}
	if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		return account.HomeDir
	}
	return ""
}

func (s Source) root() string {
	if dir := s.pathIn("HERMES_HOME"); dir != "" {
		return dir
	}
	return filepath.Join(s.home(), ".hermes")
}

// sharedRoot returns the directory that all of a user's profiles have in common. Hermes
// selects a named profile by pointing HERMES_HOME at it.
func (s Source) sharedRoot() string {
	root := s.root()
	if profiles := filepath.Dir(root); filepath.Base(profiles) == "profiles" {
		above := filepath.Dir(profiles)
		if _, err := os.Stat(filepath.Join(above, configName)); err == nil || filepath.Base(above) == ".hermes" {
			return above
		}
	}
	return root
}

func (s Source) home() string { return cmp.Or(s.getenv("HOME"), s.getenv("USERPROFILE")) }

// pathIn returns the path in a variable, resolved against the home and launch
// directories, or "" when it is blank.
func (s Source) pathIn(variable string) string {
	path := strings.TrimSpace(s.getenv(variable))
	_, inHome := paths.CutHome(path)
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path) || inHome:
		return filepath.Clean(paths.ExpandHome(path, s.home()))
	default:
		return filepath.Join(s.Dir, path)
	}
}

func (s Source) getenv(name string) string {
	for _, pair := range slices.Backward(s.Environ) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return ""
}

func (s Source) variables() map[string]string {
	variables := make(map[string]string, len(s.Environ))
	for _, pair := range s.Environ {
		if name, value, found := strings.Cut(pair, "="); found && name != "" {
			variables[name] = value
		}
	}
	return variables
}
