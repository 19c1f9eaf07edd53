package testhost

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

// vmInit is a virtual machine's first program. It leaves the initial file system, which pivot_root refuses.
const vmInit = `#!/bin/sh
mkdir /new && mount -t tmpfs -o mode=755,size=75% tmpfs /new
for entry in /*; do [ "$entry" = /new ] || cp -a "$entry" /new/; done
exec busybox switch_root /new /bin/bash /serve
`

// vmServe runs each line of the second serial port as a script, and answers with its status and output.
const vmServe = `
export PATH=/usr/bin:/bin HOME=/root
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
mount -t securityfs securityfs /sys/kernel/security
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
busybox ip link set lo up
hostname guest
echo '127.0.0.1 localhost guest' >/etc/hosts
exec 3<>/dev/ttyS1
busybox stty raw -echo <&3
echo 0 >&3
while read -r script <&3; do
	bash -c "$(base64 -d <<<"$script")" </dev/null >/output 2>&1 3>&-
	echo "$? $(base64 -w0 /output)" >&3
	rm /output
done
`

// vmTimeout bounds the boot and each script. Emulation is some thirty times as slow as the real thing.
const vmTimeout = 5 * time.Minute

// A VM is an emulated machine with another kernel and no network. It has root, and the user tester with id 1000.
type VM struct {
	console string // the kernel's log
	input   io.Writer
	pipe    *os.File
	answers *bufio.Reader
}

// NeedVM skips the test unless [BootVM] would work with these programs.
func NeedVM(t testing.TB, programs ...string) {
	t.Helper()
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the virtual machine runs this machine's programs, which must be for Linux on amd64")
	}
	if _, err := os.Stat(os.Getenv("HERMBOX_TEST_KERNEL")); err != nil {
		t.Skip("HERMBOX_TEST_KERNEL names no kernel: run .ci/install, and source .ci/env")
	}
	for _, name := range append(programs, "qemu-system-x86_64", "busybox", "setpriv") {
		if find(name) == "" {
			t.Skipf("%s is not installed", name)
		}
	}
}

// BootVM boots the kernel that HERMBOX_TEST_KERNEL names, until the test ends. Its /bin has [ImagePrograms] and the
// given ones, which are names on PATH or the absolute paths of any files.
func BootVM(t testing.TB, programs ...string) *VM {
	t.Helper()
	NeedVM(t, programs...)
	dir := t.TempDir()
	image, err := initramfs(append(append(ImagePrograms(), "busybox", "mount"), programs...))
	if err == nil {
		err = os.WriteFile(dir+"/initramfs", image, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}

	vm := &VM{console: dir + "/console"}
	qemu := exec.Command(find("setpriv"), "--pdeathsig", "KILL", find("qemu-system-x86_64"),
		"-accel", "tcg", "-cpu", "max", "-m", "1536", "-nic", "none", "-nodefaults", "-display", "none", "-no-reboot",
		"-serial", "file:"+vm.console, "-serial", "stdio",
		"-kernel", os.Getenv("HERMBOX_TEST_KERNEL"), "-initrd", dir+"/initramfs",
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check")
	if err := vm.start(t, qemu); err != nil {
		t.Fatal(err)
	}
	vm.await(t)
	return vm
}

func (vm *VM) start(t testing.TB, qemu *exec.Cmd) (err error) {
	if vm.input, err = qemu.StdinPipe(); err != nil {
		return err
	}
	pipe, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	t.Cleanup(func() { pipe.Close() })
	vm.pipe, vm.answers = pipe, bufio.NewReader(pipe)
	qemu.Stdout, qemu.Stderr = output, os.Stderr

	// The signal that ends QEMU with the tests comes when the thread that started it ends, so that thread is kept.
	started, ended := make(chan error), make(chan struct{})
	go func() {
		defer close(ended)
		runtime.LockOSThread()
		started <- qemu.Start()
		_ = qemu.Wait() // it is killed
	}()
	if err := <-started; err != nil {
		return err
	}
	t.Cleanup(func() {
		_ = qemu.Process.Kill() // it may have crashed
		<-ended
	})
	return nil
}

// Run runs a bash script as root, and returns both its streams and its status. Calls must not overlap.
func (vm *VM) Run(t testing.TB, script string) (output string, status int) {
	t.Helper()
	fmt.Fprintln(vm.input, base64.StdEncoding.EncodeToString([]byte(script))) // if this fails, so does await
	return vm.await(t)
}

func (vm *VM) await(t testing.TB) (string, int) {
	t.Helper()
	_ = vm.pipe.SetReadDeadline(time.Now().Add(vmTimeout)) // a pipe takes one
	line, readErr := vm.answers.ReadString('\n')
	number, encoded, _ := strings.Cut(strings.TrimSpace(line), " ")
	status, statusErr := strconv.Atoi(number)
	output, outputErr := base64.StdEncoding.DecodeString(encoded)
	if err := errors.Join(readErr, statusErr, outputErr); err != nil {
		vm.pipe.Close() // a late answer must not be taken for the next script's
		console, _ := os.ReadFile(vm.console)
		t.Fatalf("the virtual machine did not answer: %v\n%s", err, console)
	}
	return string(output), status
}

// initramfs returns a root file system as the cpio archive that the kernel takes.
func initramfs(programs []string) ([]byte, error) {
	const directory, regular, symlink = 0o040000, 0o100000, 0o120000
	root, err := RootFilesystem(programs...)
	if err != nil {
		return nil, err
	}
	archive := cpio{has: map[string]bool{".": true}}
	for files := tar.NewReader(bytes.NewReader(root)); ; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		content, _ := io.ReadAll(files) // from memory
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeDir:
			archive.add(name, directory|header.Mode, nil)
		case tar.TypeSymlink:
			archive.add(name, symlink|0o777, []byte(header.Linkname))
		default:
			archive.add(name, regular|header.Mode, content)
		}
	}
	archive.add("init", regular|0o755, []byte(vmInit))
	archive.add("serve", regular|0o644, []byte(vmServe))
	archive.add("TRAILER!!!", 0, nil)
	return archive.data, nil
}

// A cpio is an archive in the "newc" format.
type cpio struct {
	data []byte
	has  map[string]bool
}

// add adds a file, after the directories above it.
func (c *cpio) add(name string, mode int64, content []byte) {
	if parent := path.Dir(name); !c.has[parent] {
		c.add(parent, 0o040755, nil)
	}
	c.has[name] = true
	c.data = append(c.data, "070701"...)
	// Inode, mode, owner, group, links, time, size, four device numbers, the name's size, and a checksum.
	for _, n := range []int{len(c.has), int(mode), 0, 0, 1, 0, len(content), 0, 0, 0, 0, len(name) + 1, 0} {
		c.data = fmt.Appendf(c.data, "%08x", n)
	}
	for _, part := range [][]byte{[]byte(name + "\x00"), content} {
		c.data = append(c.data, part...)
		c.data = append(c.data, make([]byte, -len(c.data)&3)...)
	}
}
