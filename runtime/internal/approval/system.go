package approval

import (
	"slices"
	"strings"
)

// checkSystem examines programs that act on the machine, its services or its
// processes.
func (c *checker) checkSystem(name string, args []string) {
	if strings.HasPrefix(name, "mkfs.") {
		name = "mkfs"
	}
	switch name {
	case "mkfs", "mke2fs", "mkswap":
		c.flagIf(!parseLine(args, "").has("--help --version"), ruleFormat)
	case "shutdown", "reboot", "halt", "poweroff":
		c.flagIf(!parseLine(args, "").has("--help"), ruleShutdown)
	case "init", "telinit":
		c.flagIf(oneOf(parseLine(args, "-t").operand(0), "0 6"), ruleShutdown)
	case "systemctl":
		verb := parseLine(args, "-H -M -t -p -s -n -o --host --machine --type --property --signal").operand(0)
		c.flagIf(oneOf(verb, "poweroff reboot halt kexec soft-reboot"), ruleShutdown)
		c.flagIf(oneOf(verb, "stop restart try-restart reload-or-restart kill disable mask isolate"), ruleService)
	case "service":
		c.flagIf(oneOf(parseLine(args, "").operand(1), "stop restart"), ruleService)
	case "launchctl":
		c.flagIf(oneOf(parseLine(args, "").operand(0), "stop kill kickstart unload bootout disable"), ruleService)
	case "killall5":
		c.flag(ruleKillAll)
	case "kill":
		// A first -1 is the signal, unless it stands alone.
		if len(args) > 0 && !oneOf(args[0], "-0 -l -L") {
			c.flagIf(slices.Contains(args[min(1, len(args)-1):], "-1"), ruleKillAll)
			c.flagIf(sendsKill(args), ruleForceKill)
		}
	case "pkill", "killall":
		c.flagIf(sendsKill(args), ruleForceKill)
		for _, arg := range args {
			arg = strings.ToLower(arg)
			c.flagIf(strings.Contains(arg, "hermes") || strings.Contains(arg, "hermbox"), ruleStopAgent)
		}
	}
}

func sendsKill(args []string) bool {
	for i, arg := range args {
		signal, given := strings.CutPrefix(strings.ToUpper(arg), "-")
		if given || i > 0 && oneOf(args[i-1], "-s -n --signal") {
			if oneOf(strings.TrimPrefix(signal, "-SIGNAL="), "9 KILL SIGKILL S9 SKILL N9") {
				return true
			}
		}
	}
	return false
}
