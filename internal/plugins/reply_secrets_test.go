package plugins_test

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
)

func TestUpdateThatLoosensAReplysSecretsIsWider(t *testing.T) {
	t.Parallel()
	keeping := edit(honest, "      reason: Runs boxes\n", `      secrets: [token, key]
      keep_from: [POST /v1/boxes]
      reason: Runs boxes
    - {origin: "https://run.box.example", allow: [POST /run], headers: {X-Port: "22", X-Token: "{token}"}, reason: Runs}
`)
	const ownEntry = `    - {origin: "{url}", allow: [DELETE /v1/boxes/*], credential: {env: BOX_PIN, header: Authorization}, reason: Deletes}` + "\n"
	u := newUser(t)
	u.enable(file(keeping, "one"), yes)
	for want, manifest := range map[string]string{
		"can read key in the reply to http POST":     edit(keeping, "[token, key]", "[token]"),
		"can read token in the reply to http DELETE": edit(keeping, `, "DELETE /v1/boxes/*"`, "") + ownEntry,
		"has fields kept from DELETE":                edit(keeping, "[POST /v1/boxes]", "[POST /v1/boxes, DELETE /v1/boxes/*]"),
		`other.example, sending "X-Port: 22"`:        edit(keeping, "run.box.example", "other.example"),
		`run.box.example, sending "X-Token`:          edit(keeping, `X-Port: "22", `, ""),
		`"X-Token: {key}"`:                           edit(keeping, "{token}", "{key}"),
	} {
		update := file(manifest, "two")
		if wider := u.manager().Audit(update, file(keeping, "one")).Changes.Wider; !strings.Contains(strings.Join(wider, "\n"), want) {
			t.Errorf("want %s, got %q", want, wider)
		}
		fails(t, u.install(update, plugins.InstallOptions{}), "asks for more")
	}
	succeeds(t, u.install(file(edit(keeping, "[token, key]", "[token, key, pin]"), "two"), plugins.InstallOptions{}))
	u.meets("ran two")
}
