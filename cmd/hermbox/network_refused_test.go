package main

import (
	"testing"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

func TestOnlyWhatAnEntryWouldAllowIsListedAsRefused(t *testing.T) {
	entries := []runtime.LogEntry{
		{Host: "wanted.example", Rules: []string{"wanted.example"}},
		{Host: "listed.example", Port: 443, Reason: "the connection was used to ask for a tunnel"},
		{Reason: "the rest of this minute's are not logged"},
	}
	for i := range entries {
		entries[i].Kind, entries[i].Decision, entries[i].Time = "network", "refused", time.Now()
	}
	if got := stillRefused(entries, nil); len(got) != 1 || got[0].Entry != "wanted.example" {
		t.Errorf("got %+v", got)
	}
}
