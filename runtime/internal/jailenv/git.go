package jailenv

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
	"github.com/hermbox/hermbox/internal/textfile"
)

// gitKeys are copied. Those that name a program are among them, since it runs inside.
const gitKeys = `user.name user.email user.useconfigonly author.* committer.* alias.* init.defaultbranch
	init.defaultobjectformat init.defaultrefformat
	core.abbrev core.autocrlf core.commentchar core.compression core.editor core.eol core.filemode core.ignorecase
	core.pager core.precomposeunicode core.quotepath core.safecrlf core.symlinks core.untrackedcache core.whitespace
	advice.* am.* apply.* blame.* branch.* checkout.* clean.* clone.* color.* column.* commit.cleanup commit.status
	commit.verbose delta.* diff.* difftool.* feature.* fetch.* filter.* format.* gc.* grep.* help.* i18n.* index.*
	interactive.* log.* merge.* mergetool.* notes.* pack.* pager.* pretty.* protocol.* pull.* push.* rebase.*
	remote.pushdefault rerere.* safe.* sequence.* stash.* status.* submodule.* tag.sort trailer.* transfer.*
	versionsort.* worktree.* http.postbuffer http.version http.sslverify http.*.sslverify`

// gitSigning needs the user's keys.
const gitSigning = "commit.gpgsign tag.gpgsign tag.forcesignannotated push.gpgsign"

// gitVerifying fails without the user's keyring.
const gitVerifying = "log.showsignature merge.verifysignatures"

const (
	// gitDir is where the jail's home has the files that its .gitconfig names.
	gitDir = ".config/git/"
	// maxIncludeDepth is git's own limit.
	maxIncludeDepth = 10
)

func (s *survey) copyGit() {
	sources := []string{s.expand("$XDG_CONFIG_HOME/git/config"), s.expand("~/.gitconfig")}
	if path := s.expand("$GIT_CONFIG_GLOBAL"); path != "" {
		sources = []string{path}
	}
	if system := s.disk.find("/etc/gitconfig"); system.isFile() && s.holdsCredential(system) {
		s.hide(system.path)
		s.vars["GIT_CONFIG_NOSYSTEM"] = "1"
		sources = slices.Insert(sources, 0, system.path)
	}
	var settings []setting
	for _, path := range sources {
		settings = append(settings, s.gitSettings(path, nil)...)
	}
	s.writeSettings(".gitconfig", gitFormat, settings)
	for _, name := range []string{"ignore", "attributes"} {
		s.copyText(s.expand("$XDG_CONFIG_HOME/git/"+name), gitDir+name)
	}
	s.stopRepositorySigning()
}

// gitSettings returns what the jail is given of one file. includers are the files that led to it.
func (s *survey) gitSettings(path string, includers []string) (kept []setting) {
	if found := s.disk.find(path); found.writable {
		// The workspace holds the user's dotfiles. Git reads them there, with a command's own rights.
		return []setting{gitSetting("include.path", found.path), gitSetting("commit.gpgsign", "false")}
	}
	text, ok := s.text(path)
	if !ok || slices.Contains(includers, path) || len(includers) > maxIncludeDepth {
		return nil
	}
	settings, err := parseGit(text)
	if err != nil {
		s.notice("%s is not applied in the jail: %v", path, err)
	}
	for _, set := range settings {
		value, _ := set.value.(string)
		switch key := set.dotted(); {
		case key == "include.path":
			kept = append(kept, s.gitSettings(s.besides(path, value), append(includers, path))...)
		case matches("includeif.*.path", key):
			condition := strings.Split(set.key, keySeparator)[1]
			included := s.gitSettings(s.besides(path, value), append(includers, path))
			kept = append(kept, s.includeIf(condition, path, included)...)
		default:
			if set, ok := s.gitSettingInside(set); ok {
				kept = append(kept, set)
			}
		}
	}
	return kept
}

func gitSetting(key, value string) setting {
	return setting{strings.Replace(key, ".", keySeparator, 1), value}
}

// besides completes a path that one file of settings gives for another.
func (s *survey) besides(file, path string) string {
	if path = paths.ExpandHome(path, s.in.Home); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// includeIf keeps the condition for git to test, since it may hold for one of the workspace's
// repositories or branches and not for another.
func (s *survey) includeIf(condition, includer string, settings []setting) []setting {
	if cleaned, ok := s.harmless(condition); !ok || cleaned != condition || len(settings) == 0 {
		return nil
	}
	kind, pattern, _ := strings.Cut(condition, ":")
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok && strings.HasPrefix(kind, "gitdir") {
		condition = kind + ":" + s.home + "/" + rest
	}
	if rest, ok := strings.CutPrefix(pattern, "./"); ok && strings.HasPrefix(kind, "gitdir") {
		condition = kind + ":" + filepath.Dir(s.disk.find(includer).path) + "/" + rest
	}
	name := fmt.Sprintf("%sincluded-%.6x", gitDir, sha256.Sum256([]byte(printGit(settings))))
	s.writeSettings(name, gitFormat, settings)
	key := strings.Join([]string{"includeif", condition, "path"}, keySeparator)
	return []setting{{key, filepath.Join(s.in.JailHome, name)}}
}

// gitSettingInside returns a setting as the jail has it, if it has.
func (s *survey) gitSettingInside(set setting) (setting, bool) {
	key := set.dotted()
	value, hasValue := set.value.(string)
	switch {
	case matches(gitSigning, key):
		if isTrue(set.value) {
			s.notice(unsigned)
		}
		return set, false
	case matches(gitVerifying, key) || isSecretField(set.key) && !matches("alias.*", key):
		return set, false
	case matches("url.*.insteadof url.*.pushinsteadof", key):
		// A rewriting to SSH, or to a URL with a token, only serves to sign in.
		base := strings.Split(set.key, keySeparator)[1]
		return set, matches("http://* https://* file://* /*", base) && !s.mentionsCredential(base+" "+value)
	case matches("core.excludesfile core.attributesfile commit.template core.hookspath http.sslcainfo", key):
		return s.gitPathInside(set, value)
	case !matches(gitKeys, key) || s.mentionsCredential(key):
		return set, false
	case !hasValue:
		return set, true
	}
	// An alias is code, which would do something else without a part of its URL.
	if s.spellsSecret(value) || credentialInURL(value) {
		s.notice("git's %s is not applied in the jail, since it holds a credential", key)
		return set, false
	}
	if key == "safe.directory" {
		set.value = paths.ExpandHome(value, s.in.Home)
	}
	return set, true
}

func (s *survey) gitPathInside(set setting, value string) (setting, bool) {
	path := paths.ExpandHome(value, s.in.Home)
	found := s.findNamed(path)
	set.value = path
	switch key := set.dotted(); {
	case !filepath.IsAbs(path) || found.writable || !found.exists():
	case key == "core.hookspath":
		if !s.isProject(found.path) {
			s.openByHand(found)
		}
		for _, hook := range s.disk.glob(found.path, "*") {
			s.openProgram(s.disk.find(hook))
		}
		set.value = found.path
	case key == "http.sslcainfo":
		s.openNamed(path)
	default:
		name := fmt.Sprintf("%s%s-%.6x", gitDir, filepath.Base(path), sha256.Sum256([]byte(path)))
		set.value = filepath.Join(s.in.JailHome, name)
		return set, s.copyText(path, name)
	}
	return set, true
}

const unsigned = "commits and tags are not signed in the jail, which does not have your keys"

func isTrue(value any) bool {
	text, hasValue := value.(string)
	return !hasValue || text != "" && !matches("false no off 0", strings.ToLower(text))
}

// stopRepositorySigning overrides a repository that asks for signatures, which no global setting can.
func (s *survey) stopRepositorySigning() {
	if s.in.GitDir == "" {
		return
	}
	// Commands may have written this file, so nothing of it is kept but the answer.
	path := filepath.Join(s.in.GitDir, "config")
	s.disk.stamp(path)
	if info := s.disk.lstat(path); info == nil || !info.Mode().IsRegular() {
		return
	}
	text, _ := textfile.Read(path).Text() // git reports a file that it cannot read
	settings, _ := parseGit(text)
	count := 0
	for key := range strings.FieldsSeq(gitSigning) {
		if slices.ContainsFunc(settings, func(set setting) bool { return set.dotted() == key && isTrue(set.value) }) {
			s.vars[fmt.Sprint("GIT_CONFIG_KEY_", count)], s.vars[fmt.Sprint("GIT_CONFIG_VALUE_", count)] = key, "false"
			count++
			s.vars["GIT_CONFIG_COUNT"] = fmt.Sprint(count)
			s.notice(unsigned)
		}
	}
}
