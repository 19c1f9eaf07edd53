package docker

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/textfile"
	"github.com/hermbox/hermbox/runtime/backend"
)

// A flagFile is a file of this machine that a flag names.
type flagFile struct {
	path  string
	apply func(text string) error
}

// fromFile returns a flag that leaves its file for [spec.readFlagFiles], which needs to know every mount.
func (s *spec) fromFile(apply func(text string) error) func(string) error {
	return func(name string) error {
		path, err := s.hostPath(name)
		s.flagFiles = append(s.flagFiles, flagFile{path, apply})
		return err
	}
}

// readFlagFiles refuses a file that a sandbox can write. It could name a secret to be passed
// in, or become a link to one.
func (s *spec) readFlagFiles(profile backend.Profile) error {
	s.namedVariables = slices.Concat(slices.Collect(maps.Keys(s.plan.Env)), s.plan.Forward)
	for _, f := range s.flagFiles {
		if s.sandboxCouldWrite(f.path, profile) {
			return abi.Errorf(abi.NotConfigured, "a sandbox can write %s, and so could choose its own settings",
				f.path).
				WithHint("copy it out of %s, and name the copy", filepath.Dir(f.path))
		}
		file := textfile.Read(f.path)
		if !file.Exists {
			return fmt.Errorf("%s does not exist", f.path)
		}
		text, err := file.Text()
		if err == nil {
			err = f.apply(text)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
	}
	return nil
}

// eachEntry goes through a file in the docker command's format, where quotes are part of a value.
func eachEntry(text string, apply func(entry string) error) error {
	for i, line := range strings.Split(text, "\n") {
		entry := strings.TrimLeft(line, " \t")
		if entry == "" || entry[0] == '#' {
			continue
		}
		if !utf8.ValidString(entry) {
			return &textfile.LineError{Line: i + 1, Cause: textfile.StrayByte}
		}
		if err := apply(entry); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// addEnvFile gives way to --env and terminal.docker_env, as in docker run.
func (s *spec) addEnvFile(text string) error {
	return eachEntry(text, func(entry string) error {
		name, _, _ := strings.Cut(entry, "=")
		if !syntax.ValidName(name) {
			return errors.New("it must be NAME=VALUE or NAME") // the line may be part of a secret
		}
		if slices.Contains(s.namedVariables, name) {
			return nil
		}
		return s.addEnv(entry)
	})
}

func (s *spec) addLabelFile(text string) error {
	s.shapingFlags = append(s.shapingFlags, hash(text))
	return eachEntry(text, s.addLabel)
}

func (s *spec) addSeccompProfile(text string) error {
	if !json.Valid([]byte(text)) {
		return errors.New("a seccomp profile must be JSON")
	}
	s.shapingFlags = append(s.shapingFlags, hash(text))
	s.host.SecurityOpt = append(s.host.SecurityOpt, "seccomp="+text)
	return nil
}
