package shell

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// followed reads a stream in which < and > stand for the ends of a record.
func followed(wrap func(io.Reader) io.Reader, stream string) (*follower, string) {
	var output strings.Builder
	stream = strings.NewReplacer("<", "\x1eNONCE", ">", "\x00").Replace(stream)
	f := follow(newSplitter(wrap(strings.NewReader(stream)), "NONCE"), &output, nil)
	<-f.done
	return f, output.String()
}

func TestRecordsAreFoundHoweverTheStreamIsCut(t *testing.T) {
	for _, wrap := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		f, output := followed(wrap, "Welcome<ready 42>a\x1eNON<report x=en=n>\x1e<report >NONCE\x00<exit 3>late<end>next")
		if f.err != nil || f.pid != 42 || f.exitCode != 3 || string(f.noise) != "Welcome" || string(f.report) != "x=n\n\x00" ||
			output != "a\x1eNON\x1eNONCE\x00late" {
			t.Errorf("got %+v and output %q", f, output)
		}
		if f, output := followed(wrap, "<ready 42>cut\x1eNO"); !errors.Is(f.err, io.EOF) || output != "cut\x1eNO" {
			t.Errorf("got %v and output %q", f.err, output)
		}
	}
}

func TestDamagedRecordsEndTheStream(t *testing.T) {
	for _, stream := range []string{"<>", "<ready 1>", "<ready -1>", "<ready $(id)>", "<ready 2><ready 3>", "<exit 256>", "<exit>", "<report " + strings.Repeat("x", 1<<20)} {
		if f, _ := followed(iotest.HalfReader, stream+"<end>"); !errors.Is(f.err, errBadRecord) {
			t.Errorf("%.30q: got %v", stream, f.err)
		}
	}
}

func TestNoiseAndReportAreBounded(t *testing.T) {
	flood := strings.Repeat("noise", 1<<18) + strings.Repeat("<report "+strings.Repeat("x", 400)+">", maxReport/350)
	if f, _ := followed(iotest.HalfReader, flood); len(f.noise) > 1024 || len(f.report) > maxReport+maxRecord {
		t.Errorf("kept %d bytes of noise and %d of the report", len(f.noise), len(f.report))
	}
}
