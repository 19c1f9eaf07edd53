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
		if len(args) > 0 && !oneOf(args[0], "-l -L") && !onlyProbes(args) {
			c.flagIf(slices.Contains(args[min(1, len(args)-1):], "-1"), ruleKillAll)
			own := !slices.ContainsFunc(args[1:], func(arg string) bool {
				return arg != ownProcess && !strings.HasPrefix(arg, "%") && !oneOf(arg, "9 KILL --")
			})
			c.checkSignal(args, own)
			c.flagIf(strings.Contains(strings.Join(args, " "), foundProcesses), ruleKillByPattern)
		}
	case "pkill", "killall", "skill", "fkill", "kill-port":
		if onlyProbes(args) || len(args) == 1 && oneOf(args[0], "-l -h -V --list --help --version") {
			return
		}
		c.checkSignal(args, false)
		c.flagIf(!namesOwnProcesses(args), ruleKillByPattern)
		c.flagIf(containsAny(strings.ToLower(strings.Join(args, " ")), "hermes hermbox"), ruleStopAgent)
	case "fuser":
		c.flagIf(parseLine(args, "").has("-k --kill"), ruleKillByPattern)
	}
}

// checkSignal is told whether the processes are certainly the command's own.
func (c *checker) checkSignal(args []string, own bool) {
	if sendsKill(args) {
		c.flag(ruleForceKill)
		c.flagOutsideIf(c.sharesProcesses() && !own, ruleForceKill)
	}
}

// onlyProbes reports whether the signal is 0, which is never delivered.
func onlyProbes(args []string) bool {
	return len(args) > 0 && args[0] == "-0" || len(args) > 1 && oneOf(args[0], "-s -n --signal") && args[1] == "0"
}

// namesOwnProcesses reports whether pkill or pgrep is kept to one process's children, or to a pid file.
func namesOwnProcesses(args []string) bool {
	for i, arg := range args {
		if oneOf(arg, "-P -F --parent --pidfile") && i+1 < len(args) && args[i+1] != "1" {
			return true
		}
	}
	return false
}

// searchesProcesses reports whether a program prints processes that were not given by their ids.
func searchesProcesses(name string, args []string) bool {
	if name == "ps" {
		return !slices.ContainsFunc(args, func(arg string) bool { return oneOf(arg, "-p --pid --ppid") })
	}
	return name == "pgrep" && !namesOwnProcesses(args) || oneOf(name, "pidof lsof fuser ss netstat jps")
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
