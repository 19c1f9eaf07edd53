package approval

import (
	"path"
	"slices"
	"strings"
)

func programName(word string) string {
	// Lower case, because macOS finds RM as readily as rm.
	return strings.ToLower(word[strings.LastIndexByte(word, '/')+1:])
}

// run examines a simple command, and whatever that command runs in turn.
func (c *checker) run(argv []string) {
	defer c.leave(c.enter())
	size := 0
	for _, arg := range argv {
		size += len(arg) + 1
	}
	if len(argv) == 0 {
		return
	}
	c.addWork(size)
	if c.tooComplex() {
		return
	}
	program, name, args := argv[0], programName(argv[0]), argv[1:]

	c.denyCommand(name, args)
	if strings.Contains(program, "/") {
		c.denyCommand(program, args)
		c.runFile(program)
	}
	if strings.Contains(name, unknown) || isGlob(name) && name != "[" {
		c.unknownProgram(program, args)
	}
	if f := c.function; f != nil && f.name == program && len(args) == 0 {
		f.calls++
		f.forks = f.forks || c.forked
	}

	c.call(program, args)
	c.checkBuiltin(name, args)
	c.unwrap(name, args)
	c.interpret(name, args)
	c.checkFiles(name, args)
	c.checkSystem(name, args)
	c.checkTools(name, args)
	c.checkData(name, args)
	c.otherVersionControl(name, args)
}

// unknownProgram guesses from the arguments what a program is, for a jail to tell "$PYTHON -m pytest"
// from "$RM -rf data" and "$SUDO rm -rf data".
func (c *checker) unknownProgram(program string, args []string) {
	c.flag(ruleUnknownProgram)
	if c.jail == nil || c.guessing {
		return
	}
	if !slices.ContainsFunc(args, func(arg string) bool { return !isUnknown(arg) }) {
		// A pattern such as tests/*.sh stands for files, which are no less known than one by its name.
		if path.IsAbs(program) || !strings.Contains(program, "/") || strings.Contains(program, unknown) {
			c.runUnseen(ruleUnknownProgram)
		}
		return
	}
	defer c.leave(c.enter())
	c.guessing = true
	for _, program := range []string{"git", "python", "env"} {
		c.run(append([]string{program}, args...))
	}
	if oneOf(args[0], "-r -R -rf -fr -Rf -fR -rfv --recursive") {
		c.remove(parseLine(args, ""))
	}
}

// A wrapper is a program whose operands are another command.
type wrapper struct {
	names  string
	valued string // options that take a value
	skip   int    // operands before the command
	inert  string // options with which it runs nothing
}

var wrappers = []wrapper{
	{names: "nohup setsid builtin busybox toybox unbuffer chronic fakeroot shx"},
	{names: "--"}, // what the parser leaves of "time -- command"
	{names: "command", inert: "-v -V"},
	{names: "exec", valued: "-a"},
	{names: "time", valued: "-f -o --format --output"},
	{names: "timeout gtimeout", valued: "-k -s --kill-after --signal", skip: 1},
	{names: "nice", valued: "-n --adjustment"},
	{names: "ionice", valued: "-c -n --class --classdata", inert: "-p"},
	{names: "stdbuf", valued: "-i -o -e --input --output --error"},
	{names: "taskset chrt", skip: 1, inert: "-p"},
	{names: "chroot", valued: "--userspec --groups", skip: 1},
	{names: "doas pkexec", valued: "-u -C --user"},
	{names: "caffeinate", valued: "-t -w"},
	{names: "strace ltrace", valued: "-e -o -p -s -u -E -P"},
	{names: "npx bunx pnpx uvx", valued: "-p --package --from --with"},
	{names: "unshare nsenter", valued: "-t -S -G --target --setuid --setgid"},
}

// unwrap examines the command that name runs, if it runs one.
func (c *checker) unwrap(name string, args []string) {
	switch name {
	case "sudo":
		line := parseLeading(args,
			"-u -g -p -C -D -R -T -U -r -t --user --group --prompt --chdir --chroot --host --role --type")
		c.flagIf(line.has("-S -A -s -i -l --stdin --askpass --shell --login --list"), ruleSudo)
		if line.has("-e --edit") {
			c.change(line.operands...)
		}
		c.runAfterAssignments(line.operands)
	case "env":
		line := parseLeading(args, "-u -C -S -a --unset --chdir --split-string --argv0")
		if split := line.values("-S --split-string"); len(split) > 0 {
			c.script("env " + strings.Join(slices.Concat(split, line.operands), " "))
			return
		}
		c.readSecret = c.readSecret || len(args) == 0
		c.inDirs(line.values("-C --chdir"), func() { c.runAfterAssignments(line.operands) })
	case "uv", "poetry", "pipenv", "pdm", "bundle", "pnpm", "npm":
		// The others' "run" names a script.
		if len(args) > 0 && (oneOf(args[0], "exec dlx") || args[0] == "run" && !strings.HasSuffix(name, "npm")) {
			c.run(parseLeading(args[1:], "-p --with --python --group --extra --project --package").operands)
		}
	case "yarn":
		if len(args) > 0 && oneOf(args[0], "exec dlx") {
			c.run(args[1:])
		} else if len(args) > 0 && oneOf(args[0], "rimraf del-cli shx") {
			c.run(args)
		}
	case "su", "runuser":
		line := parseLine(args, "-c -s -u -g -G --command --shell --user --group")
		if scripts := line.values("-c --command"); len(scripts) > 0 {
			c.script(strings.Join(scripts, "\n"))
		} else if line.has("-u --user") {
			c.run(line.operands)
		} else {
			c.shell(nil)
		}
	case "flock":
		command := parseLeading(args, "-w -E --timeout --conflict-exit-code").after(1)
		if len(command) > 1 && oneOf(command[0], "-c --command") {
			c.script(command[1])
		} else {
			c.run(command)
		}
	case "script":
		c.script(strings.Join(parseLine(args, "-c --command").values("-c --command"), "\n"))
	case "watch":
		line := parseLeading(args, "-n --interval")
		if line.has("-x --exec") {
			c.run(line.operands)
		} else {
			c.script(strings.Join(line.operands, " "))
		}
	case "ssh":
		const valued = "-b -B -c -D -e -E -F -i -I -J -l -L -m -o -O -p -P -Q -R -S -w -W"
		command := parseLeading(parseLeading(args, valued).after(1), valued).operands
		if len(command) > 0 {
			c.remotely(func() { c.script(strings.Join(command, " ")) })
		} else if c.stdin != unknown {
			c.remotely(func() { c.shell(nil) })
		}
	case "xargs":
		c.xargs(args)
	case "parallel":
		c.parallel(args)
	case "find":
		c.find(args)
	case "fd", "fdfind":
		c.fd(args)
	}
	for _, w := range wrappers {
		if oneOf(name, w.names) {
			if line := parseLeading(args, w.valued); !line.has(w.inert) {
				c.run(line.after(w.skip))
			}
		}
	}
}

// remotely examines what runs on another machine or in a container.
func (c *checker) remotely(examine func()) {
	c.isolated(func() {
		c.remote, c.place = true, place{}
		examine()
	})
}

func (c *checker) runAfterAssignments(args []string) {
	c.isolated(func() {
		for len(args) > 0 && (args[0] == "-" || strings.Contains(args[0], "=")) {
			name, value, _ := strings.Cut(args[0], "=")
			c.checkName(name)
			c.setVariable(name, value, true)
			args = args[1:]
		}
		c.run(args)
	})
}
