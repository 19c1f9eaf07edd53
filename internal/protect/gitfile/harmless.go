package gitfile

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// anyValue lists, by section, the keys that run nothing and read no file whatever their value.
// A section with ".*" stands for its subsections, and the name "*" for every name.
//
// It is a list of what is allowed because git gains keys that name programs with every release.
var anyValue = map[string]string{
	"add":       "ignoreerrors",
	"advice":    "*",
	"am":        "keepcr threeway",
	"apply":     "ignorewhitespace whitespace",
	"author":    "name email",
	"blame":     "blankboundary coloring date showemail showroot markignoredlines markunblamablelines",
	"branch":    "autosetupmerge autosetuprebase sort",
	"branch.*":  "merge rebase description vscode-merge-base gh-merge-base github-pr-owner-number",
	"checkout":  "defaultremote guess workers thresholdforparallelism",
	"clean":     "requireforce",
	"color":     "*",
	"color.*":   "*",
	"column":    "*",
	"commit":    "cleanup gpgsign status verbose",
	"committer": "name email",
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks " +
		"autocrlf eol safecrlf whitespace quotepath abbrev commentchar compression loosecompression " +
		"sparsecheckout sparsecheckoutcone untrackedcache splitindex preloadindex trustctime checkstat " +
		"commitgraph multipackindex bigfilethreshold packedgitlimit packedgitwindowsize deltabasecachelimit " +
		"fsync fsyncmethod fsyncobjectfiles sharedrepository warnambiguousrefs longpaths fscache notesref",
	"credential":   "username usehttppath",
	"credential.*": "username usehttppath",
	"diff": "algorithm colormoved colormovedws context indentheuristic interhunkcontext mnemonicprefix " +
		"noprefix relative renamelimit renames submodule ignoresubmodules wserrorhighlight",
	"diff.*":     "xfuncname wordregex binary",
	"extensions": "objectformat compatobjectformat worktreeconfig relativeworktrees preciousobjects noop",
	"feature":    "experimental manyfiles",
	"fetch": "all prune prunetags parallel recursesubmodules fsckobjects unpacklimit writecommitgraph " +
		"negotiationalgorithm showforcedupdates output",
	"filter.*": "required",
	"format":   "pretty numbered signoff subjectprefix thread coverletter",
	"gc": "auto autodetach autopacklimit aggressivedepth aggressivewindow bigpackthreshold cruftpacks " +
		"logexpiry packrefs pruneexpire reflogexpire reflogexpireunreachable rerereresolved " +
		"rerereunresolved worktreepruneexpire writecommitgraph",
	"gc.*":  "reflogexpire reflogexpireunreachable",
	"gpg":   "format",
	"grep":  "linenumber column patterntype extendedregexp fullname threads",
	"gui":   "wmstate geometry encoding",
	"http":  "postbuffer version lowspeedlimit lowspeedtime maxrequests",
	"i18n":  "commitencoding logoutputencoding",
	"index": "version sparse threads skiphash recordendofindexentries recordoffsettable",
	"init":  "defaultbranch",
	"lfs": "repositoryformatversion concurrenttransfers fetchinclude fetchexclude fetchrecentalways " +
		"fetchrecentrefsdays fetchrecentcommitsdays pruneoffsetdays locksverify allowincompletepush " +
		"skipdownloaderrors setlockablereadonly dialtimeout activitytimeout tlstimeout batch",
	"lfs.*":         "access locksverify maxretries",
	"log":           "abbrevcommit date decorate excludedecoration follow mailmap showroot",
	"maintenance":   "auto autodetach strategy",
	"maintenance.*": "enabled schedule auto",
	"merge":         "ff conflictstyle log renames renamelimit renormalize stat autostash directoryrenames verbosity",
	"merge.*":       "name",
	"notes":         "displayref rewriteref rewritemode mergestrategy",
	"pack": "window windowmemory depth compression threads packsizelimit deltacachesize usebitmaps " +
		"usesparse writereverseindex",
	"pretty":   "*",
	"protocol": "version",
	"pull":     "ff rebase autostash",
	"push":     "default autosetupremote followtags gpgsign negotiate recursesubmodules useforceifincludes",
	"rebase":   "autosquash autostash updaterefs stat forkpoint abbreviatecommands missingcommitscheck rebasemerges",
	"receive": "denycurrentbranch denydeletes denydeletecurrent denynonfastforwards fsckobjects autogc " +
		"advertisepushoptions shallowupdate unpacklimit",
	"remote.*": "fetch push mirror prune prunetags tagopt promisor partialclonefilter skipdefaultupdate " +
		"skipfetchall followremotehead gh-resolved",
	"repack":      "usedeltabaseoffset writebitmaps packkeptobjects",
	"rerere":      "enabled autoupdate",
	"safe":        "directory", // git ignores it in a repository's own configuration
	"stash":       "showpatch showstat showincludeuntracked",
	"status":      "branch short showstash showuntrackedfiles submodulesummary relativepaths aheadbehind renames",
	"submodule":   "active recurse fetchjobs propagatebranches alternatelocation alternateerrorstrategy",
	"submodule.*": "active branch ignore path shallow fetchrecursesubmodules",
	"tag":         "gpgsign forcesignannotated sort",
	"transfer":    "fsckobjects unpacklimit",
	"uploadpack":  "allowfilter allowanysha1inwant allowreachablesha1inwant allowtipsha1inwant",
	"user":        "*",
	"versionsort": "suffix",
	"worktree":    "guessremote userelativepaths",
}

// knownSections are read by git, from git-config(1), or by a tool that keeps its settings there.
// In these, even a plain word or a boolean can choose a program or switch a check off.
var knownSections = strings.Fields(`add advice alias am apply attr author bitmappseudomerge blame branch browser
	bundle checkout clean clone color column commit commitgraph committer completion core credential
	credentialcache credentialstore diff difftool extensions fastimport feature fetch filter format fsck fsmonitor
	gc gitcvs gitweb gpg grep gui guitool help hook hooks http i18n imap include includeif index init instaweb
	interactive log lsrefs mailinfo mailmap maintenance man merge mergetool notes pack pager pretty promisor
	protocol pull push rebase receive reftable remote remotes repack rerere revert safe sendemail sequence
	showbranch sideband sparse splitindex ssh stash status submodule tag tar trace2 trailer transfer uploadarchive
	uploadpack uploadpackfilter url user versionsort web worktree

	annex bash branchless cinnabar cola cvsimport delta difftastic gcrypt ghq git-crypt git-p4 git-town gitbutler
	gitflow gitk gitreview gitsign hub husky lfs magit mergiraf overcommit remote-hg secrets stgit svn svn-remote
	tig transcrypt`)

// programWords, anywhere in the key of an unknown tool, suggest that its value is run or read.
var programWords = strings.Fields(`cmd command program exec run script shell hook helper tool driver filter
	editor pager browser viewer plugin binary include path file dir`)

// plainValue is a web address, or text that holds no path, option or shell syntax.
var plainValue = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A(?:https?://[\w.:/@%+-]+|(?:[\pL\pN_][\pL\pN_.,:@+-]* ?)*)\z`)
})

const (
	boolean = `(?i:true|false|yes|no|on|off|0|1|)`
	// An alias can replace one of the user's, so it may not fetch, send or check out anything by itself.
	showing = `(status|log|shortlog|diff|show)( --?[a-z1-9-]+| --(pretty|format|date)=` + word + `)*( HEAD)?`
	word    = `([^\s'"\\]|'[^']*'|"[^"\\]*")+`
	aliases = showing + `|add|tag|cherry-pick|remote( -v)?|branch( -[arv]+)*|` +
		`checkout( -b)?|switch( -c)?|commit( -[amsv]+| --amend| --no-edit)*|reset HEAD( --)?|restore --staged`
)

// someValues lists keys that can name a program, with the values that do not, or that name one
// which takes no orders from the repository.
var someValues = sync.OnceValue(func() map[string]*regexp.Regexp {
	patterns := map[string]*regexp.Regexp{}
	for key, pattern := range map[string]string{
		"alias.":                aliases,
		"blame.ignorerevsfile":  `\.git-blame-ignore-revs`,
		"core.editor":           `true|:`,
		"core.fsmonitor":        boolean,
		"core.hookspath":        `/dev/null`,
		"core.pager":            `cat|`,
		"extensions.refstorage": `files|reftable`,
		"filter.*.clean":        `git-lfs clean -- %f`,
		"filter.*.process":      `git-lfs filter-process( --skip)?`,
		"filter.*.smudge":       `git-lfs smudge( --skip)? -- %f`,
		"merge.*.driver":        `true`,
		"pager.":                boolean,
		"submodule.*.update":    `checkout|rebase|merge|none`,
	} {
		patterns[key] = regexp.MustCompile(`\A(?:` + pattern + `)\z`)
	}
	return patterns
})

// addresses lists the keys whose value is a repository's address. Git takes a remote's name for
// an address if no remote has that name.
var addresses = []string{
	"remote.*.url", "remote.*.pushurl", "remote.*.lfsurl", "submodule.*.url", "lfs.url", "lfs.pushurl",
	"branch.*.remote", "branch.*.pushremote", "remote.pushdefault", "extensions.partialclone",
}

// pattern returns the key with its subsection as "*".
func (e Entry) pattern() (section, name string) {
	section, _, name = e.Parts()
	if strings.Count(e.Key, ".") > 1 {
		section += ".*"
	}
	return section, name
}

// isPlainData reports whether the entry is of no known tool, and neither its key nor its value
// looks as if it named a program or a file.
func (e Entry) isPlainData() bool {
	section, _, _ := e.Parts()
	key := strings.ToLower(e.Key)
	return section != "" && !slices.Contains(knownSections, section) && plainValue().MatchString(e.Value) &&
		!slices.ContainsFunc(programWords, func(word string) bool { return strings.Contains(key, word) })
}

// Harmless reports whether the entry names no program and includes no file.
func (e Entry) Harmless() bool {
	if e.isPlainData() {
		return true
	}
	section, name := e.pattern()
	for allowed := range strings.FieldsSeq(anyValue[section]) {
		if allowed == name || allowed == "*" {
			return true
		}
	}
	key := section + "." + name
	if slices.Contains(addresses, key) {
		_, ok := parseAddress(e.Value)
		return ok
	}
	if key == "url.*.insteadof" || key == "url.*.pushinsteadof" {
		_, prefix, _ := e.Parts()
		local, ok := parseAddress(prefix)
		return ok && local == "" && strings.Contains(prefix, "://")
	}
	if section == "alias" && strings.Contains(e.Value, " --ou") {
		return false // --output writes to the next word, which may be a link
	}
	values := someValues()[key]
	if values == nil {
		values = someValues()[section+"."]
	}
	return values != nil && values.MatchString(e.Value)
}

// LocalRepository returns the path that the entry gives as a repository's address, or "".
// A push to it runs its hooks.
func (e Entry) LocalRepository() string {
	section, name := e.pattern()
	if !slices.Contains(addresses, section+"."+name) {
		return ""
	}
	local, _ := parseAddress(e.Value)
	return local
}

// parseAddress accepts the transports that are built into git. Any other starts a helper program,
// and that of ext:: runs the address as a command.
func parseAddress(address string) (local string, ok bool) {
	scheme, rest, hasColon := strings.Cut(address, ":")
	switch {
	case strings.HasPrefix(address, "-") || strings.HasPrefix(rest, ":"):
		return "", false
	case !hasColon || strings.Contains(scheme, "/"):
		return address, true
	case !strings.HasPrefix(rest, "//"): // host:path
		return "", true
	case scheme == "file":
		return rest[2:], strings.HasPrefix(rest, "///") && !strings.Contains(rest, "%")
	}
	known := slices.Contains([]string{"https", "http", "ssh", "git", "git+ssh", "ssh+git"}, scheme)
	return "", known && !strings.HasPrefix(rest, "//-")
}
