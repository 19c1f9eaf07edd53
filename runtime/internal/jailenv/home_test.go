//go:build linux

package jailenv

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestChangesOnBothSidesLast(t *testing.T) {
	t.Parallel()
	needGit(t)
	// The jail's home is older than the copying of settings.
	f := newFixture(t, `HOME=$JAIL git config --global alias.old status
		for key in user.name user.email alias.gone alias.unset; do git config --global $key first; done`)
	f.prepare()
	f.run(`HOME=$JAIL git config --global user.name inside; HOME=$JAIL git config --global --unset alias.unset
		git config --global user.name second; git config --global user.email second
		git config --global --unset alias.gone`)
	f.prepare()
	if got, want := f.gitInside("config --global --list | sort"),
		"alias.old=status\nuser.email=second\nuser.name=inside"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}

	f.run(`rm .gitconfig`)
	f.prepare()
	if got, want := f.gitInside("config --global --list | sort"), "alias.old=status\nuser.name=inside"; got != want {
		t.Errorf("without the user's file: got %q, want %q", got, want)
	}
}

func TestEditedTextIsKept(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "text .config/git/ignore first; text .config/git/attributes first")
	f.prepare()
	f.run(`text "$JAIL/.config/git/ignore" inside; text .config/git/ignore second; text .config/git/attributes second`)
	notices := strings.Join(f.prepare().Notices, "\n")
	if got := f.inside(".config/git/ignore") + f.inside(".config/git/attributes"); got != "inside\nsecond\n" ||
		!strings.Contains(notices, "~/.config/git/ignore") {
		t.Errorf("got %q and the notices %q", got, notices)
	}
}

func TestLinksInTheJailsHomeAreNotFollowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `text .npmrc registry=https://a.invalid; text .yarnrc 'registry a'; text .condarc 'channels: [a]'
		printf '[user]\nname = Ada\n' >.gitconfig; text .config/git/ignore a
		text .gradle/gradle.properties org.gradle.daemon=true
		program bin/cargo; file .cargo/registry/cache/a
		text victim/file "a=$CANARY"; mkdir "$JAIL/own"
		link "$HOME/victim/file" "$JAIL/.npmrc"; link "$HOME/victim/new" "$JAIL/.gitconfig"; mkfifo "$JAIL/.yarnrc"
		link "$HOME/victim" "$JAIL/.config"; link "$HOME/victim" "$JAIL/.cargo"; link own "$JAIL/.gradle"`,
		"PATH=~/bin")
	env := f.prepare()
	if got := f.run(`ls -A victim "$JAIL/own" | grep -v : | xargs; cat victim/file`); got != "file\na="+canary {
		t.Errorf("got %q", got)
	}
	if len(env.Notices) != 5 || f.inside(".condarc") == "" {
		t.Errorf("got the notices %q, and the control is %q", env.Notices, f.inside(".condarc"))
	}
}

func TestCargosCacheIsLinkedWhileItCannotDownload(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "program bin/cargo; file .cargo/registry/cache/a .cargo/registry/index/crates.invalid-0a/b",
		"PATH=~/bin")
	for _, host := range []string{"other.invalid", "crates.invalid", "other.invalid"} {
		f.in.Hosts = []string{host}
		f.prepare()
		if linked := f.inside(".cargo/registry/cache/a") != ""; linked != (host == "other.invalid") {
			t.Errorf("with %s allowed, linked is %v", host, linked)
		}
	}
}

func TestCacheNoticesChanges(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `program bin/a one/b two/b .nvm/versions/node/v1/bin/node
		link ../one/b bin/b; text .npmrc registry=a`,
		"PATH=~/bin:~/later/bin:~/.nvm/versions/node/v1/bin")
	var resident Cache
	for _, step := range []struct{ change, open, closed, npmrc string }{
		{change: "true", open: "one/b", closed: "two/b", npmrc: "registry=a"},
		{change: "echo registry=b >.npmrc", npmrc: "registry=b"},
		{change: "link ../two/b bin/b", open: "two/b", closed: "one/b"},
		{change: "program later/bin/c", open: "later/bin/c"},
		{change: "text .nvm/versions/node/v1/etc/npmrc fund=false", open: ".nvm/versions/node/v1/etc/npmrc"},
		{change: "echo _auth=a >>.nvm/versions/node/v1/etc/npmrc", closed: ".nvm/versions/node/v1/etc/npmrc"},
		{change: `echo "API_TOKEN=$CANARY" >>bin/a`, closed: "bin/a"},
		{change: "rm -r .hermes/sandbox", npmrc: "registry=b"},
	} {
		f.run(step.change)
		if step.npmrc == "" {
			time.Sleep(toolsInterval)
		}
		f.expect(f.prepareWith(&resident), step.open, step.closed)
		if !strings.Contains(f.inside(".npmrc"), step.npmrc) {
			t.Errorf("after %s: .npmrc is %q", step.change, f.inside(".npmrc"))
		}
		f.age()
		f.prepareWith(&resident)
	}
}

func TestFindWritesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "text .npmrc registry=a; rm -r .hermes")
	result := new(Cache).Find(f.in)
	f.run("test ! -e .hermes")
	if err := result.Install(t.Context()); err != nil || f.inside(".npmrc") == "" {
		t.Errorf("once installed: got %q, %v", f.inside(".npmrc"), err)
	}
}

// countSurveys needs one program on the PATH, which each survey looks into once.
func (f *fixture) countSurveys(count *int) {
	f.in.IsSecret = func(text string) bool {
		if text == "#!/bin/sh\n" {
			*count++
		}
		return false
	}
}

func TestCacheKeepsWhatHasNotChanged(t *testing.T) {
	f := newFixture(t, "program bin/a; text .npmrc registry=a", "PATH=~/bin", "SHLVL=1")
	f.age()
	var surveys int
	f.countSurveys(&surveys)
	f.prepare()
	f.in.Environ = []string{f.in.Environ[0], "SHLVL=2"}
	if f.prepare(); surveys != 1 {
		t.Errorf("got %d surveys", surveys)
	}
	if err := os.WriteFile(f.in.Record, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if f.prepare(); surveys != 2 {
		t.Errorf("with a damaged record: got %d surveys", surveys)
	}
}

func TestCacheFollowsOnlyTheVariablesThatMatter(t *testing.T) {
	t.Parallel()
	var resident Cache
	for _, cache := range []func() *Cache{func() *Cache { return &resident }, func() *Cache { return new(Cache) }} {
		f := newFixture(t, "program bin/a; text .npmrc 'registry=${MIRROR}'", "PATH=~/bin")
		f.age()
		var surveys int
		f.countSurveys(&surveys)
		for _, step := range []struct {
			variable string
			surveys  int
		}{{"RUN=1", 1}, {"RUN=2", 1}, {"EDITOR=ed", 2}, {"RUN=3", 3}, {"MIRROR=https://a.example", 4}} {
			f.in.Environ = []string{f.in.Environ[0], step.variable}
			if f.prepareWith(cache()); surveys != step.surveys {
				t.Errorf("with %s: got %d surveys", step.variable, surveys)
			}
		}
		if got := f.inside(".npmrc"); !strings.Contains(got, "a.example") {
			t.Errorf(".npmrc is %q", got)
		}
	}
}

// BenchmarkPrepare looks at the real home, and writes only to a scratch one.
func BenchmarkPrepare(b *testing.B) {
	in := newFixture(b, "").in
	in.Home, in.Environ = os.Getenv("HOME"), os.Environ()
	var resident Cache
	for name, cache := range map[string]func() *Cache{
		"resident": func() *Cache { return &resident },
		"stored":   func() *Cache { return new(Cache) },
		"survey":   func() *Cache { os.Remove(in.Record); return new(Cache) },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := cache().Find(in).Install(b.Context()); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
