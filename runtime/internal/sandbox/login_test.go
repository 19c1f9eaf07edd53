package sandbox

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestMergePaths(t *testing.T) {
	for _, c := range []struct{ own, login, want string }{
		{"/usr/bin:/bin", "/me:/usr/bin:/bin:/snap", "/me:/usr/bin:/bin:/snap"},
		{"/usr/bin:/brew", "/brew:/usr/bin", "/brew:/usr/bin"},
		{"/venv:/local:/sbin:/bin:/late", "/me:/sbin:/local:/bin", "/me:/venv:/sbin:/local:/bin:/late"},
		{"/bin", "", "/bin"},
		{"/bin", "/me::", "/me:/bin"},
	} {
		if got := mergePaths(c.own, c.login); got != c.want {
			t.Errorf("%s and %s give %s, want %s", c.own, c.login, got, c.want)
		}
	}
}

func TestLoginKeepsOnlyPlainChanges(t *testing.T) {
	records := []string{
		"SAME=1", "JAVA_HOME=/nix/store/0c3y9sz5vb3k7d1n8w2q4r6m0x/jdk", "EMPTY=", "OPTS=-Xmx2g\n-ea", "PROXY=http://proxy:3128",
		"MY_TOKEN=x", "DB=postgres://me:hunter2@db/x", "ODD=f3a9c07be1d24468a5b0c9d8", "FLAGS=--password=hunter2", "COPY=known",
		"REDISCLI_AUTH=x", "SENTRY=https://key@host/1",
		"A_LARGE=" + strings.Repeat("x ", maxLoginSize), "BASH_ENV=/x", "SHELLOPTS=errexit", "a;id;b=1", "1A=1", "end",
	}
	after, complete := parseLogin("noise<"+strings.Join(records, "\x00more noise<")+"\x00", "<")
	kept, notices := loginChanges(map[string]string{"SAME": "1"}, after, func(s string) bool { return strings.Contains(s, "known") })
	if got := strings.Join(slices.Sorted(maps.Keys(kept)), " "); !complete || got != "EMPTY JAVA_HOME OPTS PROXY" {
		t.Errorf("kept %s", got)
	}
	if len(notices) != 2 || !strings.Contains(notices[0], "COPY, DB, FLAGS, MY_TOKEN, ODD, REDISCLI_AUTH, SENTRY;") || !strings.Contains(notices[1], "A_LARGE") {
		t.Errorf("got notices %q", notices)
	}
	if _, complete := parseLogin("<A=1\x00<end", "<"); complete {
		t.Error("a listing that was cut short counts as complete")
	}
}
