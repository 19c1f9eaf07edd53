package shell

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
)

type variables = map[string]Bytes

func holdsCanary(text string) bool {
	return strings.Contains(text, `can"ary$é`) || strings.Contains(text, "can'ary")
}

func TestStateSurvivesJSON(t *testing.T) {
	want := State{Dir: "/\xff\"\\", Variables: variables{"A": "$'\x01\n'", "GONE": unset}, Functions: "f () { 日本\xc0; }"}
	text, err := json.Marshal(want)
	var got State
	if err != nil || json.Unmarshal(text, &got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s became %+v: %v", text, got, err)
	}
}

func TestOnlyWhatACommandChangedIsApplied(t *testing.T) {
	given := State{Variables: variables{"OLD": `"1"`, "BACK": `"mine"`, "DROPPED": `"1"`}}
	change := given.change(report{
		inherited: values{exported: variables{"HOME": `"/h"`, "BACK": `"theirs"`, "FORWARDED": `"x"`}},
		final:     values{exported: variables{"OLD": `"1"`, "BACK": `"theirs"`, "FORWARDED": `"x"`, "NEW": `"2"`}},
	})
	latest := State{Variables: variables{"OLD": `"parallel"`, "BACK": `"mine"`, "DROPPED": `"1"`}, Functions: "parallel"}
	got, notices := change.Apply(latest, holdsCanary)
	want := State{Variables: variables{"OLD": `"parallel"`, "NEW": `"2"`, "HOME": unset}, Functions: "parallel"}
	if !reflect.DeepEqual(got, want) || notices != nil || change.Empty() {
		t.Errorf("got %+v and notices %q", got, notices)
	}
	if len(latest.Variables) != 3 || latest.Variables["BACK"] == "" {
		t.Errorf("the earlier state became %+v", latest)
	}
}

func TestSecretsAndBulkAreLeftOutWithANotice(t *testing.T) {
	for _, c := range []struct {
		report report
		notice string
	}{
		{report{final: values{exported: variables{"A": `"can\"ary\$é"`}}}, "holds a secret): A"},
		{report{final: values{exported: variables{"A": `$'\ncan"ary$\303\251'`}}}, "holds a secret): A"},
		{report{final: values{exported: variables{"A": Bytes(strings.Repeat("x", maxVariable))}}}, "larger than"},
		{report{final: values{unexported: variables{"a": `-a ([0]="can\"ary\$é")`}}}, "holds a secret): a"},
		{report{final: values{unexported: variables{"a": tooLarge}}}, "larger than"},
		{report{functions: `f () { echo 'can"ary$é'; }`}, "one holds a secret"},
		{report{functions: `f () { echo "can\"ary\$é"; }`}, "one holds a secret"},
		{report{functions: `alias a='echo "can'\''ary"'`}, "one holds a secret"},
		{report{functions: Bytes(strings.Repeat("x", maxFunctions+1))}, "together they pass"},
	} {
		c.report.final.exported = maps.Collect(maps.All(c.report.final.exported))
		c.report.final.exported["CONTROL"] = `"canary"`
		got, notices := State{}.change(c.report).Apply(State{}, holdsCanary)
		if len(got.Variables)+len(got.Unexported) != 1 || got.Variables["CONTROL"] == "" || got.Functions != "" || len(notices) != 1 || !strings.Contains(notices[0], c.notice) {
			t.Errorf("want a notice with %q; got %d variables and %q", c.notice, len(got.Variables), notices)
		}
	}
}

func TestStateStopsGrowing(t *testing.T) {
	var state State
	var notices []string
	for i := range 20 {
		r := report{final: values{exported: maps.Collect(maps.All(state.Variables))}}
		r.final.exported[fmt.Sprint("V", i)] = Bytes(strings.Repeat("x", maxVariables/10))
		state, notices = state.change(r).Apply(state, holdsCanary)
	}
	if len(state.Variables) != 9 || len(notices) != 1 {
		t.Errorf("%d variables were kept, with notices %q", len(state.Variables), notices)
	}
}

func TestLeftoversMakeRoomForALargerVariable(t *testing.T) {
	full := State{Unexported: variables{"small": `-- "1"`}}
	for i := range 12 {
		full.Unexported[fmt.Sprint("left", i)] = Bytes(strings.Repeat("x", 10_000))
	}
	r := report{final: values{unexported: maps.Clone(full.Unexported)}}
	r.final.unexported["fresh"] = Bytes(strings.Repeat("x", 20_000))
	got, notices := full.change(r).Apply(full, holdsCanary)
	if kept := got.Unexported; len(kept) != 13 || kept["fresh"] == "" || kept["small"] == "" || len(notices) != 1 {
		t.Errorf("%d variables were kept, with notices %q", len(kept), notices)
	}
}

func TestLeftoversMakeRoomForASmallVariable(t *testing.T) {
	full := State{Unexported: variables{
		"big": Bytes(strings.Repeat("x", maxVariable-3)), "rest": Bytes(strings.Repeat("x", maxUnexported-maxVariable-4)),
	}}
	r := report{final: values{unexported: maps.Clone(full.Unexported)}}
	r.final.unexported["small"] = `-- "1"`
	got, notices := full.change(r).Apply(full, holdsCanary)
	if len(got.Unexported) != 2 || got.Unexported["small"] == "" || len(notices) != 1 || !strings.HasSuffix(notices[0], ": big") {
		t.Errorf("%d variables were kept, with notices %q", len(got.Unexported), notices)
	}
}
