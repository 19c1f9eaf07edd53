// Nonamespaces runs a program that cannot make namespaces, to try a Landlock-only jail by hand.
package main

import (
	"log"
	"os"
	"os/exec"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: nonamespaces PROGRAM [ARGUMENT...]")
	}
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := jailkind.Start(cmd); err != nil {
		log.Fatal(err)
	}
	_ = cmd.Wait() // its status says as much
	os.Exit(cmd.ProcessState.ExitCode())
}
