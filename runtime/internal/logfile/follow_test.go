package logfile

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

func TestFollowerAgreesWithAFreshRead(t *testing.T) {
	t.Parallel()
	l := newLog(t)
	l.fileBytes = 1000
	follower := l.Follow()
	agrees := func(when string) {
		t.Helper()
		entries, err := follower.Entries()
		must(t, err)
		var got []Entry
		for entry := range entries {
			got = append(got, *entry)
		}
		slices.Reverse(got)
		want, _, err := l.Last(-1)
		must(t, err)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("%s: %s", when, diff)
		}
	}
	agrees("with no log")
	// The longer bursts rotate every file away between two reads.
	for burst := range 60 {
		before := follower.Version()
		for i := range burst + 1 {
			must(t, l.Append(Entry{Kind: Command, Command: fmt.Sprint("echo ", burst, i)}))
		}
		if burst < 5 && follower.Version() == before {
			t.Error("the version has not changed")
		}
		agrees(fmt.Sprint("after burst ", burst))
	}

	file, err := os.OpenFile(l.path(0), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	_, err = file.WriteString(`{"v":1,"kind":"comm`)
	must(t, err)
	must(t, file.Close())
	agrees("after a torn line")
	must(t, l.Append(Entry{Kind: Command, Command: "next"}))
	agrees("after the line that follows a torn one")
	must(t, os.Truncate(l.path(1), 300))
	agrees("after a file was shortened")
	must(t, os.RemoveAll(l.dir))
	agrees("after the log was removed")
}
