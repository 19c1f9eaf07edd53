package jailenv

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hermbox/hermbox/internal/paths"
)

// A registryFile is where a package manager keeps its settings.
type registryFile struct {
	// name is the file's path in the jail's home.
	name   string
	format format
	// sources are the user's files, the weakest first. Each may be several choices, as for [survey.first].
	sources string
	// system files are read in place, unless they hold a credential and so are hidden.
	system string
	// keys are copied, and proxyKeys too if the jail has a network. Both are in lower case, with - for _.
	keys, proxyKeys string
}

// npmPrefix is where `npm install -g` installs in the jail's home.
const npmPrefix = ".npm-global"

const npmKeys = `registry @*:registry cafile strict-ssl offline prefer-offline audit fund
	update-notifier loglevel progress
	ignore-scripts save-exact save-prefix package-lock legacy-peer-deps engine-strict min-release-age before
	init-* init.* fetch-* auto-install-peers strict-peer-dependencies shamefully-hoist node-linker minimum-release-age`

var registryFiles = []registryFile{
	{
		name: ".npmrc", format: npmFormat, keys: npmKeys, proxyKeys: "proxy https-proxy noproxy",
		sources: "$NPM_CONFIG_USERCONFIG|$npm_config_userconfig|~/.npmrc",
		system:  "/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc",
	},
	{name: ".config/pnpm/rc", format: npmFormat, sources: "$XDG_CONFIG_HOME/pnpm/rc", keys: npmKeys},
	{name: ".yarnrc", format: yarnFormat, sources: "~/.yarnrc", keys: npmKeys, proxyKeys: "proxy https-proxy"},
	{
		name: ".yarnrc.yml", format: yamlFormat, sources: "~/.yarnrc.yml", proxyKeys: "httpproxy httpsproxy",
		keys: `npmregistryserver npmscopes.*.npmregistryserver unsafehttpwhitelist httpscafilepath enablestrictssl
			enabletelemetry enablescripts nodelinker`,
	},
	{
		name: ".bunfig.toml", format: tomlFormat, sources: "$XDG_CONFIG_HOME/.bunfig.toml ~/.bunfig.toml",
		keys: "install.registry install.registry.url install.scopes.* install.exact install.cafile",
	},
	{
		name: ".config/pip/pip.conf", format: pipFormat, proxyKeys: "*.proxy",
		sources: "~/.pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf $PIP_CONFIG_FILE",
		system:  "/etc/xdg/pip/pip.conf /etc/pip.conf",
		keys: `*.index-url *.extra-index-url *.index *.no-index *.find-links *.trusted-host *.cert *.timeout *.retries
			*.require-virtualenv *.require-hashes *.only-binary *.prefer-binary *.disable-pip-version-check
			*.break-system-packages list.format`,
	},
	{
		name: ".config/uv/uv.toml", format: tomlFormat,
		sources: "$UV_CONFIG_FILE|$XDG_CONFIG_HOME/uv/uv.toml", system: "/etc/uv/uv.toml",
		keys: `index *index-url *no-index *find-links *index-strategy *exclude-newer native-tls offline
			allow-insecure-host python-preference python-downloads python-install-mirror`,
	},
	{
		name: ".condarc", format: yamlFormat,
		sources: "$XDG_CONFIG_HOME/conda/.condarc ~/.conda/.condarc ~/.condarc $CONDARC",
		keys:    "channels default-channels channel-alias channel-priority custom-channels.* ssl-verify solver",
	},
	{
		name: ".cargo/config.toml", format: tomlFormat, proxyKeys: "http.proxy",
		sources: "$CARGO_HOME/config.toml|~/.cargo/config.toml $CARGO_HOME/config|~/.cargo/config",
		keys: `source.* registries.*.index registries.*.protocol registry.default net.offline net.retry
			net.git-fetch-with-cli http.cainfo http.timeout http.multiplexing alias.* build.jobs cargo-new.vcs term.*`,
	},
	{
		name: ".gradle/gradle.properties", format: pairsFormat,
		sources: "$GRADLE_USER_HOME/gradle.properties|~/.gradle/gradle.properties",
		keys: `org.gradle.daemon* org.gradle.parallel org.gradle.caching org.gradle.console org.gradle.jvmargs
			org.gradle.workers.max`,
		proxyKeys: "systemprop.*.proxyhost systemprop.*.proxyport systemprop.*.nonproxyhosts",
	},
	{name: ".gemrc", format: yamlFormat, sources: "~/.gemrc", keys: ":sources gem install update"},
	{name: ".bundle/config", format: yamlFormat, sources: "~/.bundle/config", keys: "bundle-mirror--* bundle-jobs"},
	{
		name: ".config/mise/config.toml", format: tomlFormat, sources: "$XDG_CONFIG_HOME/mise/config.toml",
		keys: "tools.* settings.idiomatic-* settings.experimental settings.trusted-config-paths",
	},
}

func (s *survey) copyRegistries() {
	for _, f := range registryFiles {
		var sources []string
		for path := range strings.FieldsSeq(f.system) {
			if found := s.disk.find(path); found.isFile() && s.holdsCredential(found) {
				s.hide(found.path)
				sources = append(sources, path)
			}
		}
		for choices := range strings.FieldsSeq(f.sources) {
			sources = append(sources, s.first(choices))
		}
		var settings []setting
		for _, path := range sources {
			settings = overlay(settings, s.registrySettings(f, path))
		}
		if f.name == ".npmrc" && s.npmInstallsInHome() {
			settings = append(settings, setting{"prefix", filepath.Join(s.in.JailHome, npmPrefix)})
		}
		s.writeSettings(f.name, f.format, settings)
	}
	s.shareCargoRegistry()
	s.openFilesAboveProjects()
}

// registrySettings returns what the jail is given of one file.
func (s *survey) registrySettings(f registryFile, path string) (kept []setting) {
	text, ok := s.text(path)
	if !ok {
		return nil
	}
	settings, err := f.format.parse(text)
	if err != nil {
		s.notice("%s is not applied in the jail: %v", path, err)
	}
	for _, set := range settings {
		key := strings.ReplaceAll(strings.ToLower(set.dotted()), "_", "-")
		if text, ok := set.value.(string); ok && s.in.Network && matches(f.proxyKeys, key) {
			set.value = withoutProxyUser(text)
		} else if !matches(f.keys, key) {
			continue
		}
		if isSecretField(set.key) || s.spellsSecret(set.dotted()) || credentialInURL(set.key) {
			continue
		}
		set.value, ok = s.valueInside(set.value)
		if ok {
			kept = append(kept, set)
		} else {
			s.notice("%s of %s is not applied in the jail, since it holds a credential", set.dotted(), path)
		}
	}
	return kept
}

// valueInside returns a value without its credentials, and false if that cannot be done.
func (s *survey) valueInside(value any) (_ any, ok bool) {
	switch value := value.(type) {
	case string:
		text, ok := s.harmless(s.withVariables(value))
		if !ok || s.mentionsCredential(text) {
			return nil, false
		}
		return s.openAllNamed(text), true
	case []any:
		for i := range value {
			if value[i], ok = s.valueInside(value[i]); !ok {
				return nil, false
			}
		}
	case map[string]any:
		for name := range value {
			if value[name], ok = s.valueInside(value[name]); !ok || isSecretField(name) {
				delete(value, name)
			}
		}
	case map[any]any:
		return nil, false
	}
	return value, true
}

var variableUse = lazily(`\$\{\w+\}`)

// withVariables fills in ${NAME}, since the jail may not have that variable.
func (s *survey) withVariables(text string) string {
	if !strings.Contains(text, "${") {
		return text
	}
	return variableUse().ReplaceAllStringFunc(text, func(use string) string {
		name := use[len("${") : len(use)-len("}")]
		if value := s.getenv(name); value != "" && !isSecretField(name) {
			return value
		}
		return removed
	})
}

// overlay returns the settings of two files, of which the second wins.
func overlay(weaker, stronger []setting) []setting {
	overridden := func(w setting) bool { return valuesOf(stronger, w.key) != nil }
	return append(slices.DeleteFunc(weaker, overridden), stronger...)
}

// npmInstallsInHome reports whether `npm install -g` works for the user without root. Its
// prefix is then read-only in the jail.
func (s *survey) npmInstallsInHome() bool {
	if node := s.disk.find(s.onPath("node")); node.exists() && !s.inSystem(node.path) {
		return true
	}
	text, _ := s.text(s.expand("~/.npmrc"))
	return valuesOf(npmFormat.parseLines(text), "prefix") != nil ||
		s.first("$NPM_CONFIG_PREFIX|$npm_config_prefix") != ""
}

// shareCargoRegistry lets Cargo build from the crates that the user has downloaded, which it
// unpacks in the jail's home. If it can reach a registry it must be able to add to them, and starts afresh.
func (s *survey) shareCargoRegistry() {
	if s.in.Network || s.onPath("cargo") == "" {
		return
	}
	registry := s.first("$CARGO_HOME/registry|~/.cargo/registry")
	for _, index := range s.disk.glob(registry, "index/*-*") {
		if name := filepath.Base(index); s.reaches(name[:strings.LastIndexByte(name, '-')]) { // HOST-DIGEST
			return
		}
	}
	for _, part := range []string{"cache", "index"} {
		if found := s.disk.find(filepath.Join(registry, part)); found.isDir() && s.canOpen(found) {
			s.open(found)
			s.contents.Links[".cargo/registry/"+part] = found.path
		}
	}
	s.hideCredentials(registry, "index/*/config.json index/*/.git/FETCH_HEAD index/*/.git/config")
}

// openFilesAboveProjects opens the settings that tools look for in each directory above a project.
// Without namespaces they find the user's, and stop if they cannot read them.
func (s *survey) openFilesAboveProjects() {
	if s.in.Full || !paths.Within(s.in.GitDir, s.home) {
		return
	}
	const files = ".cargo/config.toml .cargo/config .config/mise/config.toml .yarnrc .yarnrc.yml .editorconfig"
	for _, path := range s.disk.glob(s.in.Home, files) {
		switch found := s.disk.find(path); {
		case !found.isFile() || s.readable(found.path):
		case s.holdsCredential(found) || strings.Contains(s.disk.head(found, maxScript), "[env"):
			s.notice("%s may hold a credential and is closed, which stops its tool in this kind of jail; "+
				"jail_read opens it", path)
		default:
			s.open(found)
		}
	}
}

// copyText copies a file whole, unless it holds a secret.
func (s *survey) copyText(path, name string) bool {
	text, ok := s.text(path)
	if ok && (s.places.isSecret(s.disk.find(path).path) || s.spellsSecret(text)) {
		s.notice("%s is not applied in the jail, since it holds a credential", path)
		return false
	}
	if ok {
		s.contents.Files[name] = file{Format: plainFormat, Text: text}
	}
	return ok
}

func (s *survey) writeSettings(name string, f format, settings []setting) {
	text, err := f.print(settings)
	if err != nil {
		s.notice("your settings are not written to ~/%s in the jail: %v", name, err)
	} else if text != "" {
		s.contents.Files[name] = file{Format: f, Text: text}
	}
}
