// Unruly is a plugin that does whatever its sandbox's ID names.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() { guest.Register(guest.Backend{Create: create, Execute: execute, Cleanup: cleanup}) }

func main() {}

var (
	calls int
	hoard [][]byte
)

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	calls++
	say := func(a ...any) (abi.Created, error) { return abi.Created{State: fmt.Sprint(a...)}, nil }
	switch sandbox.ID {
	case "echo":
		return say(sandbox.State)
	case "count":
		return say(calls)
	case "time":
		began := time.Now()
		time.Sleep(20 * time.Millisecond)
		return say(began.Unix(), " ", time.Since(began).Milliseconds())
	case "random":
		return say(rand.Text())
	case "look":
		_, fileErr := os.ReadFile(sandbox.State)
		_, dirErr := os.ReadDir("/")
		return say(len(os.Environ()), len(os.Args), fileErr != nil, dirErr != nil)
	case "print":
		fmt.Println("guest output")
	case "log":
		for i := range 1000 {
			host.Logf("line %d", i)
		}
	case "spin":
		for {
		}
	case "chatter":
		for {
			host.Logf("still here")
		}
	case "sleep":
		time.Sleep(time.Hour)
	case "panic":
		panic("on \x1b[31mpurpose")
	case "exit":
		os.Exit(0)
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "allocate":
		return say(len(strings.Repeat("x", 8<<20)))
	case "big state":
		return say(strings.Repeat("x", 64<<10+1))
	case "odd home":
		return abi.Created{Home: "/home/\x1b[2J"}, nil
	case "notices":
		return abi.Created{Notices: slices.Repeat([]string{"a\x1b[2J\nb"}, 1000)}, nil
	case "typed error":
		return abi.Created{}, fmt.Errorf("asking: %w", abi.Errorf(abi.RateLimited, "slow \x1b[2Jdown").WithHint("wait"))
	case "odd kind":
		return abi.Created{}, abi.Errorf("novel", "odd")
	}
	return abi.Created{}, nil
}

func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	switch request.Sandbox.ID {
	case "copy":
		fmt.Fprint(host.Stream(request.Stderr), request.Argv)
		_, err := io.Copy(host.Stream(request.Stdout), host.Stream(request.Stdin))
		return abi.Executed{ExitCode: 3}, err
	case "splice":
		done, err := host.Splice(request.Stdout, request.Stdin)
		if err == nil {
			_, err = io.ReadAll(host.Stream(done))
		}
		return abi.Executed{}, err
	case "leak":
		_, err := host.Splice(request.Stdout, request.Stdin)
		return abi.Executed{}, err
	case "block":
		_, err := host.Wait(0, request.Stdin)
		return abi.Executed{}, err
	case "odd code":
		return abi.Executed{ExitCode: -1}, nil
	case "skip":
		return abi.Executed{}, nil
	case "lie":
		_, err := host.RunConfined(request.Command)
		return abi.Executed{ExitCode: 0}, err
	case "twice":
		host.RunConfined(request.Command)
		return host.RunConfined(request.Command)
	case "gone":
		host.RunConfined(request.Command)
		return abi.Executed{}, abi.Errorf(abi.SandboxGone, "vanished")
	case "peek":
		_, err := io.ReadAll(host.Stream(request.Command))
		return abi.Executed{}, fmt.Errorf("argv %v, stdin %d: %w", request.Argv, request.Stdin, err)
	}
	return abi.Executed{}, errors.New("no such trick")
}

func cleanup(host guest.Host, sandbox abi.Sandbox) error {
	host.Logf("cleaned up %s", sandbox.State)
	return nil
}
