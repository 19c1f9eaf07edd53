package shell

import (
	"crypto/rand"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func fields(all ...string) io.Reader { return strings.NewReader(strings.Join(all, "\x00") + "\x00") }

func TestReportIsWholeOrSaysNothingOfTheEnd(t *testing.T) {
	whole := "declare -x A=\"1\"\n\x00start\x00/a\x00/b\n\x00declare -x A=\"2\"\n\x00f () { :; }\n\x00"
	got := readReport(strings.NewReader(whole))
	if !got.ended || got.startDir != "/a" || got.dir != "/b" || got.inherited.exported["A"] != `"1"` || got.final.exported["A"] != `"2"` || got.functions != "f () { :; }\n" {
		t.Errorf("got %+v", got)
	}
	for size := range len(whole) {
		if readReport(strings.NewReader(whole[:size])).ended {
			t.Errorf("%q counts as whole", whole[:size])
		}
	}
	for _, dir := range []string{"", "relative", "~root", "/" + strings.Repeat("a", maxVariable)} {
		if readReport(fields("", "start", "/", dir, "", "")).ended {
			t.Errorf("the directory %.20q was accepted", dir)
		}
	}
}

func TestOnlyPlainVariablesOfTheSessionAreRead(t *testing.T) {
	got := parseValues(`declare -x KEPT="a
declare -x INSIDE=\"1\""
declare -rx ALSO=$'it\'s\n'
declare -x NO_VALUE
declare -ax LIST=([0]="a")
declare -x SHELLOPTS="xtrace"
declare -x HERMBOX_CALL="another"
declare -x __hermbox_save="x"
declare -x A;id;B="1"
declare -x A[$(id)]="1"
declare -x COMMAND="1"; touch ran
declare -x SUBSTITUTION="$(touch ran)"
declare -x TWO="a""b"
declare -x BARE=a
declare -x OPEN="a
`).exported
	want := map[string]Bytes{"KEPT": "\"a\ndeclare -x INSIDE=\\\"1\\\"\"", "ALSO": `$'it\'s\n'`}
	if !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestForgedValuesRunNothingWhenRestored(t *testing.T) {
	runs := func(variables map[string]Bytes) bool {
		cmd := exec.Command("bash", "-c", State{Variables: variables}.restore())
		cmd.Dir = t.TempDir()
		_ = cmd.Run() // the file tells
		_, err := os.Stat(cmd.Dir + "/ran")
		return err == nil
	}
	for _, value := range []string{`"1"; touch ran`, `"$(touch ran)"`, "\"`touch ran`\"", `$'a'$(touch ran)$'b'`, `"\\"$(touch ran)""`} {
		if !runs(map[string]Bytes{"A": Bytes(value)}) {
			t.Errorf("the control, %s, does nothing", value)
		}
		if runs(parseValues("declare -x A=" + value + "\n").exported) {
			t.Errorf("%s was run", value)
		}
	}
}

type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = e.text[(e.read+i)%len(e.text)]
	}
	e.read += len(p)
	return len(p), nil
}

func TestReportIsBounded(t *testing.T) {
	flood := &endless{text: "x"}
	if got := readReport(io.MultiReader(fields("", "start", "/"), flood)); got.ended || flood.read > maxReport {
		t.Errorf("%d bytes were read", flood.read)
	}
	if got := readReport(fields("", "gone", "/"+strings.Repeat("x", maxVariable))); got.gone != "" {
		t.Errorf("a directory of %d bytes was accepted", len(got.gone))
	}
	var many strings.Builder
	for range 2 * maxNames {
		many.WriteString("declare -x V" + rand.Text() + "=\"\"\n")
	}
	if got := readReport(fields("", "start", "/", "/", many.String(), "")); got.ended || got.final.count() > maxNames+1 {
		t.Errorf("%d variables were read, and the report is whole: %v", got.final.count(), got.ended)
	}
}
