package tests

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// BenchmarkServeCalls makes the page's calls in a profile of 1,000 sessions, a running job and a full log.
func BenchmarkServeCalls(b *testing.B) {
	u := testenv.NewUser(b)
	rt := u.Open()
	for i := range 1000 {
		must(rt.Session(fmt.Sprint(i)).Exec(b.Context(), command("", "export N=1")))
	}
	must(rt.Session("0").Exec(b.Context(), runtime.Command{Text: "sleep 600", Background: true}))
	fillLog(u)
	s := serve(u)
	began := time.Now()
	s.call("GET", "/v1/activity", nil)
	first := time.Since(began)

	for _, path := range []string{
		"watch", "activity/sessions", "activity", "activity?session=500", "log?kind=delivery", "jobs?recorded=true",
		"access", "status", "backends",
	} {
		b.Run(strings.ReplaceAll(path, "/", "-"), func(b *testing.B) {
			for b.Loop() {
				s.call("GET", "/v1/"+path, nil)
			}
		})
	}
	b.Run("idle", func(b *testing.B) {
		cursor := fetch[runtime.Versions](s, "/v1/watch").Cursor
		before := processorTime(s.cmd.Process.Pid)
		for b.Loop() {
			s.call("GET", "/v1/watch?timeout=5&since="+cursor, nil)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(100*float64(processorTime(s.cmd.Process.Pid)-before)/float64(b.Elapsed()), "%cpu")
		b.ReportMetric(first.Seconds()*1000, "first-read-ms")
	})
}

// fillLog repeats the log's entries, as other calls, until all four files are full.
func fillLog(u *testenv.User) {
	const fileSize = 4 << 20
	dir := u.Profile + "/hermbox/log/"
	entries := must(os.ReadFile(dir + "journal.jsonl"))
	for age, name := range []string{"journal.jsonl", "journal.1.jsonl", "journal.2.jsonl", "journal.3.jsonl"} {
		var file []byte
		for i := 0; len(file)+len(entries) < fileSize; i++ {
			file = append(file, bytes.ReplaceAll(entries, []byte(`"call":"`), fmt.Appendf(nil, `"call":"%d-%d`, age, i))...)
		}
		u.Write(dir+name, strings.Replace(string(file), `"time":"2`, `"time":"`+strconv.Itoa(age+2), 1))
	}
}

func processorTime(pid int) (total time.Duration) {
	for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
		stat, _ := os.ReadFile(file) // the thread may have ended
		text, _, _ := strings.Cut(string(stat), " ")
		nanoseconds, _ := strconv.Atoi(text)
		total += time.Duration(nanoseconds)
	}
	return total
}
