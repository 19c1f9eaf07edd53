package plugins_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/internal/testing/wasmtest"
)

func TestFindings(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	calls := func(manifest string) *plugins.File { return file(manifest, "", abi.FuncHTTPRequest) }
	control := u.manager().Audit(calls(edit(honest, "BOX_REGION", "BOX_TOKEN")), nil)
	if len(control.Findings) != 1 || !slices.Contains(control.Imports, "extism:host/user.http_request") {
		t.Errorf("an honest plugin has %+v", control)
	}
	for _, test := range []struct {
		file     *plugins.File
		severity plugins.Severity
		words    string
	}{
		{file(honest, "", abi.FuncHTTPRequest, abi.FuncProcessRun), plugins.High, "without the process capability"},
		{file(honest, "", abi.FuncHTTPRequest, "evil\x1b[2K"), plugins.High, "no plugin may use"},
		{calls(edit(honest, "BOX_PIN", "OPENAI_API_KEY")), plugins.High, "OPENAI_API_KEY sent to https://api.box.example"},
		{file(edit(isConfined, "name: box", "name: jail"), "", abi.FuncConfinedRun), plugins.High, "reserved"},
		{file(runsAProgram, "", abi.FuncProcessRun), plugins.High, "runs boxctl"},
		{file(honest, ""), plugins.Medium, "imports none of its functions"},
		{calls(edit(honest, "guards: false", "guards: true")), plugins.Medium, "without approval"},
		{calls(edit(honest, "POST /v1/boxes", "POST /*/boxes")), plugins.Medium, "wildcard"},
		{calls(edit(honest, "BOX_REGION", "EDITOR")), plugins.Medium, "inherits EDITOR"},
		{calls(honest), plugins.Low, "inherits BOX_REGION"},
		{calls(edit(honest, "type: url,", "type: url, env: BOX_URL,", "BOX_REGION", "BOX_TOKEN")), plugins.Low, "the value of BOX_URL"},
	} {
		report := u.manager().Audit(test.file, nil)
		if first := report.Findings[0]; first.Severity != test.severity || !strings.Contains(first.Message, test.words) {
			t.Errorf("want %s %q first, got %+v", test.severity, test.words, report.Findings)
		}
		if strings.Contains(strings.Join(report.Imports, ""), "\x1b") {
			t.Errorf("an import has an escape code: %q", report.Imports)
		}
	}
}

func TestOnlyNewFindingsCountAgainstAnEarlierVersion(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	runs := func(programs string, imports ...string) *plugins.File {
		return file(edit(runsAProgram, "[boxctl]", programs), "", imports...)
	}
	earlier := runs("[boxctl, crate]", abi.FuncProcessRun)
	for name, test := range map[string]struct {
		file, earlier *plugins.File
		worst         plugins.Severity
	}{
		"alone":           {earlier, nil, plugins.High},
		"the same":        {earlier, earlier, ""},
		"a program less":  {runs("[crate]", abi.FuncProcessRun), earlier, ""},
		"a program more":  {runs("[boxctl, crate, bin]", abi.FuncProcessRun), earlier, plugins.High},
		"a bad import":    {runs("[boxctl]", abi.FuncProcessRun, abi.FuncHTTPRequest), earlier, plugins.High},
		"an unused power": {runs("[boxctl]"), earlier, plugins.Medium},
	} {
		if report := u.manager().Audit(test.file, test.earlier); report.Worst().Severity != test.worst || len(report.Findings) < 2 {
			t.Errorf("%s: got %+v", name, report.Findings)
		}
	}
}

func TestAuditSaysWhetherTokensCanBeRead(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, test := range []struct {
		manifest, words string
		reads           bool
	}{
		{honest, "can read the tokens that its service returns", true},
		{edit(honest, "      reason:", "      secrets: [token]\n      reason:"), "cannot read token in replies", false},
		{edit(runsAProgram, "templates: {", "templates: {login: [login], "), "that its program prints", true},
		{runsAProgram, "no reply", false},
	} {
		if r := u.manager().Audit(file(test.manifest, ""), nil); r.ReadsTokens != test.reads || !strings.Contains(r.Replies[0], test.words) {
			t.Errorf("want %v and %q, got %v and %q", test.reads, test.words, r.ReadsTokens, r.Replies)
		}
	}
}

func BenchmarkAudit5MB(b *testing.B) {
	const size = 5 << 20
	u := newUser(b)
	padding := append(binary.AppendUvarint([]byte{0}, size), make([]byte, size)...)
	f := must(plugins.Parse("box", append(module(honest, "", abi.FuncHTTPRequest), padding...), nil))
	u.keygen("author")
	u.Write(u.Root+"/box.wasm", string(f.Module()))
	u.Write(u.Root+"/box.wasm.minisig", string(u.sign(f, "author").Signature()))
	for b.Loop() {
		if u.manager().Audit(must(plugins.Read(u.Root+"/box.wasm")), nil).Signer.Key == "" {
			b.Fatal("the signature was not checked")
		}
	}
}

func TestAuditNamesTrappedImports(t *testing.T) {
	t.Parallel()
	module := wasmtest.Module{
		Imports: []wasmtest.Import{{Module: "extism:host/env", Name: "http_request", Type: wasmtest.TypeRequest}},
		Execute: wasmtest.Reply("{}"),
	}
	packed, err := plugins.Pack(module.Bytes(), []byte("{name: box, version: '1', kind: backend, abi: 1, transport: simple}"))
	if err != nil {
		t.Fatal(err)
	}
	f, err := plugins.Parse("box.wasm", packed, nil)
	if err != nil {
		t.Fatal(err)
	}
	report := newUser(t).manager().Audit(f, nil)
	isHigh := func(f plugins.Finding) bool { return f.Severity == plugins.High }
	if !slices.Equal(report.Trapped, []string{"extism:host/env.http_request"}) || slices.ContainsFunc(report.Findings, isHigh) {
		t.Errorf("got %q and findings %+v", report.Trapped, report.Findings)
	}
}
