// Package agents describes coding agents as data: what each needs to run in a jail, and which of its
// settings make it use hermbox over MCP. The profile's agents.yaml adds to the descriptions in this
// package's. Nothing is read from a workspace.
package agents

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/internal/errs"
	"github.com/hermbox/hermbox/internal/textfile"
)

// FileName is that of the user's descriptions, in the profile.
const FileName = "agents.yaml"

//go:embed agents.yaml
var builtin string

// ErrUnknown marks the error for a name that has no description.
var ErrUnknown = errors.New("no such agent")

// An Agent is one description. docs/agents.md has the meaning of each field.
type Agent struct {
	Name string `yaml:"-"`

	Program string            `yaml:"program"`
	Folders []string          `yaml:"folders"`
	Start   string            `yaml:"start"`
	Env     map[string]string `yaml:"env"`
	Pass    []string          `yaml:"pass"`
	Hosts   []string          `yaml:"hosts"`
	Models  map[string]Model  `yaml:"models"`

	MCP []SettingsFile `yaml:"mcp"`
}

// A Model is a service that an agent talks to.
type Model struct {
	URL string `yaml:"url"`
	// URLVariable names the variable that takes the place of URL.
	URLVariable string `yaml:"url_variable"`
	// Keys are the variables that hold its secrets.
	Keys []string `yaml:"keys"`
}

// A SettingsFile is one of an agent's own, and what hermbox puts in it. Keys are separated by dots.
type SettingsFile struct {
	// Folders are the places that it may have. The first counts whose variable, if it has one, is set.
	Folders []string `yaml:"folders"`
	// Names are those that it may have. The first counts that exists, or else the last.
	Names  []string `yaml:"names"`
	Format string   `yaml:"format"`

	// Text is what a file of the format "text" gains at its end.
	Text string `yaml:"text"`

	Set map[string]any      `yaml:"set"`
	Add map[string][]string `yaml:"add"`
	// VariableList and VariableMap are where an agent that filters a server's environment takes the names to
	// let through: as a list, or as NAME: $NAME.
	VariableList string `yaml:"variable_list"`
	VariableMap  string `yaml:"variable_map"`
	// WithoutNamespaces is for a Linux on which the agent's own sandbox cannot start.
	WithoutNamespaces struct {
		Set     map[string]any `yaml:"set"`
		Warning string         `yaml:"warning"`
	} `yaml:"without_namespaces"`
}

// Find returns the description of an agent, for the profile in a directory.
func Find(profile, name string) (Agent, error) {
	all, err := load(profile)
	if err != nil {
		return Agent{}, err
	}
	agent, found := all[strings.ToLower(name)]
	if !found {
		unknown := abi.Errorf(abi.Invalid, "there is no agent %q", name).WithHint("use one of %s, or describe it in %s",
			strings.Join(slices.Sorted(maps.Keys(all)), ", "), filepath.Join(profile, FileName))
		return Agent{}, errs.Mark(unknown, ErrUnknown)
	}
	return agent, nil
}

func load(profile string) (map[string]Agent, error) {
	all := map[string]Agent{}
	if err := merge(all, builtin); err != nil {
		return nil, err
	}
	path := filepath.Join(profile, FileName)
	text, err := textfile.Read(path).Text()
	if err == nil {
		err = merge(all, text)
	}
	if err != nil {
		return nil, abi.Errorf(abi.NotConfigured, "%s: %w", path, err).WithHint("correct the file, or remove it")
	}
	return all, nil
}

// merge applies a file of descriptions. A field that it leaves out keeps its value, and so does an entry of a map.
func merge(all map[string]Agent, text string) error {
	// Only a decoder can refuse unknown fields, and only a node can be decoded onto an earlier value.
	strict := yaml.NewDecoder(strings.NewReader(text))
	strict.KnownFields(true)
	if err := strict.Decode(new(map[string]Agent)); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if err := strict.Decode(new(any)); !errors.Is(err, io.EOF) {
		return errors.New("it has more than one document")
	}
	var nodes map[string]yaml.Node
	if err := yaml.Unmarshal([]byte(text), &nodes); err != nil {
		return err
	}
	for _, written := range slices.Sorted(maps.Keys(nodes)) {
		name, node := strings.ToLower(written), nodes[written]
		agent, known := all[name]
		if !known {
			agent = Agent{Name: name, Program: name}
		}
		if err := node.Decode(&agent); err != nil {
			return err
		}
		if err := agent.check(); err != nil {
			return fmt.Errorf("%s: %w", written, err)
		}
		all[name] = agent
	}
	return nil
}

func (a Agent) check() error {
	if matched, _ := regexp.MatchString(`^[a-z0-9][a-z0-9_.-]{0,63}$`, a.Name); !matched {
		return errors.New(`a name has up to 64 of a-z, 0-9, "_", "." and "-"`)
	}
	for _, host := range a.Hosts {
		if _, err := egress.ParseRule(host); err != nil {
			return fmt.Errorf("hosts: %w", err)
		}
	}
	variables := slices.Concat(slices.Collect(maps.Keys(a.Env)), a.Pass)
	for name, model := range a.Models {
		if _, err := parseEndpoint(model.URL); err != nil {
			return fmt.Errorf("models.%s.url %w", name, err)
		}
		variables = append(variables, model.Keys...)
	}
	variable := regexp.MustCompile(`^[A-Za-z_]\w*$`)
	if slices.ContainsFunc(variables, func(name string) bool { return !variable.MatchString(name) }) {
		// It is not quoted, since it may be a key's value.
		return errors.New("env, pass and keys take the names of variables, and one is not a name")
	}
	for _, file := range a.MCP {
		if len(file.Folders) == 0 || len(file.Names) == 0 {
			return errors.New("each file under mcp needs folders and names")
		}
	}
	return nil
}
