// Package rebuilt knows the files and folders that tools make, and can make again. Checkpoints keep no copy of
// them, and approval does not ask before they are deleted.
package rebuilt

import (
	"path"
	"slices"
	"strings"
)

// Always reports whether only tools make and fill folders of this name. Names that may hold sources, such as build,
// are not here.
func Always(name string) bool {
	switch name {
	case "node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache",
		".angular", ".venv", "venv", "__pycache__", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache",
		".gradle", ".dart_tool", ".stack-work", "dist-newstyle", ".zig-cache":
		return true
	}
	return false
}

// Litter reports whether a name is of no value wherever it is found.
func Litter(name string) bool {
	return Always(name) || name == ".DS_Store" || slices.Contains([]string{".pyc", ".log", ".pid"}, path.Ext(name))
}

// outputs are the other names that builds, package managers and test runners give what they make.
var outputs = []string{
	"build", "_build", ".build", "builddir", "cmake-build-*", "CMakeFiles", "dist", "target",
	"coverage", "htmlcov", ".nyc_output", "test-results", "playwright-report", ".tmp",
	".output", ".astro", ".expo", ".vite", ".docusaurus", "storybook-static", "_site", ".cache", ".*-cache", ".*_cache",
	".eggs", "*.egg-info", ".hypothesis", "__pypackages__", "elm-stuff", "zig-out", "zig-cache", "Pods", "DerivedData",
	"*.o", "*.a", "*.so", "*.rlib", "*.jar", "*.war", "*.whl", "*.wasm",
}

// outputsBeside are names that people give their own folders too. Such a folder is an output only beside the
// file of a tool that makes it.
var outputsBeside = map[string]string{
	"out":    "tsconfig.json next.config.* forge.config.* electron.vite.config.* foundry.toml *.iml .gn CMakeLists.txt",
	"bin":    "*.csproj *.fsproj *.vbproj .classpath",
	"obj":    "*.csproj *.fsproj *.vbproj Makefile",
	"vendor": "go.mod composer.json Gemfile Cargo.toml",
	"deps":   "mix.exs rebar.config",
	"tmp":    "config.ru .air.toml",
}

// Output reports whether something that git ignores is a tool's, going by its name and, if need be, by those beside
// it. A tracked folder of the same name may hold sources.
func Output(name string, siblings func() []string) bool {
	if tools, ok := outputsBeside[name]; ok {
		globs := strings.Fields(tools)
		return slices.ContainsFunc(siblings(), func(sibling string) bool { return matches(globs, sibling) })
	}
	return Litter(name) || matches(outputs, name)
}

// Marked reports whether a folder is a cache, a virtual environment or CMake's tree, which may have any name.
func Marked(holds func(name string) bool) bool {
	return slices.ContainsFunc([]string{"CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt"}, holds)
}

func matches(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name) // each is well formed
		return matched
	})
}
