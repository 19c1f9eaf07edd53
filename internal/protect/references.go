package protect

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/protect/gitfile"
	"github.com/hermbox/hermbox/internal/statefile"
	"github.com/hermbox/hermbox/internal/textfile"
)

// references are what trusted files lead to: the folder of core.hooksPath, an included
// configuration, the target of a link. They are protected as the files that name them are.
type references struct {
	// places are by folded path, and spelt by path as it was written.
	places, spelt map[string]place
	// read are the folded paths through which an agent reads instructions, and readSpelt the same as written.
	read, readSpelt map[string]bool
	// checkouts maps each work tree to its repository.
	checkouts map[string]string
	// excludes is the user's file of patterns for git to ignore.
	excludes string
	// outside is the state of each configuration file that was read outside the roots.
	outside []statefile.Stamp
}

type place struct {
	kind   kind
	why    string
	gitDir bool
}

// Git's and Linux's own limits.
const (
	maxIncludeDepth = 10
	maxLinks        = 40
)

// A resolver works out references. In the roots it reads trusted versions, never the disk.
type resolver struct {
	*layout
	trusted map[string]version
	configs map[string][]gitfile.Entry
	grew    bool
}

// resolve works the references out afresh, and returns the places that are new or have changed.
func (l *layout) resolve(trusted map[string]version) (added map[string]place) {
	before := l.references
	l.references = references{
		places: map[string]place{}, spelt: map[string]place{}, checkouts: map[string]string{},
		read: map[string]bool{}, readSpelt: map[string]bool{},
	}
	r := &resolver{layout: l, trusted: trusted, configs: map[string][]gitfile.Entry{}}

	var user []gitfile.Entry
	for _, path := range l.GitConfigs {
		user = append(user, r.config(path, 0)...)
	}
	l.excludes = l.Home + "/.config/git/ignore"
	for _, entry := range user {
		if entry.Key == "core.excludesfile" {
			l.excludes = l.expand(l.Home, entry.Value)
		}
	}
	for gitDir := range l.gitDirs {
		r.repository(gitDir, gitDir, user)
		if fold(filepath.Base(gitDir)) == ".git" {
			r.repository(gitDir, filepath.Dir(gitDir), user)
		}
	}
	for path := range trusted {
		if fold(filepath.Base(path)) == ".git" {
			r.repository(r.pointer(path), filepath.Dir(path), user)
		}
	}
	// The target of a link may hold further links.
	for r.grew = true; r.grew; {
		r.grew = false
		for path, v := range trusted {
			if link := l.rule(path); v.Type == typeLink && link.kind == program {
				r.protect(path, program, "a link leads to it from "+filepath.Base(link.top)+", and "+link.why)
			}
		}
	}
	r.instructions()

	added = map[string]place{}
	for path := range l.readSpelt {
		if !before.readSpelt[path] {
			added[path] = place{kind: instructions}
		}
	}
	for path, now := range l.spelt {
		if was := before.spelt[path]; was.kind != now.kind || was.gitDir != now.gitDir {
			added[path] = now
		}
	}
	return added
}

// repository follows a repository's configuration. Relative paths in it start at base.
func (r *resolver) repository(gitDir, base string, user []gitfile.Entry) {
	if gitDir == "" {
		return
	}
	if base != gitDir {
		r.checkouts[base] = gitDir
	}
	common := gitDir
	if _, ok := r.trusted[gitDir+"/commondir"]; ok {
		common = r.pointer(gitDir + "/commondir")
	}
	hooks := []string{common + "/hooks"}
	for _, entry := range slices.Concat(user, r.config(common+"/config", 0), r.config(gitDir+"/config.worktree", 0)) {
		switch {
		case entry.Key == "core.hookspath":
			hooks = append(hooks, r.hooks(r.expand(base, entry.Value))...)
		case entry.Key == "core.worktree":
			r.walk(r.expand(gitDir, entry.Value))
		case entry.LocalRepository() != "" && !strings.HasSuffix(entry.Key, "remote"):
			r.walk(r.expand(base, entry.LocalRepository()))
			r.walk(r.expand(base, entry.LocalRepository()+".git"))
		case !entry.Harmless() && scriptIn(entry) != "":
			r.protect(r.expand(base, scriptIn(entry)), program, "git's configuration names it as a program")
		}
	}
	for _, dir := range hooks {
		for _, name := range hookNames {
			for _, file := range r.trusted[dir+"/"+name].Reads {
				r.protect(base+"/"+file, program, "a git hook runs what it says")
			}
		}
	}
}

// hooks protects the folder of a core.hooksPath, and returns the folders that hooks are in.
func (r *resolver) hooks(path string) []string {
	dir := r.walk(path)
	if r.isCheckout(dir) {
		for _, name := range hookNames {
			r.protect(dir+"/"+name, program, whyHook)
		}
		return []string{dir}
	}
	// Husky points git at .husky/_, from where each hook runs its namesake in .husky.
	if filepath.Base(dir) == "_" {
		return []string{dir, r.protect(filepath.Dir(dir), program, whyHook)}
	}
	return []string{r.protect(dir, program, whyHook)}
}

func (r *resolver) isCheckout(dir string) bool {
	_, isPointer := r.trusted[dir+"/.git"]
	return isPointer || r.gitDirs[dir+"/.git"]
}

// programKeys end the keys whose value is a command.
var programKeys = strings.Fields(`.fsmonitor .sshcommand .editor .pager .askpass .external .textconv .command
	.cmd .clean .smudge .process .driver .program .helper`)

// scriptIn returns the file that an entry runs, if it gives a path.
func scriptIn(entry gitfile.Entry) string {
	command, isShell := strings.CutPrefix(entry.Value, "!")
	if !isShell && !slices.Contains(programKeys, filepath.Ext(entry.Key)) {
		return ""
	}
	words := strings.Fields(strings.NewReplacer(`"`, "", "'", "").Replace(command))
	interpreters := []string{"sh", "bash", "python", "python3", "node", "perl", "ruby"}
	if len(words) > 1 && slices.Contains(interpreters, filepath.Base(words[0])) && words[1][0] != '-' {
		return words[1]
	}
	if len(words) > 0 && strings.Contains(words[0], "/") {
		return words[0]
	}
	return ""
}

// config returns the entries of a file and of all that it includes, under any condition.
func (r *resolver) config(path string, depth int) []gitfile.Entry {
	if entries, ok := r.configs[path]; ok || depth > maxIncludeDepth {
		return entries
	}
	r.configs[path] = nil
	target := r.protect(path, gitConfig, whyConfig)
	text := r.trusted[target].Text
	if r.rule(target).kind == unprotected && !paths.WithinAny(target, r.Private) {
		r.outside = append(r.outside, statefile.StampOf(target))
		content, _ := textfile.Read(target).Text() // git has nothing from it either
		text = []byte(content)
	}
	parsed, _ := gitfile.ParseConfig(text) // git refuses to run at all
	entries := parsed.Entries
	for _, entry := range parsed.Entries {
		section, _, name := entry.Parts()
		if name == "path" && (section == "include" || section == "includeif") {
			entries = append(entries, r.config(r.expand(filepath.Dir(path), entry.Value), depth+1)...)
		}
	}
	r.configs[path] = entries
	return entries
}

// pointer returns the repository that a .git or commondir leads to, or "".
func (r *resolver) pointer(path string) string {
	target := r.walk(path)
	if v, ok := r.trusted[target]; ok {
		named := pointerTarget(path, v.Text)
		if named == "" {
			return ""
		}
		target = r.walk(named)
	} else if target != path {
		r.protect(target, gitPointer, whyPointer) // it may be a file
	}
	r.mark(target, place{kind: onTheWay, why: whyLink, gitDir: true})
	return target
}

// pointerTarget returns the path in a .git or commondir file, or "" if git would find none.
func pointerTarget(file string, text []byte) string {
	target := strings.TrimRight(string(text), "\r\n")
	if fold(filepath.Base(file)) != "commondir" {
		var ok bool
		if target, ok = strings.CutPrefix(target, "gitdir: "); !ok {
			return ""
		}
	}
	target, _, _ = strings.Cut(target, "\x00")
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Dir(file) + "/" + target
}

// expand makes a path in a configuration absolute. It leaves ".." in, whose meaning depends on links.
func (l *layout) expand(base, path string) string {
	if rest, ok := strings.CutPrefix(path, "~"+filepath.Base(l.Home)+"/"); ok {
		path = "~/" + rest
	}
	if path = paths.ExpandHome(path, l.Home); filepath.IsAbs(path) {
		return path
	}
	return base + "/" + path
}

// protect protects what path leads to, and returns it.
func (r *resolver) protect(path string, k kind, why string) string {
	target := r.walk(path)
	r.mark(target, place{kind: k, why: why})
	return target
}

// walk returns what path leads to, and protects the way there.
func (r *resolver) walk(path string) string {
	target, way := r.follow(path, r.trusted)
	for _, step := range way {
		r.mark(step, place{kind: onTheWay, why: whyLink})
	}
	return target
}

func (r *resolver) mark(path string, p place) {
	if r.rootOf(path) == "" {
		return
	}
	was := r.spelt[path]
	r.spelt[path], r.places[fold(path)] = was.and(p), r.places[fold(path)].and(p)
	r.grew = r.grew || r.spelt[path] != was
}

// and returns a place that is protected in both ways.
func (p place) and(other place) place {
	if p.kind == unprotected || other.kind < p.kind {
		p.kind, p.why = other.kind, other.why
	}
	p.gitDir = p.gitDir || other.gitDir
	return p
}

// follow resolves a path as the kernel would if the roots held no links but trusted ones.
// It also returns each step of the way.
func (l *layout) follow(path string, trusted map[string]version) (target string, way []string) {
	target = "/"
	rest := strings.Split(path, "/")
	for links := 0; len(rest) > 0 && links < maxLinks; {
		dir := target
		target, rest = filepath.Join(dir, rest[0]), rest[1:]
		way = append(way, target)

		link := ""
		if v := trusted[target]; v.Type == typeLink {
			link = string(v.Text)
		} else if l.rootOf(target) == "" && !l.unreliable(target) {
			link, _ = os.Readlink(target) // most are not links
		}
		if link == "" {
			continue
		}
		if target = dir; filepath.IsAbs(link) {
			target = "/"
		}
		rest, links = append(strings.Split(link, "/"), rest...), links+1
	}
	return target, way
}

// unreliable reports whether commands can change a path unwatched, or it differs by process.
func (l *layout) unreliable(path string) bool {
	return paths.WithinAny(path, l.Private) || paths.Within(path, "/proc") || paths.Within(path, "/dev/fd")
}
