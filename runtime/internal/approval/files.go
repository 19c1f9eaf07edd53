package approval

import (
	"path"
	"strconv"
	"strings"
)

// checkFiles examines programs that delete, write or send files.
func (c *checker) checkFiles(name string, args []string) {
	switch name {
	case "cd", "pushd", "popd":
		c.changeDir(name, parseLeading(args, ""))
	case "rm", "unlink":
		c.remove(parseLine(args, ""))
	case "cp", "mv", "ln", "install":
		c.copy(name, parseLine(args, "-t -S -m -o -g --target-directory --suffix --mode --owner --group"))
	case "rsync", "scp":
		line := parseLine(args, "-e -i -o --exclude --include")
		c.flagIf(line.has("--delete --delete-before --delete-during --delete-after") && !line.has("-n --dry-run"),
			ruleBulkDelete)
		c.copy(name, commandLine{operands: line.operands})
	case "tee", "sponge":
		c.overwrite(parseLine(args, "").operands...)
	case "touch", "truncate", "rmdir", "patch", "ed", "ex", "vi", "vim", "nano", "sudoedit":
		c.change(parseLine(args, "-r --reference").operands...)
	case "sed", "gsed":
		if line := parseLine(args, "-e -f --expression --file"); line.has("-i --in-place") {
			if !line.has("-e -f --expression --file") {
				line.operands = line.after(1)
			}
			c.change(line.operands...)
		}
	case "tar":
		line := parseLine(args, "-C -f --directory --file")
		if line.has("-x --extract") || strings.HasPrefix(line.operand(0), "x") {
			c.change(line.values("-C --directory")...)
		}
	case "unzip":
		c.change(parseLine(args, "-d").values("-d")...)
	case "dd":
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "of="); ok && !oneOf(file, "/dev/null /dev/stdout") {
				c.flag(ruleRawWrite)
				c.overwrite(c.expandTilde(file)) // bash expands it as in an assignment
			}
		}
	case "shred", "wipefs", "blkdiscard":
		c.flag(ruleRawWrite)
		c.overwrite(parseLine(args, "").operands...)
	case "chmod":
		line := parseLine(args, "")
		worldWritable, executable := readMode(line.operand(0))
		c.flagIf(worldWritable, rulePermissions)
		c.change(line.operands...)
		if executable {
			c.markFresh(line.after(1))
		}
	case "chown", "chgrp":
		line := parseLine(args, "")
		owner, _, _ := strings.Cut(line.operand(0), ":")
		c.flagIf(line.has("-R --recursive") && oneOf(owner, "root 0"), rulePermissions)
		c.change(line.after(1)...)
	case "cat", "base64", "head", "tail":
		for _, file := range args {
			c.read(file)
		}
	case "printenv":
		c.readSecret = c.readSecret || len(args) == 0
	case "curl":
		const sends = "-d -F -T --data --data-binary --data-raw --data-urlencode --json --form --upload-file"
		line := parseLine(args, sends+" -o -H -X -u -A --output")
		c.transfer(line, sends, "-o --output", line.has("-O --remote-name"))
	case "wget":
		const sends = "--post-file --body-file --post-data --body-data"
		line := parseLine(args, sends+" -O -P --output-document --directory-prefix")
		c.change(line.values("-P --directory-prefix")...)
		c.transfer(line, sends, "-O --output-document", len(line.values("-O --output-document")) == 0)
	}
}

func (c *checker) remove(line commandLine) {
	recursive := line.has("-r -R --recursive")
	c.flagIf(recursive, ruleRecursiveDelete)
	c.flagIf(c.bulk, ruleBulkDelete)
	for _, file := range line.operands {
		c.flagIf(c.isVital(c.resolve(file)) && (recursive || !isGlob(file)), ruleDeleteSystem)
		elsewhere := path.IsAbs(file) && !within(path.Clean(file), c.home, "/tmp", "/var/tmp")
		c.flagIf(elsewhere && !recursive, ruleAbsoluteDelete)
	}
	c.change(line.operands...)
}

func (c *checker) copy(name string, line commandLine) {
	sources, targets := line.operands, line.values("-t --target-directory")
	if last := len(sources) - 1; len(targets) == 0 {
		if last < 1 {
			return
		}
		sources, targets = sources[:last], sources[last:]
	}
	target := targets[len(targets)-1]
	c.overwrite(target)
	for _, source := range sources {
		// The target may be a directory. If it looks like one, or the file is
		// policy, examine the name that the source would have there.
		c.addWork(len(target))
		if c.tooComplex() {
			return
		}
		inside := c.resolve(path.Join(target, path.Base(source)))
		c.flagIf(c.isProtected(inside), rulePolicy)
		if strings.HasSuffix(target, "/") || target == "." || target == c.home {
			c.change(inside)
		}
		if name == "mv" {
			c.change(source)
		}
		c.flagIf(oneOf(name, "scp rsync") && strings.Contains(target, ":") && c.isSecret(source), ruleUploadSecret)
	}
}

// readMode reports what a chmod mode grants.
func readMode(mode string) (worldWritable, executable bool) {
	if bits, err := strconv.ParseUint(mode, 8, 32); err == nil {
		return bits&0o002 != 0, bits&0o111 != 0
	}
	for clause := range strings.SplitSeq(mode, ",") {
		if i := strings.IndexAny(clause, "+="); i >= 0 {
			granted, _, _ := strings.Cut(clause[i:], "-")
			worldWritable = worldWritable || strings.ContainsAny(clause[:i], "oa") && strings.Contains(granted, "w")
			executable = executable || strings.Contains(granted, "x")
		}
	}
	return worldWritable, executable
}

// transfer examines curl or wget, given the options that send and that save.
func (c *checker) transfer(line commandLine, sends, saves string, keepsName bool) {
	for _, data := range line.values(sends) {
		file, _, _ := strings.Cut(data[strings.LastIndexAny(data, "@<")+1:], ";")
		piped := file == "-" || isStream(file) || strings.Contains(data, unknown)
		c.flagIf(c.isSecret(file) || piped && c.readSecret, ruleUploadSecret)
	}
	saved := line.values(saves)
	if keepsName {
		for _, url := range line.operands {
			saved = append(saved, path.Base(url))
		}
	}
	c.overwrite(saved...)
	c.markFresh(saved)
}
