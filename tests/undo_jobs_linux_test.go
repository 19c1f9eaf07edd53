package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hermbox/hermbox/runtime"
)

func TestUndoBesideAJobThatKeepsWriting(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	mine := runtime.ChangeQuery{Session: "agent"}
	u.starts("agent", "for i in {1..6000}; do echo $i >>server.log; "+
		"if [ -e ~/beats ]; then echo $i >>heartbeat; fi; sleep 0.01; done")
	await(t, "the log is recorded", func() bool { return u.changeOf("server.log").ID != 0 })
	removeWhile := func(growing string) {
		u.does("agent", "rm -rf src; f="+growing+"; n=$(wc -l <$f); until [ $(wc -l <$f) != $n ]; do sleep 0.01; done")
		before := len(must(os.ReadFile(u.Project + "/" + growing)))
		await(t, growing+" grows", func() bool { return len(must(os.ReadFile(u.Project+"/"+growing))) > before })
	}
	removeWhile("server.log")
	u.undoes(mine)
	u.holds("src/a", "a\n")

	// Any other file might be a person's.
	u.does("agent", "touch heartbeat ~/beats")
	removeWhile("heartbeat")
	u.person("echo mine >>heartbeat")
	mine.Keep = []string{"heartbeat"}
	u.undoes(mine)
	u.holds("src/a", "a\n")
}

func TestUndoKeepsWhatItIsToldTo(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	u.does("", "rm src/a; echo theirs >src/b; mkdir new; touch new/theirs")
	u.person("echo mine >src/b; touch new/mine")
	u.cannotUndo(runtime.ChangeQuery{}, "src/b")
	noError(t, hermbox(u.User, "undo", "--keep", "src/b", "--keep", "new/mine").Run())
	u.holds("new/theirs", "(none)")
	u.holds("new/mine", "")
	u.holds("src/a", "a\n")
	u.holds("src/b", "mine\n")
}

func TestAnUpgradeEndsTheRecorder(t *testing.T) {
	t.Parallel()
	u := newUndoUser(t)
	cmd := hermbox(u.User, "exec", "--", "touch new")
	installed := u.Root + "/hermbox"
	u.person("cp " + cmd.Path + " " + installed)
	cmd.Path = installed
	noError(t, cmd.Run())
	sockets := func() int { return len(must(filepath.Glob(u.Profile + "/hermbox/recorders/*.*"))) }
	if sockets() != 1 {
		t.Fatal("there is no recorder")
	}
	noError(t, os.Remove(installed))
	await(t, "the recorder ends", func() bool { return sockets() == 0 })
	u.undoes(runtime.ChangeQuery{})
	u.holds("new", "(none)")
}
