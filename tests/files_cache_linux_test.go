package tests

import (
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hermbox/hermbox/abi"
)

// sync has the cache scanned now, and returns the notices.
func (u filesUser) sync() string {
	for _, stamp := range must(filepath.Glob(u.Profile + "/hermbox/sandboxes/*/cache.scanned")) {
		noError(u.T, os.Remove(stamp))
	}
	return strings.Join(run(u.T, u.rt, "", "true").Notices, "\n")
}

func (u filesUser) skills() string {
	return u.there("cd ~/.hermes/skills; grep -R . . | LC_ALL=C sort")
}

func syncsOnlyItsOwn(t *testing.T, u filesUser) {
	skills := u.Profile + "/skills/"
	u.there(`mkdir -p ~/.hermes/skills/deploy ~/dotfiles; cd ~/.hermes/skills
		echo own >deploy/SKILL.md; echo one >twin; echo own >~/dotfiles/f; ln -s ~/dotfiles linked`)
	defer u.there("rm -r ~/.hermes ~/dotfiles")
	write := func(content string, names ...string) {
		for _, name := range names {
			u.Write(skills+name, content+"\n")
		}
	}
	write("one", "deploy/SKILL.md", "twin", "linked/f", "edited", "left", "plain", "removed")
	wantWords(t, u.sync(), "skills/deploy/SKILL.md", "skills/linked/f")
	wantText(t, u.sync(), "")

	// The sandbox's edits have the size of what they replace.
	u.there("cd ~/.hermes/skills; echo own | tee edited >left")
	write("second", "edited", "plain")
	u.here("cd " + skills + "; rm -r deploy twin linked left removed")
	wantWords(t, u.sync(), "skills/edited", "skills/left")
	wantText(t, u.skills(), "./deploy/SKILL.md:own\n./edited:own\n./left:own\n./linked/f:own\n./plain:second\n./twin:one")

	u.there("cd ~/.hermes/skills; rm -r deploy edited left linked twin")
	u.here("chmod +x " + skills + "plain")
	wantText(t, u.sync(), "")
	wantText(t, u.skills(), "./edited:second\n./plain:second")
	u.there("test -x ~/.hermes/skills/plain")

	// Files that outlast a purge are still sync's own.
	for _, sandbox := range must(u.rt.Sandboxes()) {
		noError(t, u.rt.RemoveSandbox(t.Context(), sandbox.ID, false))
	}
	write("third", "plain")
	u.there("mkdir -p ~/dotfiles")
	wantText(t, u.skills(), "./edited:second\n./plain:third")
}

func TestCacheSyncTouchesOnlyItsOwnFiles(t *testing.T) {
	onFakeSandboxes(t, syncsOnlyItsOwn)
	t.Run("docker", func(t *testing.T) {
		t.Parallel()
		u := newDockerUser(t)
		syncsOnlyItsOwn(t, newFilesUser(u.User, u.rt))
	})
	t.Run("ssh", func(t *testing.T) {
		t.Parallel()
		u := newSSHUser(t)
		// Other tests sync to the same account.
		home := newFilesUser(u.User, u.rt).there("mktemp -d ~/home.XXXXXX")
		defer os.RemoveAll(home)
		u.set("remote_home: " + home)
		noError(t, u.rt.Reload())
		user := newFilesUser(u.User, u.rt)
		user.home = home
		syncsOnlyItsOwn(t, user)
	})
}

func TestCacheSyncPassesOverAGrowingFile(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := newFilesUser(b.user, b.rt)
	// A file of /proc always holds more than its size says.
	growing := u.Profile + "/skills/growing"
	u.Write(growing, "done\n")
	u.Write(u.Profile+"/skills/plain", "1\n")
	mountOn(t, "/proc/version", growing, "", syscall.MS_BIND, "")
	wantWords(t, u.sync(), "skills/growing")
	wantText(t, u.skills(), "./plain:1")
	wantText(t, u.sync(), "")
	noError(t, syscall.Unmount(growing, syscall.MNT_DETACH))
	wantText(t, u.sync(), "")
	wantText(t, u.skills(), "./growing:done\n./plain:1")
}

func TestCacheSyncPassesOverWhatItCannotRead(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	u := newFilesUser(b.user, b.rt)
	u.here("mkdir -p " + u.Profile + "/skills/folder; cd " + u.Profile + "/skills; echo 1 | tee file plain >folder/f")
	wantText(t, u.sync(), "")
	u.here("cd " + u.Profile + "/skills; echo 22 | tee file plain >folder/f; chmod 0 file folder")

	// Root's privileges belong to the thread, which ends with the test.
	goruntime.LockOSThread()
	noError(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]))
	wantWords(t, u.sync(), "skills/file", "skills/folder")
	wantText(t, u.skills(), "./file:1\n./folder/f:1\n./plain:22")
	noError(t, os.Chmod(u.Profile+"/skills/file", 0o644), os.Chmod(u.Profile+"/skills/folder", 0o755))
	wantText(t, u.sync(), "")
	wantText(t, u.skills(), "./file:22\n./folder/f:22\n./plain:22")
}

func TestCacheSyncKeepsAFileThatChangesDuringTheUpload(t *testing.T) {
	t.Parallel()
	b := newMeteredBox(t, abi.Duplex)
	b.standIn("chmod", `[ ! -f ~/.hermes/skills/f ] || echo own >~/.hermes/skills/f; exec /bin/chmod "$@"`)
	u := newFilesUser(b.user, b.rt)
	u.Write(u.Profile+"/skills/f", "one\n")
	wantText(t, u.sync(), "")
	u.Write(u.Profile+"/skills/f", "second\n")
	wantWords(t, u.sync(), "changed while")
	wantText(t, u.skills(), "./f:own")
}

func TestCacheSyncGoesOnFromARecordWithoutDigests(t *testing.T) {
	onFakeSandboxes(t, func(t *testing.T, u filesUser) {
		u.there("mkdir -p ~/.hermes/skills; cd ~/.hermes/skills; echo one | tee later later-edited removed updated >edited")
		var files []string
		for name := range strings.FieldsSeq("later later-edited removed updated edited") {
			u.Write(u.Profile+"/skills/"+name, "one\n")
			modified := must(os.Stat(u.Profile + "/skills/" + name)).ModTime()
			files = append(files, fmt.Sprintf(`"\"skills/%s\"":"4 644 %d"`, name, modified.UnixNano()))
		}
		home := must(u.session.StatFile(t.Context(), "~", plainly)).Path
		record := must(filepath.Glob(u.Profile + "/hermbox/sandboxes/hermbox-*"))[0] + "/cache.json"
		u.Write(record, `{"format":1,"data":{"life":"L","base":"`+home+`/.hermes","files":{`+strings.Join(files, ",")+`}}}`)
		noError(t, os.Chtimes(record, time.Time{}, time.Now().Add(time.Minute)))

		there := home + "/.hermes/skills/"
		u.Write(there+"edited", "own\n")
		noError(t, os.Chtimes(there+"edited", time.Time{}, time.Now().Add(time.Hour)))
		u.here("cd " + u.Profile + "/skills; rm removed; echo second | tee updated >edited")
		wantWords(t, u.sync(), "skills/edited")

		u.Write(there+"later-edited", "own\n")
		u.here("cd " + u.Profile + "/skills; rm later later-edited")
		wantWords(t, u.sync(), "skills/later-edited")
		wantText(t, u.skills(), "./edited:own\n./later-edited:own\n./updated:second")
	})
}
