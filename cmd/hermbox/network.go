package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/config"
	"github.com/hermbox/hermbox/internal/egress"
	"github.com/hermbox/hermbox/runtime"
)

func networkCommand() *cli.Command {
	return &cli.Command{
		Name:  "network",
		Usage: "list the hosts that are allowed and those lately refused, or allow one",
		Description: `Examples:
  hermbox network --json
  hermbox network allow packages.corp.example`,
		Flags: []cli.Flag{jsonFlag()},
		Before: func(c *cli.Context) error {
			if c.Command.Command(c.Args().First()) != nil {
				return nil
			}
			return takes()(c)
		},
		Action: withRuntime(showNetwork),
		Subcommands: []*cli.Command{{
			Name:      "allow",
			Usage:     "add hosts to terminal.network_allow",
			ArgsUsage: "HOST...",
			Description: `A name allows ports 80 and 443 unless it gives one.

Example:
  hermbox network allow '*.cdn.example' db.corp.example:5432`,
			Action: withRuntime(allowHosts),
		}, {
			Name:        "remove",
			Usage:       "take hosts out of terminal.network_allow",
			ArgsUsage:   "HOST...",
			Description: "Example:\n  hermbox network remove db.corp.example:5432",
			Action:      withRuntime(removeHosts),
		}},
	}
}

// A refusedHost sums up the log's entries for one host.
type refusedHost struct {
	Host   string    `json:"host"`
	Times  int       `json:"times"`
	Last   time.Time `json:"last"`
	Reason string    `json:"reason"`
	// Entry would allow it.
	Entry string `json:"entry"`
}

func showNetwork(c *cli.Context, rt *runtime.Runtime) error {
	cfg, err := rt.Config()
	if err != nil {
		return err
	}
	entries, err := rt.Log(-1)
	if err != nil {
		return err
	}
	allowed, credentials := cfg.Strings(config.KeyNetworkAllow), cfg.Lists(config.KeyNetworkCredentials)
	bound := slices.Concat(slices.Collect(maps.Values(credentials))...)
	refused := stillRefused(entries, slices.Concat(allowed, bound))
	if c.Bool("json") {
		return printJSON(map[string]any{
			"allowed": append([]string{}, allowed...), "credentials": credentials, "refused": refused,
			"pinned": cfg.Pinned(config.KeyNetworkAllow),
		})
	}

	rows := [][]string{{"Allowed", cmp.Or(strings.Join(allowed, ", "), "none")}}
	for _, name := range slices.Sorted(maps.Keys(credentials)) {
		rows = append(rows, []string{name, strings.Join(credentials[name], ", ")})
	}
	if err := printTable(rows); err != nil || len(refused) == 0 {
		return err
	}
	fmt.Println()
	rows = [][]string{{"REFUSED", "TIMES", "LAST", "WHY"}}
	for _, r := range refused {
		rows = append(rows, []string{r.Host, strconv.Itoa(r.Times), r.Last.Local().Format(time.DateTime), r.Reason})
	}
	if err := printTable(rows); err != nil {
		return err
	}
	if !cfg.Pinned(config.KeyNetworkAllow) {
		say("to allow the first: hermbox network allow %s", refused[0].Entry)
	}
	return nil
}

// stillRefused returns the hosts that were refused in the last week for want of an entry, and have not been
// allowed since, the latest first.
func stillRefused(entries []runtime.LogEntry, allowed []string) []refusedHost {
	const period, most = 7 * 24 * time.Hour, 50
	refused, index := []refusedHost{}, map[string]int{}
	for _, e := range slices.Backward(entries) {
		if e.Kind != "network" || e.Decision != "refused" || len(e.Rules) == 0 || time.Since(e.Time) > period {
			continue
		}
		host, entry := egress.JoinHost(e.Host, e.Port), e.Rules[0]
		if i, listed := index[host]; listed {
			refused[i].Times++
		} else if len(refused) < most && !slices.ContainsFunc(allowed, covers(entry)) {
			index[host] = len(refused)
			refused = append(refused, refusedHost{Host: host, Times: 1, Last: e.Time, Reason: e.Reason, Entry: entry})
		}
	}
	return refused
}

// covers returns a test for the entries that allow all that another does.
func covers(entry string) func(string) bool {
	wanted, wantedErr := egress.ParseRule(entry)
	return func(other string) bool {
		rule, err := egress.ParseRule(other)
		return wantedErr == nil && err == nil && rule.Covers(wanted)
	}
}

// hostArguments returns the entries on the command line, in their usual form.
func hostArguments(c *cli.Context) (entries []string, _ error) {
	if c.NArg() == 0 {
		return nil, usagef(c, "name a host")
	}
	for _, text := range c.Args().Slice() {
		rule, err := egress.ParseRule(text)
		if err != nil {
			return nil, usagef(c, "%v", err)
		}
		entries = append(entries, rule.String())
	}
	return entries, nil
}

func allowHosts(c *cli.Context, rt *runtime.Runtime) error {
	entries, err := hostArguments(c)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := rt.AllowHost(entry); err != nil {
			return err
		}
		say("allowed %s", entry)
	}
	return warnIfUnusable(rt)
}

// warnIfUnusable says at once if commands are now refused, as on a backend that cannot enforce the list.
func warnIfUnusable(rt *runtime.Runtime) error {
	summary, err := rt.Summary()
	if err == nil && summary.Problem != nil {
		say("warning: commands cannot run here: %s", summary.Problem.Message)
	}
	return err
}

func removeHosts(c *cli.Context, rt *runtime.Runtime) error {
	entries, err := hostArguments(c)
	if err != nil {
		return err
	}
	cfg, err := rt.Config()
	if err != nil {
		return err
	}
	kept := cfg.Strings(config.KeyNetworkAllow)
	for _, entry := range entries {
		before := len(kept)
		kept = slices.DeleteFunc(kept, func(other string) bool { return covers(entry)(other) && covers(other)(entry) })
		if len(kept) == before {
			return abi.Errorf(abi.Invalid, "%s is not in %s", entry, config.KeyNetworkAllow).
				WithHint("`hermbox network` shows what is")
		}
	}
	// An empty list stays: without the key, a container would have all of the network again.
	list, _ := json.Marshal(kept) // plain data always encodes
	if err := cfg.Set(config.KeyNetworkAllow, string(list)); err != nil {
		return err
	}
	return rt.WithdrawHosts(c.Context, entries...)
}
