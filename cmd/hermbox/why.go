package main

import (
	"net/url"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime"
)

func whyCommand() *cli.Command {
	return &cli.Command{
		Name:      "why",
		Usage:     "say whether commands may use a path or a host, and what would allow it",
		ArgsUsage: "PATH|HOST",
		Description: `It runs no command. The exit status is 0 whatever the answer. A word with a dot
or a port is a host, unless a file has that name; write ./NAME for a file that is yet to be made.

Examples:
  hermbox why ~/.ssh/id_ed25519
  hermbox why --json .git/hooks/pre-commit
  hermbox why db.corp.example:5432`,
		Flags:  []cli.Flag{backendFlag(), sessionFlag(), jsonFlag()},
		Before: takes("PATH|HOST"),
		Action: withRuntime(why),
	}
}

func why(c *cli.Context, rt *runtime.Runtime) error {
	session, subject := rt.Session(c.String("session")), c.Args().First()
	if subject == "" {
		return usagef(c, "the path or host is empty")
	}
	explain := session.WhyPath
	if host, ok := asHost(subject); ok {
		explain, subject = session.WhyHost, host
	}
	e, err := explain(c.String("backend"), subject)
	if err != nil {
		return err
	}
	if c.Bool("json") {
		return printJSON(e)
	}
	if e.Host != "" {
		return printTable([][]string{{"Host", e.Host}, {"Reach", allowedOrDenied(e.Allowed) + ": " + e.Reason}})
	}
	return printTable([][]string{
		{"Path", e.Path},
		{"Read", allowedOrDenied(e.Allowed) + ": " + e.Reason},
		{"Write", allowedOrDenied(e.Writable) + ": " + e.WriteReason},
	})
}

// asHost returns the host that an argument names, if it does not name a path. It may be a URL.
func asHost(subject string) (host string, ok bool) {
	if u, err := url.Parse(subject); err == nil && u.Scheme != "" && u.Host != "" {
		return u.Host, true
	}
	if _, err := os.Lstat(subject); err == nil || strings.ContainsAny(subject[:1], ".~") {
		return "", false
	}
	_, _, err := egress.ParseHost(subject)
	return subject, err == nil && (strings.ContainsAny(subject, ".:") || strings.EqualFold(subject, egress.Localhost))
}

func allowedOrDenied(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "denied"
}
