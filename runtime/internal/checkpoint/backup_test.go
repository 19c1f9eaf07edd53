//go:build linux

package checkpoint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const ignoredData = `git init -q; printf 'data/\ndist/\n' >.gitignore; mkdir -p data/raw data/empty dist src
	echo a >data/a; echo b >data/raw/b; ln -s a data/link; echo d >dist/d; echo s >src/s
	`

const clone = `git init -q data/clone; cd data/clone; git commit -qm first --allow-empty; git checkout -qb venv/a
	mkdir build; echo m >build/make; git add .; git commit -qm second
	`

func TestWhatIsDeletedFromAnIgnoredFolderComesBack(t *testing.T) {
	t.Parallel()
	const tracked = `echo t >data/raw/t; git add -f data/raw/t`
	for _, c := range []struct{ setup, command string }{
		{"", `rm -r data`},
		{"", `rm -r data/*`},
		{"", `rm data/raw/b`},
		{"", `rm -r data; mkdir data`},
		{"", `rm -r data; ln -s src data`},
		{"", `git clean -qfdx data`},
		{"", `mv data moved`},
		{"", `mv data/a src/s`},
		{"", `rm -r src; mv data src`},
		{"", `rm .gitignore data/a`},
		{"", `: >data/a`},
		{"", `rm -r data/raw; ln -s ../src data/raw`},
		{`mkdir data/target; touch data/{target/labels,run.log,x.jar}`, `rm -r data/*`},
		{`touch data/db data/db-wal`, `rm data/db*`},
		{`echo x | tee data/db >data/db-wal`, `: >data/db; rm data/db-wal`},
		{"", `rm -r data; mkdir -p data/{raw,new}; echo new | tee data/{a,raw/c,new/d} >data/a-wal`},
		{clone, `rm -rf data/clone`},
		{clone, `rm -rf data/clone; git init -q data/clone`},
		{clone, `rm -rf data/clone/.git/*`},
		{tracked, `rm -r data`},
		{tracked, `rm data/raw/b; echo edited >data/raw/t`},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{}, ignoredData+c.setup)
			p.waitForTheClock()
			before := p.snapshot()
			p.run(c.command)
			after := p.snapshot()
			kept := p.undo().Kept
			equal(t, "after the undo", p.snapshot(), before)
			equal(t, "kept", p.omissions(kept), nil)
			p.redo()
			equal(t, "after the redo", p.snapshot(), after)
		})
	}
}

func TestOnlyADeletionInAnIgnoredFolderIsAChange(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, ignoredData+`mkdir data/node_modules
		echo x | tee data/{x.log,db,db-wal,db-journal}; `+clone)
	for _, command := range []string{
		`echo edited >data/a; chmod +x data/raw/b`,
		`mkdir -p data/new/deep; echo new >data/new/deep/f`,
		`rm -r data/x.log data/node_modules dist/d`,
		`rm -r data/clone/.git/description data/clone/.git/refs/tags`,
		`git -C data/clone checkout -q main`,
		`: >data/db-wal; rm data/db-journal`,
	} {
		equal(t, command, describe(p.run(command)), nil)
	}
	before := p.snapshot()
	equal(t, "the control", describe(p.run(`rm -r data/a data/new/deep`)),
		[]string{"deleted data/a", "deleted data/new/deep", "deleted data/new/deep/f"})
	p.undo()
	equal(t, "after the undo", p.snapshot(), before)
	equal(t, "left out", p.leftOut("."), []string{"data: ignored folder", "dist: ignored folder"})
}

func TestWhichIgnoredFoldersAreBackedUp(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		setup string
		kept  []string
	}{
		{`head -c 900 /dev/zero >data/more`, nil},
		{`head -c 9000 /dev/zero >data/large`, []string{"data/large: too large"}},
		{`seq 99 >data/long.log; mkdir data/.venv`, []string{"data/.venv: ignored folder", "data/long.log: too large"}},
		{`head -c 900 /dev/zero | tee data/more >data/raw/more`, []string{"data: ignored folder"}},
		{fmt.Sprintf(`cd data/raw; seq %d | xargs touch`, maxBackedUp), []string{"data: ignored folder"}},
		{`touch data/pyvenv.cfg`, []string{"data: ignored folder"}},
	} {
		t.Run(c.setup, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, ignoredData+c.setup)
			p.run(`rm -r data`)
			equal(t, "kept", p.omissions(p.undo().Kept), c.kept)
			_, cameBack := p.snapshot()["data/a"]
			equal(t, "whether it came back", cameBack, !slices.Contains(c.kept, "data: ignored folder"))
		})
	}
}

func TestAFolderOutgrowsItsBackup(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 1000}, ignoredData)
	change := p.run(`rm data/raw/b; yes GROWN | head -c 900 | tee data/1 >data/2`)
	equal(t, "the command that fills it", describe(change), []string{"deleted data/raw/b"})
	equal(t, "copies of the new files", p.sh(`grep -rl GROWN ../store | wc -l`), "0")
	p.undo()
	equal(t, "what came back", p.sh(`cat data/raw/b`), "b")
	equal(t, "the next command", describe(p.run(`rm data/a`)), nil)
	p.run(`rm data/1`)
	equal(t, "once it is small again", describe(p.run(`rm data/2`)), []string{"deleted data/2"})
}

func TestAWatcherIsEnoughForABackup(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, ignoredData)
	p.record(Outside)
	for _, step := range []struct{ command, dirty string }{
		{`echo new >data/raw/new`, "data/raw"},
		{`mkdir notes; echo '*' >notes/.gitignore; mkdir notes/a; echo n >notes/a/n`, ""},
		{`rm -r data/raw/new notes/a`, "data/raw"},
	} {
		p.sh(step.command)
		dirty := []string{strings.TrimSuffix(p.root+"/"+step.dirty, "/"), p.root + "/notes"}
		_, err := p.Record(p.ctx, Scan{Cause: Cause{Kind: Command}, Dirty: dirty, OnlyDirty: true})
		check(t, err)
	}
	p.undo()
	equal(t, "contents", p.sh(`cat data/raw/new notes/a/n`), "new\nn")
}

func TestBackupsShareTheirRoom(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{FileSize: 1000}, `echo 'runs/*' >.gitignore; mkdir -p runs/{1..9}
		head -c 900 /dev/zero | tee runs/{1..8}/out >runs/9/out`)
	p.record(Outside)
	p.run(`rm -r runs`)
	equal(t, "folders that were left out", len(p.undo().Kept), 9-fullBackups)
}

func TestAJournalNeverComesBackBesideANewDatabase(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, ignoredData+`echo old | tee data/db >data/db-wal`)
	p.run(`rm data/db*`)
	p.run(`echo new >data/db`)
	equal(t, "conflicts", p.conflicts(UndoRequest{}), []string{"data/db"})
}

func TestWhatGitDoesNotTrackInACloneComesBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, ignoredData+clone+`echo mine >notes`)
	change := p.run(`cd data/clone; git checkout -q main; git clean -qfd`)
	equal(t, "the change", describe(change), []string{"deleted data/clone/notes"})
}
