package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// manual returns the text of each page, by its path.
func manual(t *testing.T) map[string]string {
	paths, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md", "../../examples/assemblyscript/README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		pages[path] = string(text)
	}
	return pages
}

// eachCommand visits the commands and all of their subcommands.
func eachCommand(path string, commands []*cli.Command, visit func(name string, command *cli.Command)) {
	for _, command := range commands {
		visit(path+" "+command.Name, command)
		eachCommand(path+" "+command.Name, command.Subcommands, visit)
	}
}

func standIn(w io.Writer, _ *syntax.CmdSubst) error {
	_, err := io.WriteString(w, "output")
	return err
}

// checkCalls parses each call of hermbox in a script, runs none, and returns their number.
func checkCalls(t *testing.T, where, script string) (calls int) {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), where)
	if err != nil {
		t.Fatal(err)
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 || call.Args[0].Lit() != "hermbox" {
			continue
		}
		args, err := expand.Fields(&expand.Config{CmdSubst: standIn}, call.Args...)
		app := newApp(nil)
		eachCommand("", app.Commands, func(_ string, command *cli.Command) {
			if len(command.Subcommands) == 0 || len(args) == 2 {
				command.Action = func(*cli.Context) error { return nil }
			}
		})
		if calls++; err == nil {
			err = app.Run(flagsFirst(app, args))
		}
		if err != nil {
			t.Errorf("%s: %q: %v", where, args, err)
		}
	}
	return calls
}

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	eachCommand("hermbox", newApp(nil).Commands, func(name string, command *cli.Command) {
		examples := regexp.MustCompile(`(?s)Example[^\n]*:\n.*`).FindString(command.Description)
		if checkCalls(t, name, examples); len(command.Subcommands) == 0 && !command.Hidden && !strings.Contains(examples, name) {
			t.Errorf("`%s --help` has no example", name)
		}
	})
}

func TestTheManualsCommandsParse(t *testing.T) {
	calls := 0
	for path, text := range manual(t) {
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
			calls += checkCalls(t, path, block[1])
		}
	}
	if calls < 50 {
		t.Errorf("only %d calls were found", calls)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	pages := manual(t)
	anchors := func(page string) (all []string) {
		for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
			words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
			all = append(all, strings.ReplaceAll(words, " ", "-"))
		}
		return all
	}
	for path, text := range pages {
		if page, ok := strings.CutPrefix(path, "../../docs/"); ok && !strings.Contains(pages["../../README.md"], "(docs/"+page+")") {
			t.Errorf("the README does not list %s", page)
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := path
			if link[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(path), link[1]))
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.Contains(anchors(pages[target]), link[2]) {
				t.Errorf("%s: %s leads nowhere", path, link[0][1:])
			}
		}
	}
}
