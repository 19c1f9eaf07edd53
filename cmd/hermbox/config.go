package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/internal/textfile"
	"github.com/hermbox/hermbox/runtime"
)

func configCommand() *cli.Command {
	return &cli.Command{
		Name:  "config",
		Usage: "show or change settings",
		Description: `Alone, it shows every setting with its origin, after what the administrator has pinned.

Example:
  hermbox config`,
		Flags:  []cli.Flag{jsonFlag()},
		Action: withConfig(showConfig),
		Subcommands: []*cli.Command{{
			Name: "get", Usage: "print the value in force", ArgsUsage: "KEY",
			Description: "Example:\n  hermbox config get terminal.backend",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes("KEY"),
			Action:      withConfig(getConfig),
		}, {
			Name: "explain", Usage: "show what every layer says, and which one wins", ArgsUsage: "KEY",
			Description: "Example:\n  hermbox config explain terminal.timeout",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes("KEY"),
			Action:      withConfig(explainConfig),
		}, {
			Name: "set", Usage: "write a setting, or a credential, to the profile", ArgsUsage: "KEY [VALUE]",
			Description: `A list or map is JSON. A key in capitals is a credential: it goes to the profile's
.env, and its value comes from a prompt or stdin, never from the command line.

Examples:
  hermbox config set terminal.jail_read '["~/go"]'
  hermbox config set ACMEBOX_TOKEN`,
			Action: withRuntime(setConfig),
		}, {
			Name: "unset", Usage: "remove a setting, or a credential, from the profile", ArgsUsage: "KEY",
			Description: "Example:\n  hermbox config unset terminal.cwd",
			Before:      takes("KEY"),
			Action: withConfig(func(c *cli.Context, cfg *config.Config) error {
				if key := c.Args().First(); isCredential(key) {
					return cfg.UnsetCredential(key)
				}
				return cfg.Unset(c.Args().First())
			}),
		}},
	}
}

func withConfig(action func(*cli.Context, *config.Config) error) cli.ActionFunc {
	return withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
		cfg, err := rt.Config()
		if err != nil {
			return err
		}
		return action(c, cfg)
	})
}

func showConfig(c *cli.Context, cfg *config.Config) error {
	if c.Args().Present() {
		return needsCommand(c)
	}
	managed := cfg.Managed()
	if wantsJSON(c) {
		return printJSON(map[string]any{"managed": managed, "profile": cfg.Profile(), "settings": cfg.All()})
	}
	var header [][]string
	if managed.Dir != "" {
		header = append(header,
			[]string{"Managed by your administrator:", describeManaged(managed)},
			[]string{"Pinned:", strings.Join(append(managed.Keys, managed.Variables...), ", ")})
	}
	if err := printTable(append(header, []string{"Profile:", cfg.Profile()}, nil)); err != nil {
		return err
	}
	rows := [][]string{{"KEY", "VALUE", "ORIGIN"}}
	for _, v := range cfg.All() {
		rows = append(rows, []string{
			v.Key, plaintext.Cut(valueText(v.Value), 60), origin(v.Origin, v.Pinned) + caveat(v),
		})
	}
	return printTable(rows)
}

func describeManaged(m config.Managed) string {
	text := fmt.Sprintf("%s (%d keys and %d variables pinned)", m.Dir, len(m.Keys), len(m.Variables))
	if m.Enforce {
		text += ", enforced"
	}
	return text
}

func origin(origin string, pinned bool) string {
	if pinned {
		return "pinned by " + origin
	}
	return origin
}

func caveat(v config.Value) string {
	switch {
	case v.Problem != "":
		return "; wrong: " + v.Problem
	case v.NotApplied:
		return "; not applied by hermbox"
	}
	return ""
}

// valueText is what `config set` would read back as the value.
func valueText(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSpace(text.String())
}

func errNoKey(key string) error {
	return abi.Errorf(abi.Invalid, "there is no key %q", key).WithHint("`hermbox config` lists them")
}

func getConfig(c *cli.Context, cfg *config.Config) error {
	value, ok := cfg.Get(c.Args().First())
	if !ok {
		return errNoKey(c.Args().First())
	}
	if wantsJSON(c) {
		return printJSON(value)
	}
	if caveat := caveat(value); caveat != "" {
		say("%s is from %s%s", value.Key, value.Origin, caveat)
	}
	_, err := fmt.Println(plaintext.Line(valueText(value.Value)))
	return err
}

func explainConfig(c *cli.Context, cfg *config.Config) error {
	candidates := cfg.Explain(c.Args().First())
	if candidates == nil {
		return errNoKey(c.Args().First())
	}
	if wantsJSON(c) {
		return printJSON(candidates)
	}
	rows := [][]string{{"KEY", "LAYER", "VALUE", "ORIGIN"}}
	for _, candidate := range candidates {
		row := []string{candidate.Key, candidate.Layer, valueText(candidate.Value), candidate.Origin}
		if candidate.Won {
			row[3] += " ← wins"
		}
		if candidate.Problem != "" {
			row[3] += "; wrong: " + candidate.Problem
		}
		rows = append(rows, row)
	}
	return printTable(rows)
}

// isCredential tells a variable's name from a setting's key.
func isCredential(key string) bool { return key == strings.ToUpper(key) && !strings.Contains(key, ".") }

func setConfig(c *cli.Context, rt *runtime.Runtime) error {
	cfg, err := rt.Config()
	if err != nil {
		return err
	}
	key := c.Args().First()
	if c.NArg() > 0 && isCredential(key) {
		return setCredential(c, cfg, key)
	}
	if err := takes("KEY", "VALUE")(c); err != nil {
		return err
	}
	if err := cfg.Set(key, c.Args().Get(1)); err != nil {
		return err
	}

	// A setting that was written and will not do what it says must not pass in silence.
	if cfg, err = rt.Config(); err != nil {
		return err
	}
	if value, _ := cfg.Get(key); value.NotApplied {
		say("warning: %s is saved, but hermbox does not apply it", value.Key)
	}
	if summary, err := rt.Summary(); err == nil && summary.Problem != nil {
		say("warning: the setting is saved, but commands cannot run yet")
		showError(summary.Problem)
	}
	return nil
}

func setCredential(c *cli.Context, cfg *config.Config, name string) (err error) {
	if c.NArg() > 1 {
		return usagef(c,
			"other users can see a command line, so a credential is read from a prompt or stdin; leave the value out")
	}
	var value string
	if interactive() {
		value, err = promptSecret(c.Context, plaintext.Line(name)+": ")
	} else {
		var data []byte
		data, err = io.ReadAll(io.LimitReader(os.Stdin, 4<<20)) // .env has a lower limit, even after decoding
		value = strings.TrimRight(string(textfile.Decode(data)), "\r\n")
	}
	if err != nil {
		return err
	}
	if value == "" {
		return abi.Errorf(abi.Invalid, "no value was given for %s", name).
			WithHint("to remove it, run `hermbox config unset %s`", name)
	}
	return cfg.SetCredential(name, value)
}
