package approval

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// checkFiles examines programs that delete, write or send files.
func (c *checker) checkFiles(name string, args []string) {
	switch name {
	case "cd", "pushd", "popd":
		c.changeDir(name, parseLeading(args, ""))
	case "mkdir":
		c.makeDirs(parseLine(args, "-m").operands)
	case "rm", "unlink":
		c.remove(parseLine(args, ""))
	case "rimraf", "del-cli":
		c.remove(parseLine(append([]string{"-r"}, args...), ""))
	case "cp", "mv", "ln", "install":
		c.copy(name, parseLine(args, "-t -S -m -o -g --target-directory --suffix --mode --owner --group"))
	case "rsync":
		c.rsync(parseLine(args, "-e -f --exclude --include --filter --rsh"))
	case "scp":
		c.copy(name, commandLine{operands: parseLine(args, "-i -o -P").operands})
	case "tee", "sponge":
		line := parseLine(args, "")
		c.write(line.has("-a --append"), line.operands...)
	case "truncate":
		c.replace(parseLine(args, "-r -s --reference --size").operands...)
	case "touch", "rmdir", "patch", "ed", "ex", "vi", "vim", "nano", "sudoedit":
		c.change(parseLine(args, "-r --reference").operands...)
	case "sed", "gsed":
		if line := parseLine(args, "-e -f --expression --file"); line.has("-i --in-place") {
			if !line.has("-e -f --expression --file") {
				line.operands = line.after(1)
			}
			c.replace(line.operands...)
		}
	case "awk", "gawk":
		if line := parseLine(args, "-i -F -v"); slices.Contains(line.values("-i"), "inplace") {
			c.replace(line.after(1)...)
		}
	case "sort":
		c.overwrite(parseLine(args, "-o -k -t --output").values("-o --output")...)
	case "zip":
		if line := parseLine(args, ""); line.has("-m --move") {
			c.lose(Loss{Kind: LoseTree}, line.after(1)...)
		}
	case "tar":
		if len(args) > 0 && !strings.HasPrefix(args[0], "-") { // the dash is optional
			args = append([]string{"-" + args[0]}, args[1:]...)
		}
		line := parseLine(args, "-C -f --directory --file")
		if line.has("-c --create") {
			c.replace(line.values("-f --file")...)
		}
		if line.has("-x --extract") {
			c.change(line.values("-C --directory")...)
		}
		if line.has("--remove-files") {
			c.lose(Loss{Kind: LoseTree}, line.operands...)
		}
	case "unzip":
		c.change(parseLine(args, "-d").values("-d")...)
	case "dd":
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "of="); ok && !oneOf(file, "/dev/null /dev/stdout") {
				c.writeRaw(c.expandTilde(file)) // bash expands it as in an assignment
			}
		}
	case "shred", "wipefs", "blkdiscard":
		c.writeRaw(parseLine(args, "-n -s").operands...)
	case "chmod":
		line := parseLine(args, "")
		worldWritable, executable := readMode(line.operand(0))
		if worldWritable {
			c.loosen(line.after(1))
		}
		c.change(line.operands...)
		if executable {
			c.markFresh(madeExecutable, line.after(1))
		}
	case "chown", "chgrp":
		line := parseLine(args, "")
		owner, _, _ := strings.Cut(line.operand(0), ":")
		if line.has("-R --recursive") && oneOf(owner, "root 0") {
			c.loosen(line.after(1))
		}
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

func (c *checker) writeRaw(files ...string) {
	c.flag(ruleRawWrite)
	c.overwrite(files...)
	c.lose(Loss{Kind: LoseFile, Follow: true, Dangerous: true}, files...)
}

func (c *checker) loosen(files []string) {
	c.flag(rulePermissions)
	c.lose(Loss{Kind: LoseSettings, Follow: true, Dangerous: true}, files...)
}

func (c *checker) remove(line commandLine) {
	recursive := line.has("-r -R --recursive")
	c.flagIf(recursive, ruleRecursiveDelete)
	c.flagIf(c.bulk, ruleBulkDelete)
	for _, file := range line.operands {
		c.flagIf(c.isVital(c.resolve(file)) && (recursive || !isGlob(file)), ruleDeleteSystem)
		elsewhere := path.IsAbs(file) && !within(path.Clean(file), c.home, "/tmp", "/var/tmp")
		c.flagIf(elsewhere && !recursive, ruleAbsoluteDelete)

		loss := Loss{Kind: LoseFile, Dangerous: recursive || c.bulk || elsewhere}
		if recursive {
			loss.Kind = LoseTree
		}
		// A file in a known folder is in that folder, whatever its name.
		if dir, name := path.Split(file); dir != "" && !strings.Contains(dir, unknown) && !recursive {
			file = dir + asGlob(name)
		}
		c.lose(loss, file)
	}
	c.change(line.operands...)
}

func (c *checker) rsync(line commandLine) {
	if line.has("-n --dry-run") {
		return
	}
	c.copy("rsync", commandLine{operands: line.operands})
	last := len(line.operands) - 1
	if last < 1 {
		return
	}
	sources, target := line.operands[:last], line.operands[last]
	deletes := slices.ContainsFunc(line.options, func(o option) bool {
		return o.name == "--del" || strings.HasPrefix(o.name, "--delete")
	})
	c.flagIf(deletes, ruleBulkDelete)
	c.flagOutsideIf(deletes && strings.Contains(target, ":"), ruleBulkDelete)
	loss := Loss{Kind: LoseTree, Follow: true, Dangerous: true}
	if len(line.values("--delete-excluded --include")) == 0 {
		loss.Except = plainNames(line.values("--exclude"))
	}
	for _, source := range sources {
		if line.has("--remove-source-files") {
			c.move(source, target)
		}
		if deletes && strings.HasSuffix(source, "/") {
			c.lose(loss, target)
		} else if deletes {
			c.lose(loss, target+"/"+path.Base(source))
		}
	}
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
	c.write(true, target) // what it replaces depends on the source
	merges := line.has("-T --no-target-directory")
	keeps := line.has("-n -b --no-clobber --backup") && name != "ln" || name == "ln" && !line.has("-f --force")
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
		switch {
		case keeps:
		case merges || strings.HasSuffix(source, "/.") || name == "rsync" && strings.HasSuffix(source, "/"):
			c.loseToCopy(source+"/*", target)
		default:
			c.loseToCopy(source, target)
		}
		if name == "mv" {
			c.change(source)
			c.move(source, target)
		} else if name == "ln" && line.has("-s --symbolic") {
			c.rename(joinDir(path.Dir(target), source), target, false)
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
	c.markFresh(downloaded, saved)
}
