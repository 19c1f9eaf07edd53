package jailenv

import (
	"os"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/hermbox/hermbox/internal/credential"
)

// loginVariables say who the user is, and how they like their tools.
const loginVariables = `USER LOGNAME SHELL TERM COLORTERM NO_COLOR TZ LANG LANGUAGE LC_* EDITOR VISUAL PAGER LESS
	EMAIL GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_EDITOR GIT_PAGER
	DEBFULLNAME DEBEMAIL LOCALE_ARCHIVE MANPATH
	CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS MAKEFLAGS
	CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH CMAKE_PREFIX_PATH
	PYENV_VERSION RBENV_VERSION NODENV_VERSION ASDF_*_VERSION RUSTUP_TOOLCHAIN CONDA_DEFAULT_ENV
	RUSTFLAGS RUST_BACKTRACE PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED PYTHONUTF8 NODE_ENV MAVEN_OPTS GRADLE_OPTS`

// registryVariables say where packages come from. What they name on this machine is opened.
const registryVariables = `NPM_CONFIG_REGISTRY NPM_CONFIG_CAFILE NPM_CONFIG_STRICT_SSL NPM_CONFIG_IGNORE_SCRIPTS
	YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY BUN_CONFIG_REGISTRY NVM_NODEJS_ORG_MIRROR
	PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_FIND_LINKS PIP_NO_INDEX PIP_CERT PIP_REQUIRE_VIRTUALENV
	PIP_DISABLE_PIP_VERSION_CHECK PIP_BREAK_SYSTEM_PACKAGES PIP_DEFAULT_TIMEOUT PIP_ONLY_BINARY
	UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_INDEX_STRATEGY UV_FIND_LINKS UV_INSECURE_HOST
	UV_NATIVE_TLS UV_OFFLINE UV_EXCLUDE_NEWER UV_PYTHON_INSTALL_MIRROR
	CARGO_REGISTRIES_*_INDEX CARGO_REGISTRIES_*_PROTOCOL CARGO_REGISTRY_DEFAULT CARGO_NET_* CARGO_HTTP_CAINFO
	RUSTUP_DIST_SERVER RUSTUP_UPDATE_ROOT MVNW_REPOURL CONDA_CHANNELS CONDA_CHANNEL_ALIAS
	SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE NODE_EXTRA_CA_CERTS
	GIT_SSL_CAINFO NIX_SSL_CERT_FILE ` + goSettings

// proxyVariables are only for a jail with a network. In another they would lead requests away
// from its own servers.
const proxyVariables = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY"

// mayBePassed reports whether passVariables looks at a variable.
func mayBePassed(name string) bool {
	upper := strings.ToUpper(name)
	return matches(loginVariables, name) || matches(registryVariables, upper) || matches(proxyVariables, upper)
}

func (s *survey) passVariables() {
	for _, entry := range s.in.Environ {
		name, value, _ := strings.Cut(entry, "=")
		// npm and proxies take their variables in either case.
		upper := strings.ToUpper(name)
		isRegistry, isProxy := matches(registryVariables, upper), s.in.Network && matches(proxyVariables, upper)
		if value == "" || credential.IsSecretName(name) || !isRegistry && !isProxy && !matches(loginVariables, name) {
			continue
		}
		if isProxy {
			value = withoutProxyUser(value)
		}
		value, ok := s.harmless(value)
		if !ok || s.mentionsCredential(value) {
			s.notice("%s is not set in the jail, since it holds a credential", name)
			continue
		}
		if isRegistry {
			value = s.openAllNamed(value)
		}
		s.vars[name] = value
	}
}

// setLogin sets what every login has, whatever launched hermbox.
func (s *survey) setLogin() {
	s.vars["HOME"], s.vars["TMPDIR"] = s.in.JailHome, s.in.JailTemp

	name := s.vars["USER"]
	if name == "" {
		name = s.vars["LOGNAME"]
	}
	if name == "" {
		name = accountName()
	}
	s.vars["USER"] = name
	if s.vars["LOGNAME"] == "" {
		s.vars["LOGNAME"] = name
	}
	// tmux and script start it.
	if shell := s.disk.find(s.vars["SHELL"]); !shell.isFile() || !s.readable(shell.path) {
		s.vars["SHELL"] = "/bin/sh"
		if bash := s.onPath("bash"); bash != "" && s.readable(bash) {
			s.vars["SHELL"] = bash
		}
	}
	// The workspace and the home are separate mounts, and uv warns each time that a hard link fails.
	if s.in.Full && s.onPath("uv") != "" {
		s.vars["UV_LINK_MODE"] = "copy"
	}
	if !s.in.Full {
		// Java asks passwd for the home, and both it and tmux ignore TMPDIR.
		s.vars["JAVA_TOOL_OPTIONS"] = `-Duser.home="` + s.in.JailHome + `" -Djava.io.tmpdir="` + s.in.JailTemp + `"`
		s.vars["TMUX_TMPDIR"] = s.in.JailTemp
	}
}

func accountName() string {
	if account, err := user.Current(); err == nil {
		return account.Username
	}
	if os.Getuid() == 0 {
		return "root"
	}
	return "user"
}

// openAllNamed opens the paths and file URLs in a setting's value, and spells out ~ in them.
func (s *survey) openAllNamed(value string) string {
	for _, word := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(" \t\n,|\"'", r) }) {
		path := strings.TrimPrefix(word, "file://")
		if strings.HasPrefix(path, "~/") {
			path = s.expand(path)
			value = strings.Replace(value, word, path, 1)
		}
		if filepath.IsAbs(path) {
			s.openNamed(path)
		}
	}
	return value
}
