package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/runtime"
)

func TestDashboardShowsAndUndoesWhatASessionDid(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.Configure("terminal: {backend: jail}\napprovals: {ask_everywhere: true}")
	v.open(v.api.Dashboard)
	v.shows("#sessions", "No sessions")
	other := v.in(v.Home + "/other") // not the server's project
	notes := other.Project + "/notes.txt"
	v.Write(notes, "before\n-- remark\n")

	running := other.start("exec", "--", "touch early; until [ -e done ]; do sleep 0.1; done")
	v.shows("#sessions .contents", "until [ -e done ]", "running")
	v.shows("#sessions summary", other.Project, "on jail")
	await(t, "a checkpoint splits the command's work", func() bool {
		return strings.Contains(string(v.api.call("GET", "/v1/changes?workspace="+other.Project, nil)), `"path":"early"`)
	})
	v.Write(other.Project+"/done", "")
	v.wantExit(running, 0)
	v.shows("#sessions .contents", "exit 0", "Changed done, early")
	v.expand("#sessions [id$=':diff']")
	v.shows("#sessions [id$=':diff']", "only the last")
	v.enter("#sessions [id$=':diff'] > summary")

	other.hermbox("exec", "--approve", "--", "echo "+strings.Repeat("long ", 40)+"\necho a\u200bb && rm -rf x")
	v.shows("#sessions .contents", "long \necho a\\u200bb && rm -rf x", "approved by the caller")
	v.shows("#sessions .contents mark", `\u200b`)

	other.hermbox("exec", "--", "{ echo after; echo ++ more; seq 200; } > notes.txt")
	v.shows("#sessions .contents .item:first-child", "Changed notes.txt")
	v.expand("#sessions .contents .item:first-child [id$=':diff']")
	v.shows(".diff", "-before", "+after")
	// These look like a file's heading, and are not.
	v.shows(".diff .removed + .removed", "--- remark")
	v.shows(".diff .added + .added", "+++ more")

	// Further commands disturb nothing, although they push this one off the list.
	const undo = "#sessions [id^='undo:']"
	v.tabTo(undo)
	v.eval("getSelection().selectAllChildren(document.querySelector('.diff .removed'))")
	v.eval("document.querySelector('.diff').scrollTop = 120")
	for i := range 7 {
		other.hermbox("exec", "--", fmt.Sprint("echo later", i))
	}
	v.shows("#sessions .contents", "echo later6")
	if got := v.eval("[String(getSelection()).trim(), document.querySelector('.diff')?.scrollTop]"); got != "-before,120" || !v.focused(undo) {
		t.Errorf("the selection and scrolling are %q, and the focus stayed: %v", got, v.focused(undo))
	}

	// At a phone's width, a failure is beside its button.
	v.emulate("light", 360)
	changed := string(must(os.ReadFile(notes)))
	v.Write(notes, "the user's own\n")
	v.confirm(undo, "seq 200", other.Project)
	v.shows(undo+" + .failure", "notes.txt")
	_, button := v.middleOf(undo)
	if _, failure := v.middleOf(".failure"); failure < button || failure > button+150 {
		t.Errorf("the button is at %v, and its failure at %v", button, failure)
	}

	v.Write(notes, changed)
	v.confirm(undo)
	v.shows("#sessions .contents", "undone")
	v.has(0, ".failure")
	if got := string(must(os.ReadFile(notes))); got != "before\n-- remark\n" {
		t.Errorf("after Undo: %q", got)
	}
	v.expand("#sessions [id$=':changes']")
	v.shows("#sessions [id$=':changes']", "undo of change")

	// An agent's own undo is named as one, and taking it back is not mistaken for taking back the command.
	other.hermbox("exec", "--", "touch new")
	v.api.call("POST", "/v1/undo", params{"workspace": other.Project, "session": "default"})
	const newest = "#sessions > details > .contents > .items > :first-child"
	v.shows(newest, "Undo of change", "Changed 1 path")
	v.expand(newest + " details")
	v.enter(newest + " [id^='undo:']")
	v.shows("dialog[open]", "touch new", "is an undo", "comes back")
}

// On local, projects share their sessions.
func TestDashboardTellsWhoseWorkAnItemIs(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	other := v.in(v.Home + "/other")
	other.hermbox("exec", "--", "echo theirs")
	v.hermbox("exec", "--", "echo soon-to-be-secret")
	v.api.call("PUT", "/v1/files?approve=true&path="+v.Home+"/.bashrc", "")
	v.open(v.api.Dashboard)
	v.shows("#sessions summary", v.Project)
	v.shows("#sessions .contents", "approved by the caller")
	v.shows("#sessions .contents .item:last-child", "echo theirs", other.Project)

	// A command may be refused thousands of hosts. The newest are listed.
	items := fetch[[]runtime.Activity](v.api, "/v1/activity")
	refusal := items[len(items)-1].Entry
	refusal.Kind, refusal.Decision = "network", "refused"
	var lines []byte
	for i := range 200 {
		refusal.Host = fmt.Sprint("host", i, ".example")
		lines = append(append(lines, must(json.Marshal(refusal))...), '\n')
	}
	v.Write(v.journal(), string(lines)+string(must(os.ReadFile(v.journal()))))
	v.shows("#sessions .contents", "host199.example", "10 of 200 hosts")
	v.has(10, ".host")

	v.enter("#sessions summary")
	v.shows("#sessions > :not([open]) > summary", "soon-to-be-secret")
	v.Write(v.Profile+"/.env", "NEW_TOKEN=soon-to-be-secret\n")
	v.shows("#sessions summary", "echo "+runtime.Mask)
}

func (v viewer) journal() string { return v.Profile + "/hermbox/log/journal.jsonl" }

func TestDashboardClosesOneOfTwoNamesakes(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.Configure("terminal: {backend: jail}")
	job := v.hermbox("exec", "--background", "--", "sleep 600")
	other := v.in(v.Home + "/other")
	other.hermbox("exec", "--", "true")
	v.open(v.api.Dashboard)
	v.has(2, sessionRow("default"))

	v.tabTo("#filter")
	v.call("Input.insertText", params{"text": "/other"}, nil)
	v.has(1, sessionRow("default"))
	v.expand(sessionRow("default"))
	v.confirm("[aria-label='Close session default']", other.Project)
	v.shows("#sessions", "No session matches")

	if left := string(v.api.call("GET", "/v1/sessions", nil)); !strings.Contains(left, v.Project) || strings.Contains(left, other.Project) {
		t.Errorf("the sessions are %s", left)
	}
	if jobs := string(v.api.call("GET", "/v1/jobs", nil)); !strings.Contains(jobs, job) || !strings.Contains(jobs, `"running"`) {
		t.Errorf("the other project's job: %s", jobs)
	}
}

func TestDashboardShowsAndKillsJobs(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	const secret = "a-secret-of-the-profile"
	v.Write(v.Profile+"/.env", "OTHER_TOKEN="+secret+"\n")
	v.Write(v.Project+"/feed", "<b>first</b> "+secret+"\n")
	start := func(text string, tty bool) (id, row string) {
		id = v.api.exec(params{"command": text, "background": true, "tty": tty, "session": "build"}).Job
		return id, withID("job:" + id)
	}
	first, firstRow := start("tail -f feed", false)
	second, secondRow := start("tail -f feed", false)
	_, terminalRow := start(`printf 'old\rnew text'; sleep 600`, true)
	for range 12 {
		short, _ := start("true", false)
		v.api.call("POST", "/v1/jobs/"+short+"/wait", nil)
	}
	v.open(v.api.Dashboard)
	v.shows(firstRow, first, "session build", "running")
	v.shows(secondRow, second)
	v.expand(terminalRow)
	v.shows(terminalRow+" .screen", "new text")

	v.expand(firstRow)
	output := firstRow + " .output"
	v.shows(output, "<b>first</b>")
	if strings.Contains(v.text("body"), secret) {
		t.Error("the page shows a secret")
	}
	feed := must(os.OpenFile(v.Project+"/feed", os.O_APPEND|os.O_WRONLY, 0))
	defer feed.Close()
	must(feed.WriteString(strings.Repeat("line\n", 100) + "second\n"))
	v.shows(output, "second")
	v.until("document.querySelector(%q).scrollTop > 1000", output)
	v.eval(fmt.Sprintf("document.querySelector(%q).scrollTop = 50", output))
	must(feed.WriteString("third\n"))
	v.shows(output, "third")
	v.until("document.querySelector(%q).scrollTop === 50", output)

	v.enter(withID("kill:" + first))
	v.shows("dialog[open]", first, "tail -f feed")
	v.press("Enter") // on Cancel
	v.has(0, "dialog[open]")
	if jobs := string(v.api.call("GET", "/v1/jobs", nil)); strings.Contains(jobs, "killed") {
		t.Errorf("the user said no: %s", jobs)
	}
	v.confirm(withID("kill:" + first))
	v.shows(firstRow, "killed")
	if !v.focused(firstRow + " > summary") {
		t.Error("the focus did not go to the row when its button went")
	}
	v.open(v.api.URL + "/?anew")
	v.shows(firstRow+":not([open])", "killed")
	v.shows(secondRow, "running")

	// Sandboxes that do not answer must leave the browser a connection for Kill, and for an answer.
	v.eval(`(hung = 0, reach = fetch, fetch = (path, options) =>
		/(tail|screen)$/.test(path) ? new Promise(() => hung++) : reach(path, options))`)
	v.eval("document.querySelectorAll('#jobs > details').forEach((row) => row.open = true)")
	v.has(0, "#jobs > details:not(:has(.output))")
	v.until("hung === 3")
}

// crowd runs a command in each of so many sessions.
func (v viewer) crowd(sessions int) {
	for i := range sessions {
		v.api.exec(params{"command": fmt.Sprint("echo ", i), "session": fmt.Sprint("agent-", i)})
	}
}

func TestDashboardOfACrowdedProfile(t *testing.T) {
	t.Parallel()
	v := newViewer(t)
	v.api.call("POST", "/v1/media", params{"text": "MEDIA:" + v.Project + "/README"})
	const command = `{"v":1,"time":"2026-01-01T00:00:00Z","kind":"command","command":"true"}` + "\n"
	v.Write(v.journal(), string(must(os.ReadFile(v.journal())))+strings.Repeat(command, 505))
	v.crowd(62)
	v.open(v.api.Dashboard)
	v.shows("#deliveries", "README")
	v.has(20, "#sessions > details")
	v.enter(withID("more:sessions"))
	v.has(60, "#sessions > details")

	// A session that is shown keeps its place, and one that is not comes to the top.
	const order = "[...document.querySelectorAll('#sessions > details')].slice(%d, %d).map((row) => row.id)"
	before := v.eval(fmt.Sprintf(order, 0, 30))
	v.api.exec(params{"command": "echo shown", "session": "agent-50"})
	v.api.exec(params{"command": "echo hidden", "session": "agent-0"})
	v.shows("#sessions", "echo shown", "echo hidden")
	if after := v.eval(fmt.Sprintf(order, 1, 31)); after != before {
		t.Errorf("the rows were %s, and are %s", before, after)
	}

	await(t, "the idle page only waits for a change", func() bool {
		const calls = "performance.getEntriesByType('resource').map((call) => new URL(call.name).pathname)"
		if v.eval(calls+".some((path) => !path.endsWith('/watch'))") == "true" {
			v.eval("performance.clearResourceTimings()")
		}
		return v.eval(calls+".filter((path) => path === '/v1/watch').length >= 2") == "true"
	})
}

// BenchmarkDashboard has 1,000 sessions and a full log.
func BenchmarkDashboard(b *testing.B) {
	v := newViewer(b)
	v.crowd(1000)
	journal := v.journal()
	lines := must(os.ReadFile(journal))
	for _, name := range []string{"journal", "journal.1", "journal.2", "journal.3"} {
		v.Write(filepath.Dir(journal)+"/"+name+".jsonl", string(bytes.Repeat(lines, 4<<20/len(lines))))
	}
	v.open(v.api.Dashboard)
	v.shows("#sessions .contents", "exit 0")
	n := 0
	b.Run("open", func(b *testing.B) {
		for b.Loop() {
			n++
			v.open(fmt.Sprintf("%s/?%d", v.api.URL, n))
			v.until("location.search === '?%d' && document.querySelector('#sessions .contents .item') !== null", n)
		}
	})
	b.Run("command", func(b *testing.B) {
		for b.Loop() {
			n++
			v.api.exec(params{"command": fmt.Sprint("echo new", n), "session": "agent-999"})
			v.shows("#sessions", fmt.Sprint("echo new", n))
		}
	})
}
