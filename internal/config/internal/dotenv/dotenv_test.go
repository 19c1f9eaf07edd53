package dotenv

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

type vars = map[string]string

func read(t *testing.T, text string) (values vars, badLines []int) {
	t.Helper()
	entries := Parse(text)
	if err := Expand(entries, vars{"OUTER": "out"}); err != nil {
		t.Fatal(err)
	}
	values = vars{}
	for _, e := range entries {
		if e.Fault != "" {
			badLines = append(badLines, e.Line)
		} else {
			values[e.Name] = e.Value
		}
	}
	return values, badLines
}

func TestSyntax(t *testing.T) {
	for text, want := range map[string]vars{
		"  export A = b  ":                      {"A": "b"},
		"export=1\nexported=2":                  {"export": "1", "exported": "2"},
		"A=ab#cd\nB=ab #cd\n# C=1":              {"A": "ab#cd", "B": "ab"},
		"A=x?B=y":                               {"A": "x?B=y"},
		"A=\nB\nC=1\nC=2":                       {"A": "", "C": "2"},
		"A= # not filled in":                    {"A": ""},
		`'A'="b # c" # d`:                       {"A": "b # c"},
		"A=\"1\n2\"\nB='3\n4'":                  {"A": "1\n2", "B": "3\n4"},
		`A="\n\"\\\q"`:                          {"A": "\n\"\\\\q"},
		`A='\n\'\\'`:                            {"A": `\n'\`},
		`A=it's "x"`:                            {"A": `it's "x"`},
		"A='${OUTER}' \nB=$OUTER${A}":           {"A": "out", "B": "$OUTERout"},
		"OUTER=${OUTER}2\nB=${OUTER}":           {"OUTER": "out2", "B": "out2"},
		"A=${NO}|${NO:-d}|${OUTER:-d}|${a:b}${": {"A": "|d|out|${a:b}${"},
		"A=1 # \xe9\n# \xe9\nB=2":               {"A": "1", "B": "2"},
	} {
		if got, bad := read(t, text); !maps.Equal(got, want) || bad != nil {
			t.Errorf("%q gave %q and bad lines %v, want %q", text, got, bad, want)
		}
	}
}

func TestBadLines(t *testing.T) {
	for _, line := range []string{"A: b", "=b", `A="b`, `A='b' c`, "two words=1", `"A=b"`, `'A=b'`} {
		got, bad := read(t, "X='1\n'\n"+line+"\nY=2")
		if !maps.Equal(got, vars{"X": "1\n", "Y": "2"}) || len(bad) != 1 || bad[0] != 3 {
			t.Errorf("%q gave %q and bad lines %v, want X, Y and line 3", line, got, bad)
		}
	}
}

func TestExpansionIsBounded(t *testing.T) {
	for doublings, refused := range map[int]bool{10: false, 60: true} {
		err := Expand(Parse("A=x\n"+strings.Repeat("A=${A}${A}\n", doublings)), nil)
		if (err != nil) != refused {
			t.Errorf("%d doublings gave %v", doublings, err)
		}
	}
}

func TestSetKeepsTheRestOfTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "A=new\n",
		"B=1":                        "B=1\nA=new\n",
		"# x\nexport A='1\n2' # y\n": "# x\nexport A=new # y\n",
		"A= # y\n":                   "A=new # y\n",
		"A=1\nB=A=1\nA=2\n":          "A=new\nB=A=1\nA=new\n",
	} {
		if got, err := Set(text, "A", "new"); got != want || err != nil {
			t.Errorf("%q became %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestAnyValueRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", " ", "#", "=", `"`, "'", `\`, "n", "\n", "\r", "\t", "$", "{", "}", "${OUTER}", ":-", "é", "\u00a0"}
	const around = "BEFORE='1'\nA=old # note\nAFTER=\"2\"\n"
	for range 2000 {
		var value strings.Builder
		for range random.IntN(8) {
			value.WriteString(pieces[random.IntN(len(pieces))])
		}
		text, err := Set(around, "A", value.String())
		if got, _ := read(t, text); err != nil || !maps.Equal(got, vars{"BEFORE": "1", "A": value.String(), "AFTER": "2"}) {
			t.Fatalf("%q was written as %q, %v and read as %q", &value, text, err, got)
		}
	}
}
