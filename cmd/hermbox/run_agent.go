package main

import (
	"errors"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/hermbox/hermbox/internal/agents"
	"github.com/hermbox/hermbox/runtime"
)

func agentFlag() cli.Flag {
	return &cli.StringFlag{Name: "agent", Usage: "use the jail that the agent `NAME` has for this project"}
}

// agentSession returns the session that the flags name, in an agent's jail unless agent is empty.
func agentSession(c *cli.Context, rt *runtime.Runtime, agent string) *runtime.Session {
	id := c.String("session")
	if id == "" && agent != "" {
		id = "agent:" + agent // which tells it apart in lists
	}
	return rt.Session(id).OfAgent(agent)
}

// programSession returns where a program runs. If its name is an agent's, and no -- stands before it,
// that is the agent's jail.
func programSession(c *cli.Context, rt *runtime.Runtime, program *runtime.Program) (*runtime.Session, error) {
	// The parser drops --, and leaves the program's words last.
	if c.IsSet("agent") || len(program.Args) == 0 || os.Args[len(os.Args)-len(program.Args)-1] == "--" {
		return agentSession(c, rt, c.String("agent")), nil
	}
	cfg, err := rt.Config()
	if err != nil {
		return nil, err
	}
	agent, err := agents.Find(cfg.Profile(), program.Args[0])
	if errors.Is(err, agents.ErrUnknown) {
		return agentSession(c, rt, ""), nil
	} else if err != nil {
		return nil, err
	}
	program.Args[0] = agent.Name
	if len(program.Args) > 1 && program.Args[1] == "--" {
		program.Args = slices.Delete(program.Args, 1, 2)
	}
	return agentSession(c, rt, agent.Name), nil
}
