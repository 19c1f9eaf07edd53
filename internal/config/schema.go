package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
	"github.com/hermbox/hermbox/internal/credential"
)

// Type is the type of a key's value.
type Type string

// The types, each with the Go type that [Config.Settings] gives it.
const (
	String Type = "string" // string
	Int    Type = "int"    // int
	Float  Type = "float"  // float64
	Bool   Type = "bool"   // bool
	List   Type = "list"   // []string
	Map    Type = "map"    // map[string]string, merged entry by entry
	URL    Type = "url"    // string: empty, or with a scheme and a host
	// ListMap is a map[string][]string. The strongest layer gives all of it, so it can be pinned whole.
	ListMap Type = "map of lists"

	untyped Type = "untyped" // any value, as written: the key's owner is not in this program
)

func (t Type) isMap() bool        { return t == Map || t == ListMap }
func (t Type) isCollection() bool { return t == List || t.isMap() }

// Key declares a setting that hermbox applies.
type Key struct {
	Name    string // in full, such as "terminal.jail_read"
	Type    Type
	Default any      // nil is the type's zero value
	Choices []string // if any, the values that a String may have, in any letter case
	// CheckItem, if set, judges each item of a List or ListMap. Its error must not quote the item.
	CheckItem func(string) error
	Help      string
	Backend   string // the owner, or "" for a general key; backends share a key by declaring it alike

	// Weakens lists the pins that a user can undo by setting this key.
	Weakens []Pin
	// Fallback names a variable that gives a String or URL its value while the key has none.
	Fallback string
	// ThirdParty marks an installed plugin's key, whose Fallback counts only in a .env,
	// and only if it is no name of Hermes's.
	ThirdParty bool
}

// Schema is what the registered backends add to the built-in keys.
type Schema struct {
	Keys        []Key
	Credentials []string // names of variables that hold backends' secrets
	// DefaultBackend, if set, takes the place of local as the default of terminal.backend.
	DefaultBackend string
}

// A knownKey is a Key with its Default converted to its Type.
type knownKey struct {
	Key
	applied  bool
	owners   []string // none for a general key
	variable string   // that sets it, if any
}

func (k *knownKey) affects(backend string) bool {
	return len(k.owners) == 0 || slices.Contains(k.owners, backend)
}

// A catalog holds every key whose type is known.
type catalog struct {
	all, applied []*knownKey
	byName       map[string]*knownKey
	byVariable   map[string]*knownKey
	credentials  []string
}

func newCatalog(schema Schema) (*catalog, error) {
	unapplied := unappliedKeys()
	size := len(builtinKeys) + len(schema.Keys) + len(unapplied)
	c := &catalog{
		byName:      make(map[string]*knownKey, size),
		byVariable:  make(map[string]*knownKey, size),
		credentials: slices.Clone(schema.Credentials),
	}
	for _, key := range slices.Concat(builtinKeys, schema.Keys) {
		if key.Name == KeyBackend && key.Backend == "" && schema.DefaultBackend != "" {
			key.Default = schema.DefaultBackend
		}
		if err := c.declare(key, true); err != nil {
			return nil, fmt.Errorf("backend %q cannot declare %s: %w", key.Backend, key.Name, err)
		}
	}
	c.applied = slices.Clip(c.all)
	for _, key := range unapplied {
		if c.byName[key.Name] == nil {
			if err := c.declare(key, false); err != nil {
				return nil, fmt.Errorf("a backend's key collides with %s: %w", key.Name, err)
			}
		}
	}
	return c, nil
}

func (c *catalog) declare(key Key, applied bool) (err error) {
	k := &knownKey{Key: key, applied: applied, variable: irregularVariable(key.Name)}
	k.Choices = slices.Clone(key.Choices)
	if k.Default, err = k.typedDefault(); err != nil {
		return fmt.Errorf("its default %w", err)
	}
	if key.Backend != "" {
		k.owners = []string{key.Backend}
	}
	if leaf, ok := strings.CutPrefix(key.Name, "terminal."); ok && k.variable == "" {
		k.variable = "TERMINAL_" + strings.ToUpper(leaf)
	}
	if first := c.byName[key.Name]; first != nil {
		if first.Backend == "" || k.Backend == "" || first.Type != k.Type ||
			!reflect.DeepEqual(first.Default, k.Default) || !slices.Equal(first.Choices, k.Choices) {
			return errors.New("it is already declared differently")
		}
		first.owners = append(first.owners, key.Backend)
		return nil
	}
	if k.variable != "" {
		if other := c.byVariable[k.variable]; other != nil {
			return fmt.Errorf("%s already sets %s", k.variable, other.Name)
		}
		c.byVariable[k.variable] = k
	}
	c.byName[key.Name] = k
	c.all = append(c.all, k)
	return nil
}

// typedDefault accepts a default in whatever Go type a manifest was decoded to.
func (k *knownKey) typedDefault() (any, error) {
	if k.Default == nil {
		return k.Type.zero()
	}
	n := &yamlfile.Node{Kind: yamlfile.Scalar, Text: fmt.Sprint(k.Default)}
	if k.Type.isCollection() {
		text, err := json.Marshal(k.Default)
		if err == nil {
			n, err = yamlfile.Parse(string(text), nil)
		}
		if err != nil {
			return nil, fmt.Errorf("is not plain data: %w", err)
		}
	}
	if k.isUnset(n) {
		return k.Type.zero()
	}
	return k.convert(n)
}

func (c *catalog) isCredential(name string) bool {
	return credential.IsName(name) || slices.Contains(c.credentials, name)
}

// split returns the path of a dotted name, and the key that it is or lies
// within, if any. The name of a map's entry may itself hold dots.
func (c *catalog) split(name string) ([]string, *knownKey) {
	path := strings.Split(name, ".")
	for n := len(path); n > 0; n-- {
		if key := c.byName[strings.Join(path[:n], ".")]; key != nil {
			if n < len(path) {
				path = append(path[:n], strings.Join(path[n:], "."))
			}
			return path, key
		}
	}
	return path, nil
}

func sectionOf(name string) string {
	section, _, _ := strings.Cut(name, ".")
	return section
}
