package confine

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

func TestDeniedPathsStayHidden(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		for _, name := range []string{".env", "a/b/secrets/key", "a/b/plain", "target"} {
			f.write(f.work+"/"+name, "secret")
		}
		f.check(os.Symlink("target", f.work+"/link"))
		f.check(os.Link(f.work+"/.env", f.work+"/older-link"))
		f.check(os.Link(f.work+"/a/b/secrets/key", f.work+"/older-key"))
		f.check(os.Symlink(os.DevNull, f.work+"/null"))
		f.check(os.Symlink("/", f.work+"/root"))
		for _, name := range []string{".env", "a/b/secrets", "link", "null", "root"} {
			f.access.Denied = append(f.access.Denied, f.work+"/"+name)
		}

		f.works("$probe rename a/b/plain plain && $probe rename plain a/plain")
		f.stops(
			"cat .env", "cat a/b/secrets/key", "ls a/b/secrets", "cat link", "cat target",
			"cat older-link", "cat older-key",
			"ln -sf .env soft && cat soft", "ln .env hard", "chmod 600 .env", "echo x >>.env",
			"mv .env moved", "mv a/b/secrets a/moved", "mv a/b a/c", "mv a c", "rm link",
		)
	})
}

func TestDeniedPathsAreHiddenWhenTheHostMakesThem(t *testing.T) {
	t.Parallel()
	f := newFullFixture(t, 0)
	f.access.Denied = []string{f.work + "/.env", f.work + "/a/secrets"}
	inBackground := f.startReader()
	if exists(f.work+"/.env") || exists(f.work+"/a") {
		t.Error("the jail left a placeholder")
	}
	const read = "cat .env a/secrets/key control"
	for _, noCommandRuns := range []bool{false, true, false, true} {
		f.check(os.RemoveAll(f.work + "/a"))
		f.write(f.work+"/a/secrets/key", "secret")
		f.replace(f.work+"/.env", "secret", 0o600)
		f.replace(f.work+"/control", "open", 0o600)
		if noCommandRuns {
			f.await("a running process is refused", func() bool { return inBackground(read) == "open" })
		}
		f.prints(read+" 2>/dev/null; true", "open")
		f.fails("mv a b")
	}
}

func TestGitLosesNothingOfAHiddenFile(t *testing.T) {
	t.Parallel()
	for hidden, file := range map[string]string{".env": ".env", "secrets": "secrets/key"} {
		f := newFullFixture(t, 0)
		f.need("git")
		f.worksOutside(`git init -q && git config user.name A && git config user.email a@example.com &&
			mkdir secrets && echo old | tee plain ` + file + ` && git add . &&
			git commit -qm first && echo new >` + file)
		f.access.Denied = []string{f.work + "/" + hidden}
		isIntact := fmt.Sprintf(`[ "$(cat %s; git show :%[1]s HEAD:%[1]s)" = $'new\nold\nold' ] &&
			! git stash list --name-only --format= | grep %[1]s`, file)
		commands := []string{
			"add -A", "commit -am more", "stash", "stash -u", "checkout .", "reset --hard", "clean -xfd",
		}
		for _, command := range commands {
			output, _, err := f.try("echo $RANDOM >>plain; git " + command)
			f.check(err)
			if f.worksOutside(isIntact); t.Failed() {
				t.Fatalf("after git %s: %s", command, output)
			}
		}
		// This is what the manual advises.
		f.works("git update-index --skip-worktree " + file + "; echo 2 >plain && git add -A && git commit -m last")
		f.prints("echo 3 >plain && git stash -q && git stash pop -q && cat plain", "3")
		f.worksOutside(isIntact)
	}
}

func TestLandlockOnlyRefusesWhatItCannotHide(t *testing.T) {
	t.Parallel()
	jailkind.LandlockOnly(t, func(t *testing.T) {
		f := newFixture(t, 0)
		f.access.Denied = []string{f.work + "/.env"}
		_, _, err := f.try("touch ran")
		if err == nil || abi.AsError(err).Kind != abi.Unsupported || !strings.Contains(err.Error(), ".env") ||
			exists(f.work+"/ran") {
			t.Errorf("got %v", err)
		}
		f.access.Denied = nil
		f.works("touch ran")
	})
}

func TestReadOnlyPathsHold(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		f.write(f.work+"/a/repo/config", "old")
		f.write(f.work+"/a/repo/hooks/hook", "")
		f.check(os.Symlink("config", f.work+"/a/repo/link"))
		for _, name := range []string{"config", "hooks", "link", "later"} {
			f.access.ReadOnly = append(f.access.ReadOnly, f.work+"/a/repo/"+name)
		}
		f.works("touch new && $probe rename new a/repo/new")
		f.replace(f.work+"/a/repo/config", "new", 0o644)
		f.write(f.work+"/a/repo/later", "")
		f.prints("cat a/repo/config", "new")
		changes := []string{
			"echo >>a/repo/config", "echo >>a/repo/later", "touch a/repo/hooks/new", "ln a/repo/config hard",
			"mv a/repo/new a/repo/config", "rm a/repo/link", "mv a/repo/hooks a/hooks", "mv a/repo a/other", "mv a b",
		}
		f.fails(changes...)

		// The control has a process with the old access beside it.
		f.works("sleep 60 &")
		f.access.ReadOnly = nil
		f.works(strings.Join(changes, " && "))
	})
}
