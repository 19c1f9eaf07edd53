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
	case "hermbox", "hermes":
		c.agent(args)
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
	if slices.Contains(line.operands, "--help") {
		return
	}
	switch line.operand(0) {
	case "compose":
		c.compose(line.after(1))
	case "context":
		c.flagIf(line.operand(1) == "use", ruleContainer)
	case "volume", "system", "machine", "pod":
		c.flagIf(oneOf(line.operand(1), "rm remove prune reset"), ruleVolume)
	case "prune": // of containers, with what they have written
		c.flag(ruleVolume)
	case "stack", "service":
		c.flagIf(oneOf(line.operand(1), "rm remove down"), ruleContainer)
	default:
		c.containerVerb(line)
	}
}

func (c *checker) compose(args []string) {
	c.containerVerb(parseLeading(args, "-f -p --file --project-name --profile --env-file --project-directory"))
}

func (c *checker) containerVerb(line commandLine) {
	verb, options := line.operand(0), parseLine(line.after(1), "")
	removes := oneOf(verb, "rm remove")
	c.flagIf(oneOf(verb, "stop kill restart down") || removes && options.has("-f -s --force --stop"), ruleContainer)
	c.flagIf((removes || verb == "down") && options.has("-v --volumes"), ruleVolume)
	c.flagIf(verb == "up" && options.has("-V --renew-anon-volumes"), ruleVolume)
	if verb == "exec" {
		command := parseLeading(line.after(1), "-e -u -w --env --env-file --user --workdir").after(1)
		c.remotely(func() { c.run(command) })
	}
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
		oneOf(verb, "config plugins approvals") && line.operand(1) == unknown ||
		follows("config", "set unset edit") ||
		follows("plugins", "install enable disable update remove") ||
		follows("network", "allow") || follows("approvals", "allow deny") ||
		follows("jobs", "attach") || // its keys are a person's, and are not judged
		follows("hermes", "install") || follows("mcp", "install"), rulePolicy)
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
