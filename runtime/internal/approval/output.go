package approval

import (
	"strings"
)

// Some text is unknown, but of a known sort.
const (
	foundProcesses = unknown + "\ue001" // the ids that a search of the processes gives
	foundFiles     = unknown + "\ue002" // the files that a search gives; see [checker.noteSearch]
	setupScript    = unknown + "\ue003" // the lines that a well-known tool has a shell evaluate
	ownProcess     = unknown + "\ue004" // $!

	// Each search of a command has a mark, from firstSearch on. What any further one finds is unknown.
	firstSearch = '\ue005'
	maxSearches = 256

	// freshTemp stands for whatever mktemp makes.
	freshTemp = "/tmp/tmp.XXXXXXXXXX"
)

func isMarker(r rune) bool { return '\ue000' <= r && r < firstSearch+maxSearches }

func isFound(text string) bool { return strings.HasPrefix(text, foundFiles) && isUnknown(text) }

// isUnknown reports whether none of text is known.
func isUnknown(text string) bool {
	text = strings.TrimSpace(text)
	return text != "" && strings.TrimFunc(text, isMarker) == ""
}

// obscure returns what is known of text that was made from value.
func obscure(value string) string {
	if strings.Contains(value, foundProcesses) {
		return foundProcesses
	}
	return unknown
}

// printed returns what a simple command writes into a pipe or a substitution.
func (c *checker) printed(argv []string) string {
	if len(argv) == 0 {
		return unknown
	}
	name, args := programName(argv[0]), argv[1:]
	search, lists := listing(name, args)
	switch {
	case name == "sudo" && !c.tooComplex():
		return c.printed(parseLeading(args, "-u").operands)
	case name == "mktemp":
		return freshTemp
	case name == "pwd":
		return c.workingDir()
	case name == "which" && len(args) == 1, name == "command" && len(args) == 2 && args[0] == "-v":
		return unknown + "/" + args[len(args)-1]
	case lists && (c.forked || c.captured):
		return c.noteSearch(search)
	case isFound(c.stdin) && oneOf(name, "grep egrep sort uniq head tail"):
		return c.stdin
	case searchesProcesses(name, args):
		return foundProcesses
	case printsSetup(name, args):
		return setupScript
	case c.forked:
		if text, ok := c.echoed(name, args); ok {
			return text
		}
	}
	return obscure(c.stdin[:min(len(c.stdin), maxValue)] + strings.Join(args, " "))
}

// echoed returns the output of a command that only repeats what it is given.
func (c *checker) echoed(name string, args []string) (string, bool) {
	switch {
	case name == "cat" && len(args) == 0 && c.stdin != "":
		return c.stdin, true
	case name == "echo":
		for len(args) > 0 && oneOf(args[0], "-n -e -E -ne -en") {
			args = args[1:]
		}
		text := strings.Join(args, " ")
		if strings.Contains(text, `\`) { // shells disagree about what echo does with these
			return unknown + "\n" + unescape(text), true
		}
		return text, true
	case name == "printf" && len(args) > 0 && args[0] == `%s\n`:
		return strings.Join(args[1:], "\n"), true
	case name == "printf" && len(args) == 1 && !strings.Contains(args[0], "%"):
		return unescape(args[0]), true
	}
	return "", false
}

// setupCommands have tools print their shell set-up. Each is the first argument, where the tool needs one.
var setupCommands = []struct{ tools, first string }{
	{"pyenv rbenv nodenv goenv jenv plenv phpenv luaenv scalaenv swiftenv anyenv", "init virtualenv-init"},
	{"starship zoxide atuin mcfly oh-my-posh", "init"},
	{"conda mamba micromamba", "shell.bash shell.posix shell"},
	{"mise rtx", "activate env hook-env"},
	{"fnm opam go poetry rustup vfox", "env activate"},
	{"direnv", "hook export"},
	{"brew", "shellenv"},
	{"pixi", "shell-hook"},
	{"devbox", "shellenv"},
	{"pdm", "venv --pep582"},
	{"luarocks", "path"},
	{"fzf", "--bash"},
	{"thefuck", "--alias"},
	{"ssh-agent keychain dircolors lesspipe lesspipe.sh dbus-launch path_helper register-python-argcomplete", ""},
}

// completingTools print their shell's completions when asked.
const completingTools = "kubectl helm minikube kind k3d docker podman gh glab npm pnpm pip pip3 uv poetry rustup " +
	"deno mise just task flux argocd eksctl pulumi doctl fnm pixi hermbox"

func printsSetup(name string, args []string) bool {
	first := commandLine{operands: args}.operand(0)
	if oneOf(first, "completion completions generate-shell-completion --completions") {
		return oneOf(name, completingTools)
	}
	for _, setup := range setupCommands {
		if oneOf(name, setup.tools) {
			return setup.first == "" || oneOf(first, setup.first)
		}
	}
	return false
}
