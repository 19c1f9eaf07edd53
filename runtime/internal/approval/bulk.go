package approval

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/shellword"
)

// These programs run a command for each of many items.

func (c *checker) xargs(args []string) {
	line := parseLeading(args, "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs --max-chars")
	if len(line.operands) == 0 {
		return
	}
	item, items := c.inputItems()
	c.bulk, c.stdin = true, ""
	if placeholders := line.values("-I -J -i --replace"); len(placeholders) > 0 {
		c.run(fillIn(line.operands, cmp.Or(placeholders[0], "{}"), item))
	} else {
		c.run(slices.Concat(line.operands, items))
	}
}

// inputItems returns a word that stands for any item of the input, and the items themselves if they are known.
func (c *checker) inputItems() (item string, items []string) {
	input := c.input()
	if item = obscure(input); isUnknown(input) {
		item = input
	}
	if input != "" && len(input) < maxValue && !strings.ContainsAny(input, unknown+`"'\`) {
		return item, strings.Fields(input)
	}
	return item, []string{item}
}

// parallel gives its command to a shell. With no command, each item is one.
func (c *checker) parallel(args []string) {
	command := parseLeading(args, "-a -C -d -I -j -L -n -N -P -S --arg-file --colsep --delay --delimiter --halt "+
		"--joblog --jobs --max-args --results --retries --sshlogin --timeout --tmpdir --workdir --wd --tagstring "+
		"--block --env --header --load --max-procs --memfree --nice --basefile --return --sshloginfile").operands
	_, items := c.inputItems()
	if i := slices.IndexFunc(command, func(arg string) bool { return strings.HasPrefix(arg, ":::") }); i >= 0 {
		if command, items = command[:i], command[i+1:]; slices.ContainsFunc(args, isItemFile) {
			items = []string{unknown}
		}
	} else if len(command) == 0 {
		c.shell(nil)
		return
	}
	c.bulk, c.stdin = true, ""
	for _, item := range items {
		if len(command) > 0 && !isUnknown(item) && !isGlob(item) {
			item = shellword.Quote(item)
		}
		c.script(strings.Join(withItem(command, item), " "))
	}
}

func isItemFile(arg string) bool { return strings.HasPrefix(arg, "::::") }

func (c *checker) fd(args []string) {
	own, commands := splitFd(args)
	if len(commands) > 0 {
		c.bulk = true
		found := c.noteSearch(fdsSearch(own))
		for _, command := range commands {
			c.run(withItem(command, found))
		}
	}
}

// splitFd parts fd's own arguments from the commands that it runs, each of which lasts until a semicolon.
func splitFd(args []string) (own []string, commands [][]string) {
	for len(args) > 0 {
		option, first, hasFirst := strings.Cut(args[0], "=")
		own, args = append(own, args[0]), args[1:]
		flags := strings.TrimRight(option, "xX")
		endsCluster := flags != option && strings.HasPrefix(flags, "-") && strings.Trim(flags[1:], "aFgHiILpsu") == ""
		if !endsCluster && !oneOf(option, "--exec --exec-batch") {
			continue
		}
		end := slices.Index(slices.Concat(args, []string{";"}), ";")
		command := args[:end]
		if hasFirst {
			command = slices.Concat([]string{first}, command)
		}
		commands, args = append(commands, command), args[min(end+1, len(args)):]
	}
	return own, commands
}

func fdsSearch(args []string) (s search) {
	line := parseLine(args, "-d -e -E -j -S -t --changed-before --changed-within --exclude --extension --max-depth "+
		"--search-path --size --threads --type")
	s.roots = orHere(append(line.after(1), line.values("--search-path")...))
	s.follow, s.unignored = line.has("-L --follow"), !line.has("-u -I --unrestricted --no-ignore --no-ignore-vcs")
	for _, extension := range line.values("-e --extension") {
		s.names = append(s.names, nameSought("-iname", "*."+asGlob(strings.TrimPrefix(extension, "."))))
	}
	return s
}

// withItem puts an item where parallel and fd would: for {}, or else at the end. Placeholders such as {.} and {/}
// give only a part of it.
func withItem(command []string, item string) []string {
	filled := fillIn(command, "{}", item)
	for _, part := range []string{"{.}", "{/}", "{//}", "{/.}", "{1}", "{2}"} {
		filled = fillIn(filled, part, unknown)
	}
	if slices.Equal(filled, command) {
		return append(filled, item)
	}
	return filled
}

func fillIn(args []string, placeholder, value string) []string {
	filled := make([]string, len(args))
	for i, arg := range args {
		filled[i] = strings.ReplaceAll(arg, placeholder, value)
	}
	return filled
}
