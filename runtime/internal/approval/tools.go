package approval

import (
	"slices"
	"strings"
)

// checkTools examines developer tools whose subcommand says what they do.
func (c *checker) checkTools(name string, args []string) {
	switch name {
	case "git":
		c.git(parseLeading(args, "-C -c --git-dir --work-tree --namespace --config-env"))
	case "docker", "podman", "nerdctl":
		c.docker(name, args)
	case "docker-compose", "podman-compose":
		c.compose(args)
	case "kubectl":
		if i := slices.Index(args, "--"); i >= 0 && slices.Contains(args[:i], "exec") {
			c.remotely(func() { c.run(args[i+1:]) })
		}
	case "psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd", "clickhouse-client":
		for _, arg := range args {
			if oneOf(arg[:min(2, len(arg))], "-c -e") {
				arg = arg[2:]
			}
			c.flagIf(destroysData(arg), ruleSQL)
		}
		c.flagIf(destroysData(c.input()), ruleSQL)
	case "dropdb":
		c.flag(ruleSQL)
	case "hermbox", "hermes":
		c.agent(args)
	}
}

func (c *checker) git(global commandLine) {
	// "git push*" also means "git -C repo push".
	c.denyCommand("git", global.operands)
	line := parseLine(global.after(1), "-e -o")
	switch global.operand(0) {
	case "reset":
		c.flagIf(line.has("--hard"), ruleGit)
	case "clean":
		c.flagIf(line.has("-f --force") && !line.has("-n --dry-run"), ruleGit)
	case "branch":
		c.flagIf(line.has("-D") || line.has("-d --delete") && line.has("-f --force"), ruleGit)
	case "push":
		rewrites := line.has("-f -d --force-with-lease --mirror --delete") ||
			slices.ContainsFunc(line.operands, func(ref string) bool { return strings.IndexAny(ref, "+:") == 0 })
		c.flagIf(rewrites && !line.has("-n --dry-run"), ruleGit)
	}
}

func (c *checker) docker(name string, args []string) {
	const redirects = "-H -c --host --context --url --connection"
	line := parseLeading(args, redirects+" -l --log-level --config")
	c.denyCommand(name, line.operands)
	c.flagIf(len(line.values(redirects)) > 0, ruleContainer)
	if line.operand(0) == "container" {
		line.operands = line.after(1)
	}
	switch line.operand(0) {
	case "compose":
		c.compose(line.after(1))
	case "context":
		c.flagIf(line.operand(1) == "use", ruleContainer)
	case "rm":
		c.flagIf(parseLine(line.after(1), "").has("-f --force"), ruleContainer)
	default:
		c.containerVerb(line)
	}
}

func (c *checker) compose(args []string) {
	c.containerVerb(parseLeading(args, "-f -p --file --project-name --profile --env-file --project-directory"))
}

func (c *checker) containerVerb(line commandLine) {
	c.flagIf(oneOf(line.operand(0), "stop kill restart down"), ruleContainer)
	if line.operand(0) == "exec" {
		command := parseLeading(line.after(1), "-e -u -w --env --env-file --user --workdir").after(1)
		c.remotely(func() { c.run(command) })
	}
}

func destroysData(sql string) bool {
	sql = strings.ReplaceAll(strings.ToLower(sql), "truncate(", "(") // MySQL's rounding function
	for statement := range strings.SplitSeq(sql, ";") {
		previous, deletes := "", false
		for word := range identifiers(statement) {
			switch {
			case previous == "drop" && oneOf(word, "table database schema"), previous == "truncate":
				return true
			case previous == "delete" && word == "from":
				deletes = true
			case word == "where":
				deletes = false
			}
			previous = word
		}
		if deletes {
			return true
		}
	}
	return false
}

// agent examines hermbox and Hermes, which share their configuration.
func (c *checker) agent(args []string) {
	own, command := args, []string(nil)
	if i := slices.Index(args, "--"); i >= 0 {
		own, command = args[:i], args[i+1:]
	}
	// Flags may come anywhere and with one dash or two, so words are looked for
	// in order, not by position.
	follows := func(first, seconds string) bool {
		i := slices.Index(args, first)
		return i >= 0 && i < len(own) && slices.ContainsFunc(args[i+1:], func(arg string) bool {
			return oneOf(arg, seconds)
		})
	}
	line := parseLine(own, "-p --profile --overlay")
	verb := line.operand(0)
	c.flagIf(verb == "setup" || verb == unknown ||
		oneOf(verb, "config plugins") && line.operand(1) == unknown ||
		follows("config", "set unset edit") ||
		follows("plugins", "install enable disable update remove") ||
		follows("hermes", "install"), rulePolicy)
	c.flagIf(oneOf(verb, "update uninstall") || follows("gateway", "stop restart"), ruleStopAgent)
	for _, arg := range own {
		flag, _, _ := strings.Cut(arg, "=")
		c.flagIf(oneOf(flag, "--approve -approve --yolo"), rulePolicy)
	}
	if follows("files", "get") {
		c.overwrite(args[len(args)-1])
	}
	if verb == "exec" && len(command) == 1 {
		c.script(command[0])
	} else if verb == "exec" {
		c.run(command)
	}
}
