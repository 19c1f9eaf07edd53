package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A layer is a source of settings. A greater one is stronger.
type layer int

const (
	layerDefault layer = iota
	layerProfileEnv
	layerLaunch
	layerProfileConfig
	layerCall
	layerManagedEnv
	layerManagedConfig
)

func (l layer) String() string {
	return [...]string{
		"default", "profile .env", "launch", "profile config", "call", "managed .env", "managed config",
	}[l]
}

// Sources that are not files.
const (
	fromDefault     = "default"
	fromEnvironment = "environment"
	fromOverlay     = "--overlay"
	fromCall        = "call"
)

// An origin is where a value was written.
type origin struct {
	layer    layer
	source   string // a path, or one of the constants above
	line     int
	variable string
}

func (o origin) managed() bool { return o.layer >= layerManagedEnv }

func (o origin) String() string {
	text := o.source
	if o.managed() {
		text = "managed " + text
	}
	if o.line > 0 {
		text += ":" + strconv.Itoa(o.line)
	}
	if o.variable != "" {
		text += " (" + o.variable + ")"
	}
	return text
}

// An offer is one layer's value for a setting.
type offer struct {
	origin
	value any   // as written, if wrong is set
	wrong error // why it is not of the key's type

	isDefault bool // it was written empty, which stands for the default
}

// A setting is one leaf: a known key, an entry of a Map key, or a leaf that
// only Hermes understands.
type setting struct {
	name   string
	path   []string
	key    *knownKey // nil for a leaf of unknown type
	offers []offer   // weakest first; never empty
}

func (s *setting) winner() offer { return s.offers[len(s.offers)-1] }
func (s *setting) pinned() bool  { return s.winner().managed() }
func (s *setting) applied() bool { return s.key != nil && s.key.applied }

func (s *setting) isSetIn(source string) bool {
	return slices.ContainsFunc(s.offers, func(o offer) bool { return o.source == source && o.wrong == nil })
}

// firstInForce returns the index from which the offers make up the value: the
// winner's, except that a managed deny list leaves the user's own in force.
func (s *setting) firstInForce() int {
	i := len(s.offers) - 1
	for isDenyList(s.name) && i > 0 && s.offers[i].managed() && s.offers[i-1].layer != layerDefault {
		i--
	}
	return i
}

func (s *setting) inForce() []offer { return s.offers[s.firstInForce():] }

// value returns what execution uses. A wrong value gives nil, not the default,
// so that a mistyped backend can never read as local.
func (s *setting) value() any {
	offers := s.inForce()
	if len(offers) == 1 {
		if offers[0].wrong != nil {
			return nil
		}
		return offers[0].value
	}
	union, seen := []string{}, map[string]bool{}
	for _, o := range offers {
		items, _ := o.value.([]string)
		for _, item := range items {
			if !seen[item] {
				union, seen[item] = append(union, item), true
			}
		}
	}
	return union
}

func (s *setting) problem() error {
	var problems []error
	for _, o := range s.inForce() {
		if o.wrong != nil {
			problems = append(problems, fmt.Errorf("%s: %s %w", o.origin, s.name, o.wrong))
		}
	}
	return errors.Join(problems...)
}

// overruled returns the offers, other than the default, that lost to another value.
func (s *setting) overruled() []offer {
	return slices.DeleteFunc(slices.Clone(s.offers[:s.firstInForce()]), func(o offer) bool {
		return o.layer == layerDefault || reflect.DeepEqual(o.value, s.winner().value)
	})
}

func (s *setting) describeLoss(loser offer) string {
	return fmt.Sprintf("%s from %s is not used: %s wins", s.name, loser.origin, s.winner().origin)
}

// under returns the settings at or below a dotted name, sorted.
func (c *Config) under(name string) []*setting {
	var found []*setting
	if s := c.settings[name]; s != nil {
		found = append(found, s)
	}
	prefix := name + "."
	i, _ := slices.BinarySearch(c.names, prefix)
	for ; i < len(c.names) && strings.HasPrefix(c.names[i], prefix); i++ {
		found = append(found, c.settings[c.names[i]])
	}
	return found
}
