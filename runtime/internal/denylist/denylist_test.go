package denylist

import "testing"

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		Places
		denied, allowed []string
	}{
		"a known home": {
			Places{Homes: []string{"/u/me"}},
			[]string{
				"/u/me/.ssh", "/u/me/.ssh/id", "/U/ME/.SSH/id", "/u/me/.ſſh/id", "/u/me/x/../.aws/config", "//u/me/.modal.toml", "~/.ssh/id",
				"/u/me/Library/Keychains/k", "/u/me/.hermes/auth.json", "/u/me/.hermes/hermbox/log", "/home/you/.ssh/id", "/Users/you/.hermes/config.yaml",
				"/w/.env", "/w/.env.local", "/w/prod.env", "/w/.netrc", "/w/.git-credentials", "/etc/passwd", "/dev/zero", "/root/a.png",
			},
			[]string{"/u/me/.sshx", "/u/me/a.png", "/u/me/.hermes/cache/images/a.png", "/w/.config/x", "/w/.env.example", "/w/config.yaml", "/etcetera", "/var/tmp/a"},
		},
		"an unknown home": {
			Places{OtherHomes: []string{"/root"}},
			[]string{"/w/.config/x", "/a/b/.ssh/id", "/a/.hermes/auth.json", "/root/a.png"},
			[]string{"/w/a.png", "~/a.png", "/a/.hermes/cache/images/a.png"},
		},
		"root":             {Places{Homes: []string{"/root"}}, []string{"/root/.ssh/id", "/root/.hermes/state.db"}, []string{"/root/a.png"}},
		"a service":        {Places{Homes: []string{"/var/lib/bot"}}, []string{"/var/lib/db/a", "/var/lib/bot/.ssh/id"}, []string{"/var/lib/bot/a"}},
		"a home of a liar": {Places{Homes: []string{"/etc", "/var/lib", "/"}}, []string{"/etc/shadow", "/var/lib/db/a", "/root/.ssh/id"}, nil},
		"allowed roots": {
			Places{Homes: []string{"/u"}, Closed: []string{"/managed"}, Allowed: []string{"/", "/var/log/app", "/proc/1", "/u/.ssh", "/managed/x", "/u/.hermes/hermbox/x"}},
			[]string{"/etc/shadow", "/var/log/auth", "/var/log/app/.env", "/proc/1/environ", "/u/.ssh/id", "/managed/x/a", "/u/.hermes/hermbox/x/a"},
			[]string{"/var/log/app/a"},
		},
		"a named profile with a jail": {
			Places{
				Homes: []string{"/home/u"}, OtherHomes: []string{"/home/u/.hermes/profiles/a/hermbox/s/home"},
				Profiles: []string{"/home/u/.hermes/profiles/a"}, Closed: []string{"/home/u/.hermes"}, Open: []string{"/home/u/.hermes/profiles/a/hermbox/s/home"},
			},
			[]string{
				"/home/u/.hermes/cache/images/a.png", "/home/u/.hermes/profiles/b/cache/images/a.png", "/home/u/.hermes/profiles/a/auth.json",
				"/home/u/.hermes/profiles/a/hermbox/s/sandbox.json", "/home/u/.hermes/profiles/a/hermbox/s/home/.ssh/id",
			},
			[]string{"/home/u/.hermes/profiles/a/cache/images/a.png", "/home/u/.hermes/profiles/a/hermbox/s/home/a.png"},
		},
	} {
		list := New(c.Places)
		for _, path := range c.denied {
			if list.Check(path) == nil {
				t.Errorf("%s: %s is allowed", name, path)
			}
		}
		for _, path := range c.allowed {
			if err := list.Check(path); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}
