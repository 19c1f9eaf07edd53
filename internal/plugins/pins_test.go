package plugins_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/plugins"
)

func TestPinsApplyAtEveryLoad(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	author, other := u.keygen("author"), u.keygen("other")
	f := u.sign(file(honest, "one"), "author")
	u.enable(f, yes)
	for _, test := range []struct{ pins, refusal string }{
		{"allow: [Box]", ""},
		{"allow: [other]", "not among those allowed"},
		{"allow: ['sha256:" + f.SHA256() + "']", ""},
		{"allow: []", "not among those allowed"},
		{"trusted_keys: [" + other + ", " + author + "]", ""},
		{"trusted_keys: [" + other + "]", "not trusted"},
		{"trusted_keys: []", "not trusted"},
		{"trusted_keys: [nonsense]", "not a minisign public key"},
		{"deny_capabilities: [process]", ""},
		{"deny_capabilities: [HTTP]", "needs the http capability"},
		{"deny_capabilities: [htpp]", `"htpp"`},
		{"", ""},
	} {
		u.pin(test.pins)
		if test.refusal == "" {
			u.meets("ran one")
			continue
		}
		key, _, _ := strings.Cut(test.pins, ":")
		words := []string{test.refusal, "plugins." + key, "managed " + u.Managed + "/config.yaml:1", "administrator"}
		u.meets(words...)
		fails(t, u.install(f, plugins.InstallOptions{}), words...)
		fails(t, u.manager().Enable(t.Context(), "box", yes), words...)
		if got := u.manager().List()[0].State; got != "refused" {
			t.Errorf("%s: list says %s", test.pins, got)
		}
		if result := u.exec("local", "echo fine"); result.Stdout != "fine\n" {
			t.Errorf("%s: local gave %+v", test.pins, result)
		}
	}
}

func TestRefusalNamesTheLayer(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enable(file(honest, "one"), yes)
	u.pin("deny_capabilities: [confined]")
	fails(t, u.exec("jail", "true").Error, "needs the confined capability", "administrator")
	u.Configure("plugins: {deny_capabilities: [http]}")
	u.meets("from "+u.Profile+"/config.yaml:1)", "change plugins.deny_capabilities")
	u.Configure("plugins: {allow: [box]}")
	u.pin("allow: [other]")
	u.meets("administrator")
}

func TestSignatures(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	author, other := u.keygen("author"), u.keygen("other")
	one, two := u.sign(file(honest, "one"), "author"), file(honest, "two")
	fails(t, u.install(must(plugins.Parse("box", two.Module(), one.Signature())), plugins.InstallOptions{}), "does not match")
	fails(t, u.install(must(plugins.Parse("box", two.Module(), []byte("rubbish"))), plugins.InstallOptions{}), "minisign's format")
	fails(t, u.install(one, plugins.InstallOptions{Key: other}), "not signed by")
	fails(t, u.install(two, plugins.InstallOptions{Key: author}), "not signed by")
	succeeds(t, u.install(one, plugins.InstallOptions{Key: u.Root + "/author.pub"}))

	saved := "\ufeff" + strings.ReplaceAll(string(one.Signature()), "\n", "\r\n") + "\r\n\r\n"
	u.enable(must(plugins.Parse("box", one.Module(), []byte(saved))), yes)
	fails(t, u.install(two, plugins.InstallOptions{}), "asks for more")
	fails(t, u.install(u.sign(two, "other"), plugins.InstallOptions{}), "asks for more")
	u.add(u.sign(two, "author"))
	u.meets("ran two")

	u.pin("trusted_keys: [" + author + "]")
	fails(t, u.install(two, plugins.InstallOptions{Consent: yes}), "is not signed, and must be")
	_, err := plugins.GenerateKey(u.Root+"/author.key", "")
	fails(t, err, "exists already")
}

func TestMinisignAgrees(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("minisign"); err != nil {
		t.Skip("minisign is not installed")
	}
	u := newUser(t)
	minisign := func(args ...string) {
		cmd := exec.Command("minisign", args...)
		cmd.Dir, cmd.Env = u.Root, u.Environ
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("minisign %q: %v\n%s", args, err, output)
		}
	}
	ours, f := u.keygen("ours"), file(honest, "")
	u.Write(u.Root+"/box.wasm", string(f.Module()))
	u.Write(u.Root+"/box.wasm.minisig", string(u.sign(f, "ours").Signature())+"\n")
	minisign("-V", "-m", "box.wasm", "-P", ours)

	minisign("-G", "-W", "-s", "theirs.key", "-p", "theirs.pub")
	succeeds(t, u.install(u.sign(f, "theirs"), plugins.InstallOptions{Key: u.Root + "/theirs.pub"}))
	succeeds(t, u.manager().Remove(t.Context(), "box"))
	succeeds(t, os.Remove(u.Root+"/box.wasm.minisig"))
	minisign("-S", "-m", "box.wasm", "-s", "theirs.key")
	theirs := must(plugins.Read(u.Root + "/box.wasm"))
	if signer := u.manager().Audit(theirs, nil).Signer; signer == nil || signer.Key != "" {
		t.Errorf("without the key, the signer is %+v", signer)
	}
	succeeds(t, u.install(theirs, plugins.InstallOptions{Key: u.Root + "/theirs.pub"}))
}
