//go:build linux

package jailenv

import (
	"os"
	"strings"
	"testing"
)

// The fixture checks that the canary is in no copy. The control is what the copy does hold.
func TestRegistrySettings(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ source, text, copy, want string }{
		{source: ".npmrc",
			text: "\ufeffregistry=https://${HOST}/npm/ ; CANARY\r\n@acme:registry=https://me:CANARY@acme.invalid/\r\n" +
				"//acme.invalid/:_authToken=CANARY\r\n_auth=CANARY\r\nprefix=/x\r\nproxy=http://proxy.invalid\r\n",
			want: "registry=https://host.invalid/npm/\n@acme:registry=https://acme.invalid/\n" +
				"prefix=JAIL/.npm-global\n"},
		{source: ".yarnrc", text: "registry \"https://y.invalid\"\n\"//y.invalid/:_authToken\" \"CANARY\"\n",
			want: "\"registry\" \"https://y.invalid\"\n"},
		{source: ".yarnrc.yml",
			text: "npmAuthToken: CANARY\nnpmScopes:\n" +
				"  acme: {npmRegistryServer: 'https://y.invalid', npmAuthIdent: 'me:CANARY'}\n",
			want: "npmScopes:\n    acme:\n        npmRegistryServer: https://y.invalid\n"},
		{source: ".bunfig.toml",
			text: "[install.scopes]\nacme = {url = 'https://b.invalid', token = 'CANARY', username = 'me'}\n",
			want: "url = 'https://b.invalid'\n"},
		{source: ".pip/pip.conf", copy: ".config/pip/pip.conf",
			text: "[global]\nindex-url: https://CANARY@p.invalid/simple\n" +
				"extra_index_url =\n  https://p.invalid/CANARY/simple\n" +
				"  https://p.invalid/a?token=CANARY\nclient-cert = CANARY\n",
			want: "[global]\nindex-url=https://p.invalid/simple\n" +
				"extra_index_url=\n    https://p.invalid/token-removed/simple\n" +
				"    https://p.invalid/a\n"},
		{source: ".config/uv/uv.toml", text: "[[index]]\nurl = 'https://me:CANARY@u.invalid'\npassword = 'CANARY'\n",
			want: "[[index]]\nurl = 'https://u.invalid'\n"},
		{source: ".condarc", text: "channels: ['https://c.invalid/t/ab-CANARY/acme']\n",
			want: "- https://c.invalid/t/token-removed/acme\n"},
		{source: ".cargo/config.toml",
			text: "[registries.acme]\nindex = 'sparse+https://c.invalid/'\ntoken = 'CANARY'\n[env]\nA = 'CANARY'\n",
			want: "[registries.acme]\nindex = 'sparse+https://c.invalid/'\n"},
		{source: ".config/go/env",
			text: "GOPROXY=https://g.invalid,https://me:CANARY@h.invalid|direct\nGOAUTH=CANARY\nGOCACHE=/x\n",
			want: "GOPROXY=https://g.invalid,https://h.invalid|direct\n"},
		{source: ".gradle/gradle.properties", text: "org.gradle.parallel=true\nnexusLogin=CANARY\n",
			want: "org.gradle.parallel=true\n"},
		{source: ".gradle/init.d/mirror.gradle", text: "maven { url 'https://m.invalid' }\n",
			want: "https://m.invalid"},
		{source: ".gradle/init.gradle", text: "maven { credentials { pass 'CANARY' } }\n"},
		{source: ".m2/settings.xml",
			text: `<?xml version="1.0" encoding="ISO-8859-1"?><settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
				<servers><server><password>CANARY</password></server></servers>
				<profiles><profile><id>a</id><properties><a>CANARY</a></properties></profile></profiles>
				<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf>
				<url>https://me:CANARY@m.invalid</url></mirror></mirrors></settings>`,
			want: "<url>https://m.invalid</url>"},
		{source: ".config/mise/config.toml", text: "[tools]\nnode = '22'\n[env]\nA = 'CANARY'\n",
			want: "node = '22'\n"},
	} {
		t.Run(test.source, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "file "+test.source, "HOST=host.invalid")
			if err := os.WriteFile(f.home+"/"+test.source, []byte(strings.ReplaceAll(test.text, "CANARY", canary)),
				0o600); err != nil {
				t.Fatal(err)
			}
			env := f.prepare()
			if test.copy == "" {
				test.copy = test.source
			}
			if got := f.inside(test.copy); !strings.Contains(got,
				test.want) || (test.want == "") != (env.Notices != nil) {
				t.Errorf("got %q and the notices %q, want %q", got, env.Notices, test.want)
			}
		})
	}
}

func TestFaultyFilesAreNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `text .cargo/config.toml "token = $CANARY"; printf '[user]\nname = "open\n' >.gitconfig
		text .m2/settings.xml '<settings>'; mkfifo .npmrc; link "$HOME/work/pip.conf" .pip/pip.conf`)
	got := f.short(strings.Join(f.prepare().Notices, "\n"))
	for _, want := range []string{
		"~/.gitconfig is not applied in the jail: line 2", "~/.cargo/config.toml is not applied",
		"~/.m2/settings.xml is not",
		"~/.pip/pip.conf is not applied in the jail, since commands can change it",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in %q", want, got)
		}
	}
}

func TestURLsLoseOnlyCredentials(t *testing.T) {
	t.Parallel()
	for url, want := range map[string]string{
		"https://me:p@ss/w#rd@a.invalid/x":                 "https://a.invalid/x",
		"https://me:a,b@a.invalid/x":                       "https://a.invalid/x",
		"https://me:pw/@a.invalid/x":                       "https://a.invalid/x",
		"https://me:pw@a.invalid/npm/@acme/":               "https://a.invalid/npm/@acme/",
		"https://a.invalid/basic/glpat-" + canary + canary: "https://a.invalid/basic/token-removed",
		"ssh://me:pw@a.invalid/index":                      "ssh://a.invalid/index",

		"ssh://git@a.invalid/index": "", "https://a.invalid:8443/npm/@acme/": "", "file:///srv/a@b": "",
		"https://a.invalid/artifactory/api/npm/npm-virtual-2024/": "", "https://a.invalid/internalrepository/": "",
	} {
		if want == "" {
			want = url
		}
		if got := withoutURLCredentials(url); got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

func TestGoCacheNeverAnswersForAProxy(t *testing.T) {
	t.Parallel()
	for proxies, want := range map[string]string{
		"https://a,direct": "https://a|CACHE,direct", "https://a": "https://a|CACHE", "direct": "direct",
		"off": "CACHE,off",
	} {
		if got := withGoCache(proxies, "CACHE", true); got != want {
			t.Errorf("%s: got %s, want %s", proxies, got, want)
		}
	}

	f := newFixture(t, "program bin/go; file go/pkg/mod/cache/download/a; text .config/go/env GOPRIVATE=acme.invalid",
		"PATH=~/bin")
	for host, want := range map[string]string{
		"other.invalid":    "GOPROXY=file://~/go/pkg/mod/cache/download,off\n",
		"proxy.golang.org": "GOPROXY=https://proxy.golang.org|file://~/go/pkg/mod/cache/download,direct\n",
	} {
		f.in.Hosts = []string{host}
		f.prepare()
		got := f.inside(".config/go/env")
		if !strings.Contains(got, want) || strings.Contains(got, "GONOPROXY=none") != (host == "other.invalid") {
			t.Errorf("with %s allowed: got %q", host, got)
		}
	}
}

func TestFilesAboveProjects(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `text .cargo/config.toml "[net]"; text .yarnrc.yml "npmAuthToken: plain"
		printf '[env]\nA = "b"\n' | put .config/mise/config.toml`)
	f.expect(f.prepare(), "", ".cargo/config.toml")
	f.in.Full = false
	env := f.prepare()
	f.expect(env, ".cargo/config.toml", ".yarnrc.yml .config/mise/config.toml")
	if len(env.Notices) != 2 {
		t.Errorf("got the notices %q", env.Notices)
	}
}
