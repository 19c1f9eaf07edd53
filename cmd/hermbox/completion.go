package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/shellword"
)

// Each script asks `hermbox completion SHELL -- WORDS`, where the last word is the one
// being typed. The library's own completion would run the command that follows a --.
var completionScripts = map[string]string{
	"bash": `_hermbox() {
	local IFS=$'\n'
	COMPREPLY=($(hermbox completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null))
}
complete -o default -F _hermbox hermbox
`,
	"zsh": `#compdef hermbox
_hermbox() {
	local -a found
	found=(${(f)"$(hermbox completion zsh -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
	if (($#found)); then compadd -a found; else _files; fi
}
compdef _hermbox hermbox
`,
	"fish": `complete -c hermbox -a '(hermbox completion fish -- (commandline -opc)[2..] ` +
		`(commandline -ct | string collect -a) 2>/dev/null)'
`,
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a completion script for bash, zsh or fish",
		ArgsUsage: "SHELL",
		Description: `Example, for ~/.bashrc:
  eval "$(hermbox completion bash)"`,
		Action: func(c *cli.Context) error {
			script, ok := completionScripts[c.Args().First()]
			if !ok {
				return usagef(c, "name a shell: bash, zsh or fish")
			}
			if c.NArg() == 1 {
				_, err := fmt.Print(script)
				return err
			}
			words := c.Args().Tail()
			typed, before := words[len(words)-1], words[:len(words)-1]
			for _, candidate := range candidates(c, before, typed) {
				// Keys come from files, and a shell would insert whatever they hold.
				if strings.HasPrefix(candidate, typed) && shellword.Join([]string{candidate}) == candidate {
					fmt.Println(candidate)
				}
			}
			return nil
		},
	}
}

// candidates returns what may follow the words before.
func candidates(c *cli.Context, before []string, typed string) (found []string) {
	if slices.Contains(before, "--") {
		return nil
	}
	command := &cli.Command{Flags: c.App.Flags, Subcommands: c.App.Commands}
	for _, word := range before {
		if inner := command.Command(word); inner != nil {
			command = inner
		}
	}
	last := ""
	if len(before) > 0 {
		last = before[len(before)-1]
	}
	switch {
	case last == "--backend" || strings.HasPrefix(command.ArgsUsage, "KEY") && last == command.Name:
		return configured(c, last == "--backend")
	case strings.HasPrefix(last, "-") && takesValue(command.Flags, strings.TrimLeft(last, "-")):
		return nil
	case strings.HasPrefix(typed, "-"):
		for _, flag := range command.Flags {
			found = append(found, "--"+flag.Names()[0])
		}
		return found
	}
	for _, inner := range command.VisibleCommands() {
		found = append(found, inner.Name)
	}
	return found
}

// configured returns the backends' names, or else the settings' keys. Completion is no
// place to report a fault.
func configured(c *cli.Context, backends bool) (found []string) {
	rt, err := open(c)
	if err != nil {
		return nil
	}
	defer rt.Close()
	if backends {
		all, _ := rt.Backends()
		for _, b := range all {
			found = append(found, b.Name)
		}
	} else if cfg, err := rt.Config(); err == nil {
		for _, value := range cfg.All() {
			found = append(found, value.Key)
		}
	}
	return found
}
