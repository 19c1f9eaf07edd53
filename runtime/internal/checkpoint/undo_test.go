//go:build linux

package checkpoint

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"
)

const sample = `mkdir -p src/lib empty; echo one >src/a; echo two >src/lib/b; echo KEY=1 >.env; ln -s src/a link
	echo '#!/bin/sh' >run; chmod 755 run; `

func TestUndoAndRedoRestoreTheWholeTree(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"contents":               `echo new >src/a; : >.env`,
		"same size and mtime":    `touch -r src/a ../t; echo eno >src/a; touch -r ../t src/a`,
		"modes":                  `chmod 600 run; chmod 4755 src/a; chmod 1777 empty; chmod 750 .`,
		"everything deleted":     `rm -rf ./* .env`,
		"new files":              `mkdir -p x/y/z; echo 1 >x/y/f; ln -s /nowhere x/l; : >nothing`,
		"links":                  `ln -sfn ../beside link; rm src/a; ln -s lib src/a`,
		"types":                  `rm -r src run link; echo f >src; mkdir -p run/x link; rmdir empty; ln -s run empty`,
		"a folder made a link":   `rm -r src; ln -s ../beside src`,
		"renames":                `mv src/lib lib; mv src x; mv lib src`,
		"letter case":            `mv src Src; mv run RUN`,
		"odd names":              `mkdir $'\xff\n'; mv src $'\xff\n/ -*\\'; echo x >$(printf 'n%.0s' {1..255})`,
		"deep paths":             `for i in {1..30}; do n=$(printf 'd%.0s' {1..200}); mkdir $n; cd $n; done; echo x >f`,
		"read-only folders":      `rm src/lib/b; echo x >src/new; chmod -R a-w src .`,
		"unreadable":             `rm src/lib/b; echo x >src/a; chmod 0 src/a src/lib src; chmod 300 empty`,
		"new and unreadable":     `mkdir -p x/y; echo 1 >x/y/f; chmod 0 x/y/f x/y x`,
		"an unreadable root":     `rm run; chmod 0 .`,
		"hard links":             `ln src/a hard; echo more >>hard`,
		"grown past the limit":   `head -c 2000 /dev/zero >>src/a`,
		"new and over the limit": `head -c 2000 /dev/zero >large`,
		"hidden by .gitignore":   `echo src >.gitignore; rm src/a; echo x >src/new`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, sample)
			before := p.snapshot()
			p.run(script)
			after := p.snapshot()
			for range 2 {
				equal(t, "kept", p.omissions(p.undo().Kept), nil)
				equal(t, "after the undo", p.snapshot(), before)
				equal(t, "the next command's changes", describe(p.record(Command)), nil)
				p.restart()
				p.redo()
				equal(t, "after the redo", p.snapshot(), after)
			}
			beside, err := os.ReadDir(p.beside)
			check(t, err)
			equal(t, "files beside the project", len(beside), 0)
		})
	}
}

func TestRepeatedUndoGoesFurtherBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `echo 0 >f`)
	for _, n := range []string{"1", "2", "3"} {
		p.run("echo " + n + " >f")
		p.run("cat f; touch f")
		p.sh("echo mine >person" + n)
	}
	var seen []string
	for _, step := range "uurrururuuu" {
		if step == 'u' {
			p.undo()
		} else {
			p.redo()
		}
		seen = append(seen, p.sh("cat f"))
	}
	equal(t, "contents", strings.Join(seen, ""), "21232323210")
	equal(t, "the person's files", p.sh("echo person*"), "person1 person2 person3")
	for _, request := range []UndoRequest{{}, {ID: 1}, {ID: 99}} {
		if _, err := p.Undo(p.ctx, request); !errors.Is(err, ErrNoChange) {
			t.Errorf("%+v: got %v", request, err)
		}
	}
}

func TestUndoNeverOverwritesLaterWork(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ command, person, conflict string }{
		{`echo x >src/a`, `echo y >src/a`, "src/a"},
		{`echo x >src/a`, `touch -r src/a ../t; echo y >src/a; touch -r ../t src/a`, "src/a"},
		{`echo x >src/a`, `chmod +x src/a`, "src/a"},
		{`echo x >src/a`, `rm src/a`, "src/a"},
		{`rm src/a`, `echo y >src/a`, "src/a"},
		{`rm src/a`, `mkfifo src/a`, "src/a"},
		{`rm src/a`, `rm -r src`, "src/a"},
		{`rm src/a`, `rm -r src; ln -s ../beside src`, "src/a"},
		{`rm src/a`, `rm -r src; ln -s empty src`, "src/a"},
		{`mkdir new; echo x >new/f`, `echo y >new/mine`, "new/mine"},
		{`ln -sfn run link`, `ln -sfn .env link`, "link"},
		{`head -c 2000 /dev/zero >src/a`, `echo y >>src/a`, "src/a"},
	} {
		t.Run(c.person, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, sample)
			p.run("rm .env; " + c.command)
			p.sh(c.person)
			equal(t, "conflicts", p.conflicts(UndoRequest{}), []string{c.conflict})
			equal(t, "beside the project", p.sh("ls ../beside"), "")
		})
	}
}

func TestAnEarlierChangeCanBeNamed(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, sample)
	first, second := p.run(`rm run`), p.run(`echo 2 >src/a`)
	p.run(`echo 3 >src/a`)
	equal(t, "conflicts", p.conflicts(UndoRequest{ID: second.ID}), []string{"src/a"})
	_, err := p.Undo(p.ctx, UndoRequest{ID: first.ID})
	check(t, err)
	equal(t, "contents", p.sh("cat run src/a"), "#!/bin/sh\n3")
}

func TestUndoSaysWhatItCannotRestore(t *testing.T) {
	t.Parallel()
	const setup = `printf 'dist/\nout/\n' >.gitignore; mkdir dist src; echo d >dist/d; echo s >src/s
		head -c 2000 /dev/zero >large; `
	for _, c := range []struct {
		command, files string
		kept           []string
	}{
		{`rm -r dist large src`, "src src/s", []string{"dist: ignored folder", "large: too large"}},
		{`echo small >large`, "dist dist/d large src src/s", []string{"large: too large"}},
		{`mkdir -p new/out; echo x >new/out/x; echo x >new/f`, "dist dist/d large new new/out new/out/x src src/s",
			[]string{"new/out: ignored folder"}},
		{`rm .gitignore; echo x >src/s`, "dist dist/d large src src/s", nil},
		{`rm src/s; mkfifo src/s src/pipe`, "dist dist/d large src src/s", nil},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, setup)
			p.run(c.command)
			equal(t, "kept", p.omissions(p.undo().Kept), c.kept)
			equal(t, "files", p.sh(`echo $(find * | LC_ALL=C sort)`), c.files)
		})
	}
}

func TestUndoDeletesNothingThatWasMovedIn(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		command string
		kept    []string
	}{
		{`mv dist backup`, nil},
		{`mv pkg renamed`, nil},
		{`mkdir new; mv pkg/large dist new`, nil},
		{`mv dist/d src/d`, []string{"src/d: " + string(MovedIn)}},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{FileSize: 1000}, `echo /dist >.gitignore; mkdir -p dist src pkg/node_modules
				echo d >dist/d; echo m >pkg/node_modules/m; echo f >pkg/f; head -c 2000 /dev/zero >pkg/large`)
			p.waitForTheClock()
			before := p.snapshot()
			p.run(c.command)
			after := p.snapshot()
			equal(t, "kept", p.omissions(p.undo().Kept), c.kept)
			if c.kept != nil {
				before = after
			}
			equal(t, "after the undo", p.snapshot(), before)
			p.redo()
			equal(t, "after the redo", p.snapshot(), after)
			history, err := p.History(p.ctx, Filter{Outside: true})
			check(t, err)
			equal(t, "changes", len(history), 3)
		})
	}
}

// waitForTheClock returns once a new file is born later than all that exist.
func (p *project) waitForTheClock() {
	d, err := openPath(p.base)
	check(p.t, err)
	defer d.close()
	birth := func() int64 {
		check(p.t, os.WriteFile(p.base+"/tick", nil, 0o600))
		defer os.Remove(p.base + "/tick")
		return d.born("tick")
	}
	first := birth()
	if first == 0 {
		p.t.Skip("this file system does not say when a file was made")
	}
	for birth() == first {
		time.Sleep(time.Millisecond)
	}
}

func TestRestoredFilesLookNew(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `echo 1 >source; touch -d 2001-01-01 source`)
	p.run(`echo 2 >source; cp source ../built`)
	was := p.sh(`stat -c %Y source`)
	p.undo()
	p.sh(`test source -nt ../built; test $(stat -c %Y source) != ` + was)
}
