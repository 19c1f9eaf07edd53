package main

import (
	"flag"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestAKeptRuntimeIsReplacedWhenItIsOld(t *testing.T) {
	t.Setenv("HERMES_HOME", t.TempDir())
	t.Chdir(t.TempDir())
	var kept keptRuntime
	defer kept.close()
	c := cli.NewContext(newApp(&kept), flag.NewFlagSet("exec", flag.ContinueOnError), nil)
	first, err := kept.open(c)
	if again, _ := kept.open(c); err != nil || again != first {
		t.Fatalf("it was not kept: %v", err)
	}
	kept.opened = kept.opened.Add(-maxRuntimeAge)
	if later, err := kept.open(c); err != nil || later == first {
		t.Errorf("it was not replaced: %v", err)
	}
}
