package main

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsMayFollowArguments(t *testing.T) {
	for given, want := range map[string]string{
		"config get KEY --json":                 "config get --json -- KEY",
		"--profile config config get KEY":       "--profile config config get -- KEY",
		"exec ls --session exec --json":         "exec --session exec --json -- ls",
		"exec --timeout=5 ls -- -l --json -- x": "exec --timeout=5 -- ls -l --json -- x",
		"config set KEY -5":                     "config set -- KEY -5",
		"sessions close list":                   "sessions close -- list",
	} {
		got := flagsFirst(newApp(nil), strings.Fields("hermbox "+given))
		if !slices.Equal(got[1:], strings.Fields(want)) {
			t.Errorf("%s: got %s, want %s", given, got[1:], want)
		}
	}
}
