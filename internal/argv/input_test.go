package argv

import (
	"strings"
	"testing"
)

func TestInputIsEncodedAfterItIsFilled(t *testing.T) {
	template, err := Parse([]string{"create", "<", "name={name}", "a.10=last", "a.2.on:=true", "a.1={unset}", "gone.deep={unset}Mi", "n:={n}"})
	if err != nil {
		t.Fatal(err)
	}
	values := map[string][]string{"name": {`-x", "privileged": "`}, "n": {"1.5"}}
	want := `{"a":[{"on":true},"last"],"n":1.5,"name":"-x\", \"privileged\": \""}`
	if got, err := template.Input(values); string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	if got, _ := template.Fill(values); len(got) != 1 || strings.Join(template.Placeholders(), " ") != "n name unset" {
		t.Errorf("the arguments are %q, and the placeholders %q", got, template.Placeholders())
	}
	for _, n := range [][]string{{`{"a":1}`}, {`1,"b":2`}, {"null"}, {"1", "2"}} {
		if got, err := template.Input(map[string][]string{"n": n}); err == nil {
			t.Errorf("%q gave %s", n, got)
		}
	}
}

func TestMalformedInputIsRefused(t *testing.T) {
	for _, fields := range []string{"", "a", "=1", "a..b=1", "{a}=1", "a={b", "a:=x", "a=1 a=2", "a=1 a.b=2", "a={command}", "a=1 {command}"} {
		if _, err := Parse(append([]string{"<"}, strings.Fields(fields)...)); err == nil {
			t.Errorf("%q was accepted", fields)
		}
	}
}
