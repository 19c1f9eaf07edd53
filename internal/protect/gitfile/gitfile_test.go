package gitfile

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func git(t *testing.T, dir string, args ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	out, err := cmd.Output()
	return string(out), err
}

func mustGit(t *testing.T, dir string, args ...string) string {
	t.Helper()
	out, err := git(t, dir, args...)
	if err != nil {
		t.Fatalf("git %v: %v", args, err)
	}
	return out
}

func write(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o644); err != nil {
		t.Fatal(err)
	}
}

// randomConfig makes sound lines, and spoils some of them.
func randomConfig(r *rand.Rand) []byte {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	text := pick("", "", "", "\xef\xbb\xbf", "\xef\xbb"[:r.IntN(8)/7*2])
	for range r.IntN(6) {
		if r.IntN(3) == 0 {
			text += pick("[core]", "[CoRe.Sub]", `[a "B.c"]`, `[a  "q\"\\\x"]`, `[ "s"]`, `[a ""]`,
				"[a.]", "[a\t\"]\"]")
			text += pick("\n", "", " ", " # c\n", "\r\n")
			continue
		}
		text += pick("", "\t", "\r") + pick("k", "Key-2", "fsMonitor") + pick("=", " = ", "\t=", "=", "\n")
		for range r.IntN(4) {
			text += pick("v", "w", " ", "\t", `"a ;b"`, `""`, `\n`, `\\`, `\"`, "\\\n", "\\\r\n",
				"#x", ";", "\r", "[x]", "é")
		}
		text += pick("\n", "\n", "\r\n", "")
	}
	if at := r.IntN(3*len(text) + 1); at < len(text) {
		text = text[:at] + pick(`"`, `\`, "[", "]", "\n", "\v", "\f", ".", "_", "1", " ", "\r") + text[at:]
	}
	return []byte(text)
}

// Before version 2.45, git turned each blank within a value into a space.
var blanks = strings.NewReplacer("\t", " ", "\r", " ")

func listing(entries []Entry) (list string) {
	for _, entry := range entries {
		if list += entry.Key; !entry.Bare {
			list += "\n" + entry.Value
		}
		list += "\x00"
	}
	return blanks.Replace(list)
}

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	t.Parallel()
	dir, r, accepted := t.TempDir(), rand.New(rand.NewPCG(15, 1)), 0
	const tries = 800
	for range tries {
		text := randomConfig(r)
		write(t, dir+"/config", text)
		want, gitErr := git(t, dir, "config", "--file", "config", "--null", "--list")
		config, err := ParseConfig(text)
		if (err == nil) != (gitErr == nil) {
			t.Fatalf("%q: got %v, and git %v", text, err, gitErr)
		}
		if err != nil {
			continue
		}
		if accepted++; listing(config.Entries) != blanks.Replace(want) {
			t.Fatalf("%q: got %q, and git %q", text, listing(config.Entries), want)
		}
	}
	if accepted < tries/4 || accepted > tries*9/10 {
		t.Errorf("git accepted %d of %d, so one side is hardly tested", accepted, tries)
	}
}

func TestEditChangesOnlyWhatItIsAskedTo(t *testing.T) {
	t.Parallel()
	r := rand.New(rand.NewPCG(15, 2))
	isMonitor := func(entry Entry) bool { return strings.HasSuffix(entry.Key, "fsmonitor") }
	noSection := func(entry Entry) bool { return !strings.Contains(entry.Key, ".") }
	added := Entry{Key: `x.Y"\.z`, Value: " a\n\"b\\ ;"}
	for range 20000 {
		text := randomConfig(r)
		config, err := ParseConfig(text)
		if err != nil {
			continue
		}
		edited, err := ParseConfig(config.Edit(isMonitor, []Entry{added}))
		want := append(slices.DeleteFunc(slices.Clone(config.Entries), isMonitor), added)
		if err != nil ||
			!slices.Equal(slices.DeleteFunc(edited.Entries, noSection), slices.DeleteFunc(want, noSection)) {
			t.Fatalf("%q became %q: %v", text, edited.text, err)
		}
	}

	config, _ := ParseConfig([]byte("# mine\n[core]\n\tbare = false ; why\n\tfsmonitor = x\n[user]\n\tname = A\n"))
	if got := string(config.Edit(isMonitor, nil)); got != "# mine\n[core]\n\tbare = false ; why\n[user]\n\tname = A\n" {
		t.Errorf("the layout was lost: %q", got)
	}
	if _, err := ParseConfig([]byte("[core \"fsmonitor\x00\"]\nx = y\n")); err == nil {
		t.Error("a zero byte was accepted")
	}
}

func TestHarmless(t *testing.T) {
	t.Parallel()
	for want, settings := range map[bool][]string{
		true: {
			"user.name=A", "remote.o.url=https://example.com/r", "remote.o.url=git@example.com:r", "remote.o.url=../r",
			"remote.o.url=ssh://[::1]/r", "remote.o.url=file:///r", "branch.a.b.merge=refs/heads/x",
			"branch.a.remote=.",
			"core.fsmonitor=false", "core.editor=true", "submodule.s.update=rebase", "alias.st=status -sb",
			"lfs.https://example.com/r.access=basic", "filter.lfs.process=git-lfs filter-process",
			"url.https://example.com/.insteadof=ex:", "maintenance.gc.enabled=false", "color.diff.old=red",
			"foo.bar=baz", "my.a.b=Two words", "app.api=https://example.com/v1", "alias.unstage=reset HEAD --",
			"alias.lg=log --graph --pretty=format:'%h %s' --date=short", "alias.cm=commit -m",
		},
		false: {
			"core.fsmonitor=x", "core.hookspath=h", "core.sshcommand=x", "core.pager=less", "core.editor=true; x",
			"core.editor=true\nx", "core.worktree=/", "core.x.bare=1", "include.path=x", "includeif.gitdir:/.path=x",
			"alias.x=!sh", "alias.x=-c core.pager=x log", "alias.x=rebase -x", "alias.x=log --output file",
			"pager.log=x", "alias.st=checkout -f",
			"remote.o.url=ext::sh -c x", "remote.o.pushurl=evil://x", "remote.o.url=-oProxyCommand=x", "remote.o.vcs=x",
			"remote.o.url=ssh://-oProxyCommand=x/r", "remote.o.uploadpack=x", "branch.a.remote=ext::x",
			"url.ext::sh.insteadof=https://", "url.ex.insteadof=a", "protocol.ext.allow=always", "credential.helper=x",
			"submodule.s.update=!x", "filter.lfs.clean=x", "diff.x.textconv=x", "diff.external=x", "merge.x.driver=x",
			"gpg.program=x", "gc.recentobjectshook=x", "lfs.customtransfer.x.path=x", "lfs.extension.x.clean=x",
			"hook.x.command=x", "init.templatedir=x", "commit.template=x", "sequence.editor=x",
			"name=x", "core.future=1", "http.sslverify=false", "delta.pager=x", "hooks.allownonascii=true",
			"foo.command=make", "foo.preHook.x=make", "foo.bar=./x", "foo.bar=sh -c x", "foo.bar=$(x)", "foo.bar=!x",
			"foo.bar=a;b", "foo.bar=a\nb", "foo.bar=https://a/$(x)", "alias.x=log --format='a' --output=b",
			"alias.x=log --format=a' --date=' b", "alias.x=checkout other -- .envrc", "alias.st=stash",
		},
	} {
		for _, setting := range settings {
			key, value, _ := strings.Cut(setting, "=")
			if (Entry{Key: key, Value: value}).Harmless() != want {
				t.Errorf("%s: harmless is not %v", setting, want)
			}
		}
	}
}

func TestIndexIsReadAndEditedAsGitDoes(t *testing.T) {
	t.Parallel()
	for _, format := range [][2]string{{"sha1", "2"}, {"sha1", "3"}, {"sha1", "4"}, {"sha256", "2"}, {"sha256", "4"}} {
		dir := t.TempDir()
		mustGit(t, dir, "init", "--object-format="+format[0])
		names := []string{"a", "ab", strings.Repeat("b", 200), "bc", "c"}
		for _, name := range names {
			write(t, dir+"/"+name, []byte(name))
		}
		mustGit(t, dir, "add", ".")
		if format[1] != "2" {
			mustGit(t, dir, "update-index", "--skip-worktree", "ab")
		}
		mustGit(t, dir, "update-index", "--index-version", format[1])
		data, _ := os.ReadFile(dir + "/.git/index")
		index, err := ParseIndex(slices.Clone(data), func(string) bool { return true })
		if err != nil || len(index.Files) != len(names) || index.Holds("a", []byte("b")) {
			t.Fatalf("%v: %+v, %v", format, index, err)
		}
		for _, name := range names {
			if !index.Holds(name, []byte(name)) {
				t.Errorf("%v: %s is not found", format, name)
			}
		}
		index.AssumeUnchanged(index.Files["bc"], true, Stat{})
		write(t, dir+"/.git/index", index.Bytes())
		mustGit(t, dir, "fsck")
		if got := mustGit(t, dir, "ls-files", "-v", "bc", "c"); got != "h bc\nH c\n" {
			t.Errorf("%v: git lists %q", format, got)
		}

		// With a checksum of zero, damage reaches the parser, which must not panic.
		r := rand.New(rand.NewPCG(15, 3))
		for range 2000 {
			damaged := append(slices.Clone(data[:r.IntN(len(data))]), make([]byte, 20)...)
			damaged[r.IntN(len(damaged))] = byte(r.Uint32())
			_, _ = ParseIndex(damaged, func(string) bool { return true })
		}
	}
}
