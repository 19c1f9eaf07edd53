//go:build linux

package checkpoint

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHardLinksComeBackAsLinks(t *testing.T) {
	t.Parallel()
	for _, command := range []string{`rm -r a dir`, `rm a`, `rm -r dir`, `echo edited >a`, `sed -i s/x/y/ a`} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, Limits{}, `mkdir dir; echo x >a; ln a dir/b; cp a copy`)
			before := p.snapshot()
			p.run(command)
			p.undo()
			equal(t, "after the undo", p.snapshot(), before)
			equal(t, "names of each", p.sh(`[ a -ef dir/b ]; stat -c %h a copy`), "2\n1")
		})
	}
}

func TestExtendedAttributesComeBack(t *testing.T) {
	t.Parallel()
	// The owner and user 1234 may read and write, and nobody else.
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\xd2\x04\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	attributes := []struct{ path, name, value string }{
		{"dir", "user.tag", "of the folder"},
		{"dir/f", "user.tag", "of the file"},
		{"dir/f", "system.posix_acl_access", acl},
	}
	for _, command := range []string{`rm -r dir`, `echo edited >dir/f`} {
		p := newProject(t, Limits{}, `mkdir dir; echo x >dir/f`)
		p.record(Outside)
		for _, a := range attributes {
			err := unix.Setxattr(p.root+"/"+a.path, a.name, []byte(a.value), 0)
			if errors.Is(err, unix.ENOTSUP) {
				t.Skip("the temporary folder's file system has no extended attributes")
			}
			check(t, err)
		}
		before := p.snapshot()
		p.run(command)
		p.undo()
		equal(t, "after the undo", p.snapshot(), before)
		for _, a := range attributes {
			value := make([]byte, 100)
			n, err := unix.Getxattr(p.root+"/"+a.path, a.name, value)
			check(t, err)
			equal(t, a.path+" "+a.name, string(value[:n]), a.value)
		}
	}
}

func TestAFileThatWasGivenTheSameInodeIsNotLinked(t *testing.T) {
	t.Parallel()
	p := newProject(t, Limits{}, `touch -d @1 a; ln a b`)
	p.waitForTheClock()
	p.settle()
	p.run(`rm a b`)
	p.sh(`touch -d @1 mine{1..9}`) // ext4 gives one of them that inode
	p.undo()
	equal(t, "names of each", p.sh(`stat -c %h a mine* | uniq`), "2\n1")
}
