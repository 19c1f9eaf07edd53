// Package sshconfig asks OpenSSH's client what its configuration says of one host.
package sshconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/internal/process"
)

// ErrNoProgram says that a file has options, and there is no ssh to read them.
var ErrNoProgram = errors.New("the ssh program, which reads it, is not in PATH")

// A Query names the host to look up. Names reach the shell of a Match exec, so the caller
// must have checked them.
type Query struct {
	Alias string
	// User and Port are set if they have been chosen already.
	User string
	Port int
	// NoProxy is for a host that is reached from another.
	NoProxy bool
}

// Options are what `ssh -G` prints, by their names in lower case. They include ssh's defaults.
type Options map[string][]string

// First returns an option's first value, or "".
func (o Options) First(name string) string {
	if len(o[name]) == 0 {
		return ""
	}
	return o[name][0]
}

// An Answer is what ssh makes of one host. It is empty if there is no configuration.
type Answer struct {
	Options Options
	// Hash, LocalUser and LocalHome are ssh's %C, %u and %d. The last two come from the
	// system's list of accounts, not from the environment.
	Hash, LocalUser, LocalHome string
}

// A Reader reads one configuration file, and those that it includes.
type Reader struct {
	File, Home string
	// Env returns the environment for ssh, with the variables that the files name.
	Env func(names ...string) []string
	// Timeout bounds one run of ssh, with the programs that Match exec starts.
	Timeout time.Duration
	// Files are those that have been read so far.
	Files Files
}

// Read returns what the configuration says of a host. A missing or empty file needs no ssh.
func (r *Reader) Read(query Query) (Answer, error) {
	if err := r.Files.add(r.File, r.Home); err != nil {
		return Answer{}, err
	}
	if !r.Files.hasOptions() {
		return Answer{}, nil
	}
	for {
		env := r.Env(r.Files.variables...)
		stdout, log, err := r.run(env, r.arguments(query))
		for _, file := range filesIn(log) {
			if err := r.Files.add(file, r.Home); err != nil {
				return Answer{}, err
			}
		}
		if !slices.Equal(env, r.Env(r.Files.variables...)) {
			continue // an included file names a variable that ssh was not given
		}
		if err != nil {
			return Answer{}, err
		}
		return parseAnswer(stdout)
	}
}

// Defaults returns the options of a host that no file mentions.
func (r *Reader) Defaults() (Options, error) {
	stdout, _, err := r.run(r.Env(), []string{"-G", "-T", "-F", os.DevNull, "host"})
	return parseOptions(stdout), err
}

func (r *Reader) arguments(query Query) []string {
	// -v names the files that are read. ControlPath is of no use to hermbox, so it can carry
	// tokens back; and a first IdentityFile keeps ssh from listing its default ones.
	args := []string{"-G", "-T", "-v", "-F", r.File, "-oControlPath=%C:%u:%d", "-oIdentityFile=%%first"}
	if query.User != "" {
		args = append(args, "-l", query.User)
	}
	if query.Port != 0 {
		args = append(args, "-p", strconv.Itoa(query.Port))
	}
	if query.NoProxy {
		args = append(args, "-oProxyCommand=none")
	}
	return append(args, "--", query.Alias)
}

func (r *Reader) run(env, args []string) (stdout, log string, _ error) {
	program := findSSH(env)
	if program == "" {
		return "", "", fmt.Errorf("%s: %w", r.File, ErrNoProgram)
	}
	ctx, cancel := context.WithTimeout(context.Background(), r.Timeout)
	defer cancel()
	var output bytes.Buffer
	var messages boundedLog
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, &output, &messages
	cmd.Dir = string(filepath.Separator) // a project must not supply its files
	cmd.SysProcAttr = process.NewSession()
	cmd.WaitDelay = time.Second // Match exec may leave a daemon that holds stderr
	cmd.Cancel = func() error {
		process.KillGroup(cmd.Process.Pid)
		return cmd.Process.Kill()
	}
	err := cmd.Run()
	log = string(messages)
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return output.String(), log, nil
	case ctx.Err() != nil:
		return "", log, fmt.Errorf("ssh did not finish reading %s within %v; a Match exec may be waiting",
			r.File, r.Timeout)
	}
	return "", log, fmt.Errorf("ssh cannot use %s (%w): %s", r.File, err, errorLines(log))
}

// findSSH searches the PATH that ssh will have, which is not hermbox's own.
func findSSH(env []string) string {
	for _, entry := range env {
		path, ok := strings.CutPrefix(entry, "PATH=")
		if !ok {
			continue
		}
		for _, dir := range filepath.SplitList(path) {
			if program, err := exec.LookPath(filepath.Join(dir, "ssh")); err == nil && filepath.IsAbs(program) {
				return program
			}
		}
	}
	return ""
}

func parseOptions(stdout string) Options {
	options := Options{}
	for line := range strings.Lines(stdout) {
		if name, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), " "); ok {
			name = strings.ToLower(name)
			options[name] = append(options[name], value)
		}
	}
	return options
}

func parseAnswer(stdout string) (Answer, error) {
	options := parseOptions(stdout)
	tokens := strings.SplitN(options.First("controlpath"), ":", 3)
	if len(tokens) != 3 || options.First("hostname") == "" || options.First("identityfile") == "" {
		return Answer{}, fmt.Errorf("`ssh -G` did not answer as OpenSSH does: it printed %.100q", stdout)
	}
	options["identityfile"] = options["identityfile"][1:]
	return Answer{Options: options, Hash: tokens[0], LocalUser: tokens[1], LocalHome: tokens[2]}, nil
}
