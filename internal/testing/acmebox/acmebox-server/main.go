// Acmebox-server runs the tutorial's made-up sandbox service until it is interrupted.
// Its commands run on this machine, as you. It takes its token from ACMEBOX_TOKEN.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/hermbox/hermbox/internal/testing/acmebox"
)

func main() {
	address := flag.String("listen", "127.0.0.1:8377", "the loopback `address` to serve on")
	flag.Parse()
	if err := serve(*address); err != nil {
		fmt.Fprintln(os.Stderr, "acmebox-server:", err)
		os.Exit(1)
	}
}

func serve(address string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	token := os.Getenv("ACMEBOX_TOKEN")
	if token == "" {
		return errors.New("ACMEBOX_TOKEN is not set")
	}
	root, err := os.MkdirTemp("", "acmebox-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(root)
	server, err := acmebox.Start(address, token, root)
	if err != nil {
		return err
	}
	defer server.Close()
	fmt.Println(server.URL)
	<-ctx.Done()
	return nil
}
