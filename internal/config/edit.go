package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/hermbox/hermbox/internal/config/internal/dotenv"
	"github.com/hermbox/hermbox/internal/config/internal/yamlfile"
	"github.com/hermbox/hermbox/internal/textfile"
)

// Set writes a key to the profile's config.yaml, changing no other line. The
// text of a list or map is JSON, or YAML in brackets. A pinned key, or a parent
// of one, is refused with [ErrPinned].
func (c *Config) Set(key, text string) error {
	if err := c.refusePinned(key); err != nil {
		return err
	}
	if !isText(key + text) {
		return fmt.Errorf("the value of %q must be UTF-8 text without NUL", key)
	}
	path, known := c.catalog.split(key)
	var value any
	var err error
	switch {
	case known == nil:
		value, err = c.untypedValue(key, text)
	case known.Name == key && known.Type == untyped:
		value = plainValue(text)
	case known.Name == key:
		value, err = c.typedValue(known, text)
	case known.Type == Map && path[len(path)-1] != "":
		value = text
	case known.Type == ListMap:
		value, err = c.listMapEntry(known, path[len(path)-1], text)
	default:
		err = c.catalog.unknownKey(key)
	}
	if err != nil {
		return err
	}
	return c.editConfig(known, func(file string) (string, error) { return yamlfile.Set(file, path, value) })
}

// Unset removes a key or a section from the profile's config.yaml, if it is
// there. It refuses what [Config.Set] refuses as pinned.
func (c *Config) Unset(key string) error {
	if err := c.refusePinned(key); err != nil {
		return err
	}
	path, known := c.catalog.split(key)
	if len(c.under(key)) == 0 && key != keyOldBackend && (known == nil || !known.Type.isMap()) {
		return c.catalog.unknownKey(key)
	}
	return c.editConfig(known, func(file string) (string, error) { return yamlfile.Unset(file, path) })
}

// Append adds an item to a List key in the profile's config.yaml, unless it is
// there. Items that parallel calls add are all kept.
func (c *Config) Append(key, item string) error {
	if err := c.refusePinned(key); err != nil {
		return err
	}
	path, known := c.catalog.split(key)
	switch {
	case known == nil || known.Name != key:
		return c.catalog.unknownKey(key)
	case known.Type != List:
		return fmt.Errorf("cannot add to %s: it is not a list", key)
	case known.CheckItem != nil && known.CheckItem(item) != nil:
		return fmt.Errorf("cannot add that to %s: %w", key, known.CheckItem(item))
	case !isText(item):
		return fmt.Errorf("an item of %s must be UTF-8 text without NUL", key)
	case strings.Contains(item, "${"):
		return fmt.Errorf(
			"cannot add an item with ${...} to %s: it would be expanded on loading, and mean something else", key)
	}
	// A new list replaces the default, so it starts with the default's items.
	initial, _ := known.Default.([]string)
	return c.editConfig(known, func(file string) (string, error) { return yamlfile.Append(file, path, initial, item) })
}

// SetCredential writes a secret to the profile's .env, which it makes private.
// The name must be one that is kept from commands, and not pinned.
func (c *Config) SetCredential(name, value string) error {
	if err := c.checkVariable(name); err != nil {
		return err
	}
	switch {
	case !c.catalog.isCredential(name):
		return fmt.Errorf("%s is not a credential's name, so commands would see its value; "+
			"use a name that ends in _TOKEN, _KEY or _SECRET", name)
	case value == "" || !isText(value):
		return fmt.Errorf("the value of %s must be UTF-8 text without NUL, and not empty", name)
	}
	return c.editFile(envName, 0o600, func(file string) (string, error) { return dotenv.Set(file, name, value) })
}

// UnsetCredential removes a variable from the profile's .env, if it is there.
func (c *Config) UnsetCredential(name string) error {
	if err := c.checkVariable(name); err != nil {
		return err
	}
	return c.editFile(envName, fs.ModePerm, func(file string) (string, error) { return dotenv.Unset(file, name) })
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.Contains(s, "\x00") }

// A PinnedEditError refuses to change a pinned key. Its text is a whole sentence.
type PinnedEditError struct{ error }

func (e PinnedEditError) Unwrap() error { return e.error }

func pinnedError(name, file string) error {
	//nolint:revive,staticcheck // administrators know this sentence from Hermes
	err := fmt.Errorf("Cannot set '%s': it is %w (%s) and cannot be changed.", name, ErrPinned, file)
	return PinnedEditError{err}
}

func (c *Config) refusePinned(key string) error {
	for _, name := range c.names {
		s := c.settings[name]
		if s.pinned() &&
			(name == key || strings.HasPrefix(name, key+".") ||
				isWhole(s) && strings.HasPrefix(key, name+".")) {
			return pinnedError(key, s.winner().source)
		}
	}
	return nil
}

// isWhole reports whether a setting has no settings of its own below it.
func isWhole(s *setting) bool { return s.key == nil || s.key.Type == ListMap }

func isVariableName(name string) bool {
	const letters, digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_", "0123456789"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+digits) == ""
}

func (c *Config) checkVariable(name string) error {
	if !isVariableName(name) {
		// Not quoted: NAME=secret is an easy slip.
		return errors.New(`a variable's name has only letters, digits and "_", and starts with no digit`)
	}
	if _, pinned := valuesOf(c.managed.env)[name]; pinned {
		return pinnedError(name, c.managed.path(envName))
	}
	return nil
}

// typedValue checks text as loading will see it, and returns what to write.
func (c *Config) typedValue(key *knownKey, text string) (any, error) {
	expanded := key.parseText(text, c.trusted)
	value, err := key.convert(expanded)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s %w", key.Name, err)
	case key.Name == KeyBackend && key.isUnset(expanded):
		return nil, fmt.Errorf("%s cannot be empty; unset it instead", key.Name)
	case !strings.Contains(text, "${"):
		return value, nil
	case key.Type.isCollection():
		return key.convert(key.parseText(text, nil))
	}
	return text, nil
}

// listMapEntry checks the list for one entry of a ListMap key, and returns what to write.
func (c *Config) listMapEntry(key *knownKey, name, text string) (any, error) {
	list, err := yamlfile.Parse(text, nil)
	if err != nil {
		return nil, fmt.Errorf(`%s.%s must be a list, such as ["a", "b"]`, key.Name, name)
	}
	entries, err := key.toListMap(mapOf(name, *list))
	if err != nil {
		return nil, fmt.Errorf("%s %w", key.Name, err)
	}
	return entries.(map[string][]string)[name], nil
}

// untypedValue admits a key of Hermes's own where it is unlikely to be a typo.
func (c *Config) untypedValue(key, text string) (any, error) {
	section, inside := sectionOf(key), c.under(key)
	isOpen := isShared(section) || section == "model" ||
		!slices.Contains(sections, section) && len(c.under(section)) > 0
	switch {
	case len(inside) > 0 && c.settings[key] == nil:
		return nil, fmt.Errorf("%s is a section; set a key in it, such as %s", key, inside[0].name)
	case c.catalog.nearest(key, maxTypoEdits) != "",
		slices.Contains(strings.Split(key, "."), ""),
		!isOpen && len(inside) == 0:
		return nil, c.catalog.unknownKey(key)
	}
	return plainValue(text), nil
}

// plainValue reads text as YAML if it is a list or a map, or if that does not change its spelling.
func plainValue(text string) any {
	n, err := yamlfile.Parse(text, nil)
	if err == nil && (startsWithAny(text, "[{") || fmt.Sprint(n.Value()) == text) {
		return n.Value()
	}
	return text
}

// editConfig edits the file as loading reads it: with plain blanks, and with the key,
// which may be nil, written out if it is a quoted list or map.
func (c *Config) editConfig(key *knownKey, edit func(string) (string, error)) error {
	return c.editFile(c.configName, fs.ModePerm, func(file string) (string, error) {
		file, _ = yamlfile.PlainBlanks(file)
		if key == nil || !key.Type.isCollection() {
			return edit(file)
		}
		path := strings.Split(key.Name, ".")
		if text, isQuoted := yamlfile.StringAt(file, path); isQuoted {
			if value, err := key.convert(key.parseVariable(strings.TrimSpace(text))); err == nil {
				if file, err = yamlfile.Set(file, path, value); err != nil {
					return "", err
				}
			}
		}
		return edit(file)
	})
}

func (c *Config) editFile(name string, allowed fs.FileMode, edit func(string) (string, error)) error {
	path := filepath.Join(c.profile, name)
	if err := textfile.Update(path, allowed, edit); err != nil {
		return fmt.Errorf("cannot change %w", inFile(path, err))
	}
	return nil
}
