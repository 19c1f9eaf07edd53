package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func (s *setup) chooseBackend() (string, error) {
	backends, err := s.runtime.Backends()
	if err != nil {
		return "", err
	}
	say("checking the backends")
	rows := make([][]string, len(backends))
	var checks sync.WaitGroup
	for i, b := range backends {
		checks.Go(func() { rows[i] = []string{strconv.Itoa(i + 1), b.Name, s.health(b)} })
	}
	checks.Wait()
	if err := printTable(rows); err != nil {
		return "", err
	}

	current, _ := s.config.Get(config.KeyBackend)
	name := strings.ToLower(s.config.String(config.KeyBackend))
	if current.Pinned {
		say("your administrator has chosen %s (%s)", name, current.Origin)
		return name, nil
	}
	for {
		reply, err := prompt(s.ctx, fmt.Sprintf("Which backend? [%s] ", plaintext.Line(name)))
		if err != nil {
			return "", err
		}
		reply = strings.ToLower(cmp.Or(reply, name))
		if i := slices.IndexFunc(rows, func(row []string) bool { return slices.Contains(row[:2], reply) }); i >= 0 {
			return backends[i].Name, nil
		}
		say("give a number or a name from the list")
	}
}

func (s *setup) health(b runtime.BackendInfo) string {
	checks, err := s.runtime.Health(s.ctx, b.Name)
	if err != nil {
		return "not ready: " + err.Error()
	}
	if i := slices.IndexFunc(checks, func(check abi.Check) bool { return !check.OK }); i >= 0 {
		return "not ready: " + plaintext.Cut(checks[i].Detail, 100)
	}
	return "ready: " + b.Description
}

// commonKeySuffixes select the keys that setup always asks about. It asks about the rest on request.
var commonKeySuffixes = []string{
	"_url", "_host", "_user", "_image", "_context", "_namespace", "_id", "_mount_cwd_to_workspace", "_network",
}

func (s *setup) askForNeeds() error {
	for _, step := range s.needs.Instructions {
		fmt.Fprintln(os.Stderr, "  -", plaintext.Line(step))
	}
	for _, name := range s.needs.Credentials {
		if err := s.askForCredential(name); err != nil {
			return err
		}
	}
	var others []string
	for _, key := range s.needs.Keys {
		if !slices.ContainsFunc(commonKeySuffixes, func(end string) bool { return strings.HasSuffix(key, end) }) {
			others = append(others, key)
		} else if err := s.askForSetting(key); err != nil {
			return err
		}
	}
	if len(others) == 0 {
		return nil
	}
	more, err := s.confirm(fmt.Sprintf("Go through its %d other settings?", len(others)), false)
	if err != nil || !more {
		return err
	}
	for _, key := range others {
		if err := s.askForSetting(key); err != nil {
			return err
		}
	}
	return nil
}

func (s *setup) askForCredential(name string) error {
	if slices.Contains(s.config.Managed().Variables, name) {
		say("%s is set by your administrator", name)
		return nil
	}
	blank := "leave it unset"
	if slices.ContainsFunc(s.config.Env(), func(v config.Variable) bool { return v.Name == name && v.Value != "" }) {
		blank = "keep the one that is set"
	}
	value, err := promptSecret(s.ctx, fmt.Sprintf("%s (hidden; Enter to %s): ", plaintext.Line(name), blank))
	if value = strings.TrimSpace(value); err != nil || value == "" {
		return err
	}
	return s.config.SetCredential(name, value)
}

func (s *setup) askForSetting(key string) error {
	current, _ := s.config.Get(key)
	if current.Pinned {
		say("%s is %s, pinned by %s", key, valueText(current.Value), current.Origin)
		return nil
	}
	fmt.Fprintln(os.Stderr, plaintext.Line(current.Help))
	for {
		reply, err := prompt(s.ctx, plaintext.Line(fmt.Sprintf("%s [%s] ", key, valueText(current.Value))))
		if err != nil || reply == "" {
			return err
		}
		if err = s.config.Set(key, reply); err == nil {
			return nil
		}
		showError(err)
	}
}

func (s *setup) confirm(question string, byDefault bool) (bool, error) {
	choices := " [y/N] "
	if byDefault {
		choices = " [Y/n] "
	}
	for {
		reply, err := prompt(s.ctx, plaintext.Line(question)+choices)
		switch reply = strings.ToLower(reply); {
		case err != nil:
			return false, err
		case reply == "":
			return byDefault, nil
		case reply == "y", reply == "yes", reply == "n", reply == "no":
			return reply[0] == 'y', nil
		}
	}
}
