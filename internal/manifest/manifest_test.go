package manifest

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plaintext"
)

const (
	head = "name: acme\nversion: 1.0.0\nkind: backend\nabi: 1\ntransport: duplex\n"

	network = head + `settings:
  url: {type: url, default: "https://API.acme.example:443/api/"}
  ca: {type: string}
capabilities:
  http:
    - origin: "{url}"
      allow: ["POST /v1/boxes/*/exec"]
      credential: {env: ACME_TOKEN, header: Authorization, prefix: "Bearer "}
      ca: "{ca}"
      reason: Runs commands
  websocket:
    - {origin: "wss://logs.acme.example", allow: ["GET /logs"], credential: {env: ACME_KEY, header: X-Key}, reason: Follows logs}
`

	keeping = head + `capabilities:
  http:
    - origin: https://api.acme.example
      allow: [POST /boxes, GET /boxes/*]
      credential: {env: ACME_TOKEN, header: X-Key}
      secrets: [token]
      keep_from: [POST /boxes]
      headers: {X-Version: "2"}
      reason: Makes boxes
    - {origin: "https://run.acme.example", allow: [POST /run], reason: Runs commands}
  websocket:
    - {origin: "wss://run.acme.example", allow: [GET /logs], headers: {Authorization: "Bearer {box.token}"}, reason: Follows logs}
`

	process = head + `settings:
  image: {type: string, default: debian}
  other: {type: int, default: 1}
capabilities:
  process:
    programs: [apptainer, singularity]
    env: [APPTAINER_CACHEDIR]
    templates:
      start: [instance, start, "--memory={memory_mb}M", "--overlay={dir/overlay}", "{image}", "{sandbox}"]
      exec: [exec, "instance://{sandbox}", "{command}"]
    reason: Runs containers
`

	variable = `name: acme_box
short_name: acme
version: 1.0.0
kind: backend
abi: 1
transport: simple
settings:
  region: {type: string, env: ACME_REGION}
`

	confined = head + "flags: {is_remote: false, is_container: false}\ncapabilities:\n  confined: {reason: Runs commands}\n"
)

func parse(t *testing.T, text string) abi.Manifest {
	t.Helper()
	m, err := Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// Each manifest is valid until one piece of it is replaced.
var faults = []struct{ valid, old, replacement, words string }{
	{head, "acme", "Acme", "not a valid name"},
	{head, "backend", "tool", "kind must be"},
	{head, "duplex", "pigeon", "transport must be"},
	{head, "abi: 1", "abi: 2\nnovel: 1", "needs ABI 2"},
	{head, "abi: 1", "abi: 1\nflag: {}", "field flag not found"},
	{head, "abi: 1", "abi: 1\ndisplay_name: \"\\e[2J\"", "control characters"},
	{head, "abi: 1", "abi: 1\nflags: {strip_env_keys: [path]}", "commands need"},
	{head, "duplex\n", "duplex\n---\na: 1", "more than one document"},
	{head, "abi: 1", "abi: 1\n#" + strings.Repeat("x", maxSize), "larger than 64 KiB"},

	{process, "default: 1", "default: one", "not of type int"},
	{process, "default: 1", "default: 1.5", "not of type int"},
	{process, "default: debian", "default: [a]", "not of type string"},
	{process, "default: debian", `default: "\e[2J"`, "control characters"},
	{process, "int, default: 1", "list, default: [[a]]", "only strings"},
	{process, "int, default: 1", "map, default: {1: a}", "not of type map"},
	{process, "int, default: 1", "float, default: .inf", "not of type float"},
	{process, "int, default: 1", "url, default: nowhere", "not of type url"},
	{process, "type: int", "type: secret", "type must be"},
	{process, "name: acme", "name: docker_extra", "not this plugin's key"},

	{variable, "short_name: acme", "short_name: aws", "short_name must be"},
	{variable, "name: acme_box\nshort_name: acme", "name: vercel_box\nshort_name: vercel", "not this plugin's key"},
	{variable, "ACME_REGION", "AWS_REGION", "starts with ACME_"},
	{variable, "ACME_REGION", "ACME_region", "upper case"},
	{variable, "ACME_REGION", "ACME_TOKEN", "the plugin sees its settings"},
	{variable, "type: string", "type: list", "only a string or a url"},
	{network, "{type: string}", "{type: string}\n  id: {type: string, env: ACME_KEY}", "the plugin sees its settings"},
	{process, "default: debian", "env: ACME_IMAGE", "cannot be combined with the process"},
	{process, `"{image}", "{sandbox}"`, `"<", "a={nothing}"`, "neither a setting nor"},

	{network, "https://API", "http://API", "must be https"},
	{network, "wss://logs", "ws://logs", "must be https"},
	{network, "wss://logs", "wss://*", "without wildcards"},
	{network, "wss://logs", "wss://me:pw@logs", "user or password"},
	{network, "wss://logs", "wss://{url}", "one placeholder"},
	{network, "/api/", "/api/../", ".. segment"},
	{network, "/api/", "/api?a=b", "query"},
	{network, `"{url}"`, `"{ca}"`, "setting of type url"},
	{network, `"{url}"`, `"{}"`, "origin"},
	{network, `["GET /logs"]`, "[]", "allow must list"},
	{network, "GET /logs", "POST /logs", "opened with GET"},
	{network, "POST /v1", "TRACE /v1", "must be one of"},
	{network, "POST /v1", "POST v1", "starts with /"},
	{network, "/*/", "/**/", "a segment must be"},
	{network, "/*/", "/../", ".. segment"},
	{network, "/*/", "//", "empty segment"},
	{network, "ACME_TOKEN", "HOME", "commands need"},
	{network, "ACME_TOKEN", "acme_token", "upper case"},
	{network, "X-Key", "Host", "is the host's"},
	{network, "X-Key", "Proxy-Authorization", "is the host's"},
	{network, "X-Key", `"X Key"`, "header's name"},
	{network, "Bearer ", `a\r\nb`, "prefix"},
	{network, "{type: string}", "{type: string, default: /tmp/ca}", "no default"},
	{network, `"{ca}"`, "/tmp/ca", "ca must name"},
	{network, "Runs commands", "", "reason is missing"},
	{network, "capabilities:", "capabilities:\n  confined: {}", "can be combined"},
	{network, "capabilities:", "capabilities:\n  process: {}", "can be combined"},

	{keeping, "[token]", "[box.token]", "not a field's name"},
	{keeping, "[token]", "[_]", "not a field's name"},
	{keeping, "[token]", "[]", "keep_from needs secrets"},
	{keeping, "[token]", "[" + strings.Repeat("a,", maxSecrets) + "a]", "more than 16"},
	{keeping, "credential: {env: ACME_TOKEN, header: X-Key}", "", "needs a credential"},
	{keeping, "keep_from: [POST /boxes]", "keep_from: [PUT /boxes]", "not among the routes"},
	{keeping, "keep_from: [POST /boxes]", "", "no origin has keep_from"},
	{keeping, "[POST /run],", "[POST /run], keep_from: [POST /run],", "only one origin"},
	{keeping, "[GET /logs],", "[GET /logs], secrets: [token],", "only an http origin"},
	{keeping, "X-Version", "x_key", "set twice"},
	{keeping, "X-Version", "Host", "is the host's"},
	{keeping, "X-Version", `"X Version"`, "not a header's name"},
	{keeping, `"2"`, `"2\r\nX: y"`, "control characters"},
	{keeping, "{box.token}", "{box.token} and more", "may end in one placeholder"},
	{keeping, "{box.token}", "{a}{b}", "may end in one placeholder"},
	{keeping, "{box.token}", "{box..token}", "may end in one placeholder"},
	{keeping, "{box.token}", "{}", "may end in one placeholder"},
	{keeping, "{box.token}", "somebody-elses", "says who is asking"},

	{process, "capabilities:", "capabilities:\n  confined: {}", "cannot be combined"},
	{process, "duplex", "simple", `needs transport "duplex"`},
	{process, "singularity", "bash", "shell or an interpreter"},
	{process, "singularity", "Python3.13", "shell or an interpreter"},
	{process, "singularity", "env", "shell or an interpreter"},
	{process, "singularity", "ld-linux-x86-64.so.2", "shell or an interpreter"},
	{process, "singularity", "./boxer", "bare name"},
	{process, "singularity", `"{image}"`, "bare name"},
	{process, "APPTAINER_CACHEDIR", "GITHUB_TOKEN", "is a credential"},
	{process, "{image}", "{nothing}", "neither a setting nor"},
	{process, "dir/overlay", "dir/..", "neither a setting nor"},
	{process, `"{image}"`, `"-{image}"`, "after its ="},
	{process, "other:", "sandbox:", "is the host's"},
	{process, "string, default: debian", "map", "is a map"},
	{process, `, "{command}"`, "", "no template ends in {command}"},
	{process, "[exec,", `["\e[2J",`, "control characters"},

	{confined, "is_remote: false", "is_remote: true", "must be false"},
	{confined, "flags", "settings: {write: {type: list}}\nflags", "belongs to the confined capability"},
}

func TestFaultsAreNamed(t *testing.T) {
	for _, fault := range faults {
		parse(t, fault.valid)
		_, err := Parse([]byte(strings.Replace(fault.valid, fault.old, fault.replacement, 1)))
		if err == nil || !strings.Contains(err.Error(), fault.words) {
			t.Errorf("%q for %q: got %v, want %q", plaintext.Cut(fault.replacement, 50), fault.old, err, fault.words)
		}
	}
}

func TestFileAsAnEditorSavesIt(t *testing.T) {
	if diff := cmp.Diff(parse(t, network), parse(t, "\ufeff"+strings.ReplaceAll(network, "\n", "\r\n\r\n"))); diff != "" {
		t.Error(diff)
	}
}

func TestWhatAGrantRecords(t *testing.T) {
	m := parse(t, network)
	if got := Credentials(m); !slices.Equal(got, []string{"ACME_KEY", "ACME_TOKEN"}) {
		t.Errorf("the credentials are %q", got)
	}
	if diff := cmp.Diff([]Origin{
		{m.Capabilities.HTTP[0], "http", "url", "https://api.acme.example/api"},
		{m.Capabilities.WebSocket[0], "websocket", "", "https://logs.acme.example"},
	}, Origins(m)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(map[string]any{"image": "debian"}, TemplateDefaults(parse(t, process))); diff != "" {
		t.Error(diff)
	}
}

// Package config does not export its keys, so this reads them from its source.
func TestNoKeyOfHermboxCanBeClaimed(t *testing.T) {
	source, err := os.ReadFile("../config/keys.go")
	keys := regexp.MustCompile(`"terminal\.([a-z_]+)"`).FindAllStringSubmatch(string(source), -1)
	if len(keys) == 0 {
		t.Fatalf("no keys were found: %v", err)
	}
	for _, key := range keys {
		for i, letter := range key[1] {
			// An owner's name is reserved, so nobody else can have it.
			if plugin := key[1][:i]; letter == '_' && keyOwners[strings.Split(plugin, "_")[0]] != plugin &&
				!collides(abi.Manifest{Name: plugin}, key[1][i+1:]) {
				t.Errorf("a plugin named %s could claim %s", plugin, key[0])
			}
		}
	}
	if collides(abi.Manifest{Name: "singularity"}, "image") || collides(abi.Manifest{Name: "acme"}, "image") {
		t.Error("a backend is refused its own key")
	}
}

func FuzzParse(f *testing.F) {
	for _, fault := range faults {
		f.Add(fault.valid)
		f.Add(strings.Replace(fault.valid, fault.old, fault.replacement[:min(len(fault.replacement), 100)], 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		m, err := Parse([]byte(text))
		if err != nil {
			if message := err.Error(); plaintext.Line(message) != message || len(message) > 2000 {
				t.Errorf("the error is not one short line: %q", message)
			}
			return
		}
		encoded, err := json.Marshal(m)
		if err != nil || strings.Contains(strings.ReplaceAll(string(encoded), `\\`, ""), `\u001b`) {
			t.Errorf("the manifest is not plain, printable data: %s, %v", encoded, err)
		}
		for _, origin := range Origins(m) {
			if !strings.HasPrefix(origin.URL, "https://") && (origin.URL != "" || origin.Setting == "") {
				t.Errorf("the origin %q was accepted", origin.URL)
			}
		}
	})
}
