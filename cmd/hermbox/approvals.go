package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

func approvalsCommand() *cli.Command {
	return &cli.Command{
		Name:  "approvals",
		Usage: "answer the questions that wait for a person",
		Description: `With approvals.queue, or while a dashboard is open, a question that its caller cannot
put to anybody waits up to approvals.timeout. With no subcommand, this lists them.

Example:
  hermbox approvals --json`,
		Flags: []cli.Flag{jsonFlag()},
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return needsCommand(c)
			}
			return withRuntime(listQuestions)(c)
		},
		Subcommands: []*cli.Command{{
			Name: "list", Usage: "show the waiting questions in full, oldest first",
			Description: "Example:\n  hermbox approvals list --json",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes(),
			Action:      withRuntime(listQuestions),
		}, {
			Name: "allow", Usage: "say yes to a question", ArgsUsage: "ID",
			Description: "Example:\n  hermbox approvals allow --scope session k3vq7m2xw5hd4n6a",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "scope", Usage: "say yes for `SCOPE`: once, session or always", Value: "once"},
				jsonFlag(),
			},
			Before: takes("ID"),
			Action: withRuntime(allowQuestion),
		}, {
			Name: "deny", Usage: "say no to a question", ArgsUsage: "ID",
			Description: "Example:\n  hermbox approvals deny k3vq7m2xw5hd4n6a",
			Flags:       []cli.Flag{jsonFlag()},
			Before:      takes("ID"),
			Action: withRuntime(func(c *cli.Context, rt *runtime.Runtime) error {
				return answerQuestion(c, rt, runtime.Reply{Answer: "deny"})
			}),
		}},
	}
}

func listQuestions(c *cli.Context, rt *runtime.Runtime) error {
	all, err := rt.Questions().List()
	switch {
	case err != nil:
		return err
	case wantsJSON(c):
		return printJSON(all)
	case len(all) == 0:
		say("no question is waiting")
	}
	shown := make([]string, len(all))
	for i, question := range all {
		shown[i] = describeQuestion(question)
	}
	_, err = fmt.Print(strings.Join(shown, "\n"))
	return err
}

// describeQuestion leaves nothing out, since an answer is to this text.
func describeQuestion(q runtime.WaitingQuestion) string {
	subject := map[string]string{
		"command": "run this command",
		"keys":    "type this into a job",
		"write":   "write a file, as this command would",
		"host":    "reach " + q.Host + ", while this command runs",
	}[q.Kind]
	answers := strings.Join(q.Answers, ", ")
	if q.NeedsTerminal {
		answers += "; a yes must be typed on a terminal"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n%s", plaintext.Line(q.ID), plaintext.Line(subject), quoteCommand(q.Command))
	for _, field := range [][2]string{
		{"because", q.Reason},
		{"backend", q.Backend},
		{"session", q.Session},
		{"project", q.Project},
		{"directory", q.Cwd},
		{"time left", max(time.Until(q.Expires), 0).Round(time.Second).String()},
		{"answers", answers},
	} {
		if field[1] != "" {
			fmt.Fprintf(&text, "  %-10s %s\n", field[0]+":", plaintext.Exact(field[1]))
		}
	}
	return text.String()
}

func allowQuestion(c *cli.Context, rt *runtime.Runtime) error {
	reply := runtime.Reply{Answer: strings.ToLower(c.String("scope"))}
	if !slices.Contains([]string{"once", "session", "always"}, reply.Answer) {
		return usagef(c, "--scope must be once, session or always")
	}
	all, err := rt.Questions().List()
	if err != nil {
		return err
	}
	for _, question := range all {
		if strings.EqualFold(question.ID, c.Args().First()) && question.NeedsTerminal && interactive() {
			if err := confirmQuestion(c, question); err != nil {
				return err
			}
			reply.OnTerminal = true
		}
	}
	return answerQuestion(c, rt, reply)
}

func confirmQuestion(c *cli.Context, question runtime.WaitingQuestion) error {
	fmt.Fprint(os.Stderr, describeQuestion(question))
	typed, err := prompt(c.Context, "Allow it? [y/N] ")
	if err == nil && !slices.Contains([]string{"y", "yes"}, strings.ToLower(typed)) {
		return abi.Errorf(abi.Denied, "the question was not answered").
			WithHint("it waits until it is, or time runs out")
	}
	return err
}

func answerQuestion(c *cli.Context, rt *runtime.Runtime, reply runtime.Reply) error {
	reply.By = "hermbox approvals"
	question, err := rt.Questions().Answer(c.Args().First(), reply)
	if err != nil {
		return err
	}
	if wantsJSON(c) {
		return printJSON(question)
	}
	outcome := map[string]string{
		"once": "allowed once", "session": "allowed for the session", "always": "allowed always", "deny": "denied",
	}[reply.Answer]
	if question.Host != "" {
		say("%s: %s", outcome, question.Host)
	} else {
		say("%s:", outcome)
		fmt.Fprint(os.Stderr, quoteCommand(question.Command))
	}
	return nil
}
