package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/cmd/hermbox/internal/httpapi"
	"github.com/hermbox/hermbox/runtime"
)

func serveCommand() *cli.Command {
	return &cli.Command{
		Name:  "serve",
		Usage: "serve the HTTP API and the dashboard, to this machine only",
		Description: `It prints where it listens and a new token, which it keeps nowhere else. Whoever
has the token can run commands as you.

Examples:
  hermbox serve
  hermbox serve --socket ~/.hermes/hermbox/api.sock --json`,
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:  "listen",
				Usage: "listen on the loopback `ADDRESS:PORT`; port 0 is any that is free",
				Value: "127.0.0.1:0",
			},
			&cli.StringFlag{Name: "socket", Usage: "listen on a Unix socket at `PATH` instead"},
			&cli.BoolFlag{
				Name:               "exit-with-stdin",
				Usage:              "stop when stdin ends, as it does when the program that holds it dies",
				DisableDefaultText: true,
			},
			jsonFlag(),
		},
		Before: takes(),
		Action: withRuntime(serveHTTP),
	}
}

func serveHTTP(c *cli.Context, rt *runtime.Runtime) error {
	listener, err := listenAsAsked(c)
	if err != nil {
		return err
	}
	server := httpapi.New(rt, slog.NewLogLogger(logHandler{}, slog.LevelWarn))
	if err := announce(c, listener.Addr(), server.Token()); err != nil {
		return errors.Join(err, listener.Close())
	}
	ctx, stop := context.WithCancel(c.Context)
	defer stop()
	if c.Bool("exit-with-stdin") {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // an error ends it too
			stop()
		}()
	}
	return server.Serve(ctx, listener)
}

func listenAsAsked(c *cli.Context) (net.Listener, error) {
	switch {
	case !c.IsSet("socket"):
		return httpapi.ListenLoopback(c.String("listen"))
	case c.IsSet("listen"):
		return nil, usagef(c, "--socket cannot go with --listen")
	case c.String("socket") == "":
		return nil, usagef(c, "--socket is empty")
	}
	return httpapi.ListenUnix(c.String("socket"))
}

func announce(c *cli.Context, address net.Addr, token string) error {
	where := map[string]string{"token": token}
	rows := [][]string{{"Token", token}}
	if address.Network() == "unix" {
		where["socket"] = address.String()
		rows = append(rows, []string{"Socket", where["socket"]})
	} else {
		// A browser sends a fragment to no server.
		where["url"] = fmt.Sprint("http://", address)
		where["dashboard"] = fmt.Sprintf("http://%s/#token=%s", address, token)
		rows = append(rows, []string{"API", where["url"]}, []string{"Dashboard", where["dashboard"]})
	}
	if c.Bool("json") {
		return printJSON(where)
	}
	return printTable(rows)
}
