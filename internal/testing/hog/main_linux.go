// Hog uses a given amount of memory or number of threads, for the tests of a jail's limits. It then prints "held",
// and keeps them for a while.
//
//	hog KIND AMOUNT DURATION
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// most keeps a test harmless even if it is mistyped and the limit fails.
const most = 400

const megabyte = 1 << 20

func init() { runtime.LockOSThread() }

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "hog:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("give a kind, an amount and a duration")
	}
	amount, err := strconv.Atoi(args[1])
	if err != nil || amount > most {
		return fmt.Errorf("give an amount of at most %d", most)
	}
	duration, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	if err := take(args[0], amount); err != nil {
		return err
	}
	if args[0] == "headless" {
		go func() {
			time.Sleep(50 * time.Millisecond)
			fmt.Println("held")
			time.Sleep(duration)
			os.Exit(0)
		}()
		_, _, _ = unix.Syscall(unix.SYS_EXIT, 0, 0, 0) // of the first thread alone
	}
	fmt.Println("held")
	time.Sleep(duration)
	return nil
}

func take(kind string, amount int) error {
	const writable = unix.PROT_READ | unix.PROT_WRITE
	size := amount * megabyte
	switch kind {
	case "threads":
		startThreads(amount)
		return nil
	case "private", "headless":
		return touch(unix.Mmap(-1, 0, size, writable, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))
	case "untraceable":
		return errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), take("private", amount))
	case "reserved":
		_, err := unix.Mmap(-1, 0, size, writable, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		return err
	case "shared":
		return touch(unix.Mmap(-1, 0, size, writable, unix.MAP_SHARED|unix.MAP_ANONYMOUS))
	case "memfd", "memfd-mapped", "memfd-closed":
		return takeMemfd(kind, size)
	case "sysv":
		return takeSegments(size, 1, true)
	case "sysv-detached":
		return takeSegments(4*megabyte, amount/4, false)
	}
	return fmt.Errorf("no kind %q", kind)
}

func touch(memory []byte, err error) error {
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return err
}

func takeMemfd(kind string, size int) error {
	fd, err := unix.MemfdCreate("hog", 0)
	if err != nil {
		return err
	}
	if kind == "memfd" {
		return unix.Fallocate(fd, 0, 0, int64(size))
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return err
	}
	memory, err := unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if kind == "memfd-closed" {
		unix.Close(fd)
	}
	return touch(memory, err)
}

// takeSegments leaves its segments behind, so it is for a process with an IPC namespace of its own.
func takeSegments(size, count int, stayAttached bool) error {
	for range count {
		id, err := unix.SysvShmGet(unix.IPC_PRIVATE, size, unix.IPC_CREAT|0o600)
		if err != nil {
			return err
		}
		memory, err := unix.SysvShmAttach(id, 0, 0)
		if err := touch(memory, err); err != nil {
			return err
		}
		if !stayAttached {
			if err := unix.SysvShmDetach(memory); err != nil {
				return err
			}
		}
	}
	return nil
}

func startThreads(count int) {
	var started sync.WaitGroup
	started.Add(count)
	for range count {
		go func() {
			runtime.LockOSThread()
			started.Done()
			select {}
		}()
	}
	started.Wait()
}
