package jailenv

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// A manager keeps toolchains in a place of its own. It is opened if PATH leads into that place,
// or has one of its programs. Lists are separated by spaces, and may hold patterns.
type manager struct {
	// roots are where it may be. One that starts with a variable counts if that is set.
	roots    string
	programs string
	// parts are opened. The rest of a root is state, caches and credentials.
	parts string
	// prefixes are the toolchains among the parts. Their credentials are hidden.
	prefixes string
	// variable is set to the root, since the jail has another home.
	variable string
	// linkedAt is where in the jail's home each of the prefixes is linked to. The tool can then
	// add others beside them.
	linkedAt string
}

var managers = []manager{
	{roots: "$PYENV_ROOT ~/.pyenv", programs: "pyenv", variable: "PYENV_ROOT", prefixes: "versions/* versions/*/envs/*",
		parts: "bin libexec shims versions version plugins pyenv.d completions"},
	{roots: "$RBENV_ROOT ~/.rbenv", programs: "rbenv", variable: "RBENV_ROOT", prefixes: "versions/*",
		parts: "bin libexec shims versions version plugins rbenv.d completions"},
	{roots: "$NODENV_ROOT ~/.nodenv", programs: "nodenv", variable: "NODENV_ROOT", prefixes: "versions/*",
		parts: "bin libexec shims versions version plugins nodenv.d completions"},
	{roots: "$GOENV_ROOT ~/.goenv", programs: "goenv", variable: "GOENV_ROOT",
		parts: "bin libexec shims versions version plugins goenv.d completions"},
	{roots: "$JENV_ROOT ~/.jenv", programs: "jenv", variable: "JENV_ROOT",
		parts: "bin libexec shims versions version plugins available-plugins"},
	{roots: "$rvm_path ~/.rvm", parts: "bin rubies gems wrappers environments scripts"},

	{roots: "$NVM_DIR ~/.nvm $XDG_CONFIG_HOME/nvm", variable: "NVM_DIR", prefixes: "versions/node/*",
		parts: "versions alias nvm.sh nvm-exec bash_completion"},
	{roots: "$FNM_DIR $XDG_DATA_HOME/fnm ~/.fnm", programs: "fnm", variable: "FNM_DIR",
		parts: "fnm node-versions aliases", prefixes: "node-versions/*/installation"},
	{roots: "$VOLTA_HOME ~/.volta", programs: "volta", variable: "VOLTA_HOME",
		parts: "bin tools layout.v* cache tmp", prefixes: "tools/image/node/*"},
	{roots: "$PNPM_HOME $XDG_DATA_HOME/pnpm", parts: "global nodejs .tools", prefixes: "nodejs/*"},
	{roots: "$BUN_INSTALL ~/.bun", parts: "bin install/global/node_modules"},
	{roots: "$DENO_INSTALL ~/.deno", parts: "bin"},

	{roots: "$ASDF_DATA_DIR ~/.asdf", programs: "asdf", variable: "ASDF_DATA_DIR", prefixes: "installs/*/*",
		parts: "bin lib shims installs plugins asdf.sh defaults version.txt help.txt"},
	{roots: "$MISE_DATA_DIR $XDG_DATA_HOME/mise", programs: "mise", variable: "MISE_DATA_DIR",
		parts: "bin shims installs plugins", prefixes: "installs/*/*"},
	{roots: "$SDKMAN_DIR ~/.sdkman", variable: "SDKMAN_DIR", prefixes: "candidates/*/*",
		parts: "bin libexec src contrib ext candidates etc/config var/candidates var/platform var/version"},

	{roots: "$UV_PYTHON_INSTALL_DIR $XDG_DATA_HOME/uv/python", programs: "uv", variable: "UV_PYTHON_INSTALL_DIR",
		parts: ".", prefixes: "*"},
	{roots: "$RUSTUP_HOME ~/.rustup", programs: "rustup cargo", variable: "RUSTUP_HOME",
		parts: "toolchains settings.toml update-hashes"},
	{roots: "~/sdk", programs: "go", parts: "go1* gotip", prefixes: "go1* gotip", linkedAt: "sdk"},
	{roots: "$GHCUP_INSTALL_BASE_PREFIX/.ghcup ~/.ghcup", parts: "bin ghc hls share"},
	{roots: "$DOTNET_ROOT ~/.dotnet", variable: "DOTNET_ROOT",
		parts: "dotnet host sdk sdk-manifests shared packs templates tools"},
	{roots: "$HOMEBREW_PREFIX /home/linuxbrew/.linuxbrew ~/.linuxbrew", variable: "HOMEBREW_PREFIX", prefixes: ".",
		parts: `bin sbin lib libexec include share opt Cellar Homebrew/bin Homebrew/Library
			etc/openssl* etc/ca-certificates etc/fonts etc/ld.so.* etc/gitconfig`},
}

// A layout is a kind of installation prefix, wherever it is. It is told by a file in it.
type layout struct{ mark, parts string }

var layouts = []layout{
	{"pyvenv.cfg", "pyvenv.cfg bin lib/python* lib/pypy* lib64 include share"},
	{"conda-meta", commonParts + " bin condabin conda-meta envs etc ssl shell compiler_compat *-conda-linux-gnu"},
	{"lib/python*/os.py", commonParts + " bin"},
	{"codex-package.json", "bin codex*"},
	{"pkg/tool", "bin pkg src lib api misc VERSION go.env"},               // Go
	{"lib/jvm.cfg", "bin lib conf include jmods legal man release"},       // a JDK
	{"jre/lib", "bin lib jre include release"},                            // an old JDK
	{"bin/m2.conf", "bin boot lib conf"},                                  // Maven
	{"lib/node_modules/npm/package.json", commonParts + " bin etc/npmrc"}, // Node.js
}

// commonParts are what a program in PREFIX/bin may need, for a prefix of no known layout. Its
// settings and its credentials are usually beside them.
const commonParts = "lib lib32 lib64 libexec include share man sbin"

// prefixCredentials are the files in a prefix that may hold a credential.
const prefixCredentials = `etc/npmrc lib/node_modules/npm/npmrc pip.conf etc/gemrc etc/gitconfig conf/settings.xml
	init.d/* bin/activate bin/activate.* bin/postactivate bin/preactivate
	.condarc conda-meta/state conda-meta/history etc/conda/activate.d/*`

// prefixVariables name a toolchain that may not be on PATH.
const prefixVariables = "JAVA_HOME GOROOT M2_HOME MAVEN_HOME GRADLE_HOME VIRTUAL_ENV CONDA_PREFIX"

// versionFiles choose a toolchain for every project under the home. Tools look for them in the
// home, and in each directory above the project.
const versionFiles = ".tool-versions .python-version .ruby-version .node-version .nvmrc .java-version .go-version"

// openToolchains opens those that are not found by way of a directory on PATH.
func (s *survey) openToolchains() {
	for _, m := range managers {
		if s.onPath(m.programs) != "" {
			s.openManager(m, s.rootOf(m, ""))
		}
	}
	for name := range strings.FieldsSeq(prefixVariables) {
		prefix := s.findNamed(s.expand("$" + name))
		if prefix.isDir() {
			s.openOwner(filepath.Join(prefix.path, "bin"))
		}
		if prefix.writable || prefix.isDir() && s.readable(filepath.Join(prefix.path, "bin")) {
			s.vars[name] = prefix.path
		}
	}
	for _, path := range s.disk.glob(s.in.Home, versionFiles) {
		if found := s.disk.find(path); found.isFile() && !s.holdsCredential(found) && s.canOpen(found) {
			s.open(found)
			s.copyText(path, filepath.Base(path))
		}
	}
	s.openUserPackages()
}

// openOwner opens the toolchain that a directory of programs belongs to.
func (s *survey) openOwner(dir string) {
	for _, m := range managers {
		if root := s.rootOf(m, dir); root.exists() {
			s.openManager(m, root)
			if s.readable(dir) {
				return
			}
		}
	}
	prefix := dir
	if before, _, found := strings.Cut(dir+"/", "/node_modules/"); found {
		// A package needs its neighbours. They are installed, and not the project's own sources.
		s.open(s.disk.find(before + "/node_modules"))
		return
	}
	if matches(binNames, filepath.Base(dir)) {
		prefix = filepath.Dir(dir)
	}
	s.openPrefix(prefix)
}

// rootOf returns the manager's root that holds dir, or its first if dir is empty.
func (s *survey) rootOf(m manager, dir string) entry {
	for choice := range strings.FieldsSeq(m.roots) {
		root := s.disk.find(s.expand(choice))
		if root.isDir() && (dir == "" || paths.Within(dir, root.path)) && s.mayOpenPartsOf(root.path) {
			return root
		}
	}
	// Shims know their root wherever it is, with no variable to name it.
	if parent := filepath.Dir(dir); matches(binNames, filepath.Base(dir)) && s.mayOpenPartsOf(parent) {
		hasShims := s.disk.lstat(filepath.Join(parent, "shims")) != nil
		if hasShims && matches(m.programs, strings.TrimPrefix(filepath.Base(parent), ".")) {
			return s.disk.find(parent)
		}
	}
	return entry{}
}

func (s *survey) mayOpenPartsOf(root string) bool {
	holds := func(inner string) bool { return paths.Within(inner, root) }
	return !s.places.isSecret(root) && !slices.ContainsFunc(s.places.shared, holds)
}

func (s *survey) openManager(m manager, root entry) {
	if !root.exists() || s.done[task{"manager", root.path}] {
		return
	}
	s.done[task{"manager", root.path}] = true
	for _, part := range s.disk.glob(root.path, m.parts) {
		s.open(s.disk.find(part))
	}
	s.links = append(s.links, root.links...)
	// These are clones, whose remotes may hold a token.
	s.hideCredentials(root.path, "plugins/*/.git/config Homebrew/Library/Taps/*/*/.git/config")
	for _, path := range s.disk.glob(root.path, m.prefixes) {
		prefix := s.disk.find(path)
		s.hideCredentials(prefix.path, prefixCredentials)
		if m.linkedAt != "" && s.readable(prefix.path) {
			s.contents.Links[filepath.Join(m.linkedAt, filepath.Base(path))] = prefix.path
		}
	}
	if _, set := s.vars[m.variable]; m.variable != "" && !set {
		s.vars[m.variable] = root.path
	}
	if strings.HasSuffix(m.variable, "ENV_ROOT") {
		s.skipRehash(strings.TrimSuffix(m.variable, "_ROOT"))
	}
}

// skipRehash keeps `pip install` and its like from failing at their last step, when pyenv or one
// of its family writes new shims. The hook is run by `pyenv exec`.
func (s *survey) skipRehash(family string) {
	const hooks = ".config/hermbox/hooks/"
	name := strings.ToLower(family)
	s.contents.Files[hooks+name+"/exec/read-only.bash"] = file{Format: plainFormat,
		Text: name + "-rehash() { :; }\nexport -f " + name + "-rehash\n"}
	s.vars[family+"_HOOK_PATH"] = filepath.Join(s.in.JailHome, hooks, name)
}

// openPrefix opens the parts of an installation prefix, and not a project that looks like one.
func (s *survey) openPrefix(prefix string) {
	if s.done[task{"prefix", prefix}] || !s.mayOpenPartsOf(prefix) {
		return
	}
	s.done[task{"prefix", prefix}] = true
	parts := commonParts
	i := slices.IndexFunc(layouts, func(l layout) bool { return s.disk.glob(prefix, l.mark) != nil })
	if i >= 0 {
		parts = layouts[i].parts
	}
	// Only a virtual environment is at home in a project, and its parts hold no sources.
	isVirtual := i >= 0 && layouts[i].mark == "pyvenv.cfg"
	if !isVirtual && s.isProject(prefix) || i < 0 && s.projectOf(prefix) != "" {
		return
	}
	for _, part := range s.disk.glob(prefix, parts) {
		// Another project's jail may have made a link that leads out.
		if found := s.disk.find(part); paths.Within(found.path, prefix) && found.path != prefix {
			s.open(found)
		}
	}
	s.hideCredentials(prefix, prefixCredentials)
	for _, env := range s.disk.glob(prefix, "envs/*") {
		s.hideCredentials(env, prefixCredentials)
	}
	for _, python := range s.disk.glob(prefix, "bin/python") {
		s.openLinked(python)
	}
}

// openUserPackages gives Python what `pip install --user` has installed. A path file adds them
// after the jail's own, where that command goes on working.
func (s *survey) openUserPackages() {
	for _, path := range s.disk.glob(s.first("$PYTHONUSERBASE|~/.local"), "lib/python*/site-packages") {
		found := s.disk.find(path)
		if strings.ContainsAny(found.path, "'\\\n") || !s.canOpen(found) {
			continue
		}
		s.open(found)
		name := filepath.Join(".local/lib", filepath.Base(filepath.Dir(path)), "site-packages/hermbox.pth")
		s.contents.Files[name] = file{Format: plainFormat, Text: "import site; site.addsitedir('" + found.path + "')\n"}
	}
}
