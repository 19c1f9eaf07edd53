package secrets

import (
	"strings"
	"testing"
)

func TestRestore(t *testing.T) {
	const one, two, pem = "canary-0001", "canary-0002", "BEGIN\ncanary-0003\nEND"
	k := keeperOf(one, two, pem)
	const refused = "refused"
	for _, test := range []struct{ original, edited, want string }{
		{"a: " + one + "\nb: 1\n", "b: 2\r\na: #\r\n", "b: 2\r\na: " + one + "\r\n"},
		{"a: " + one + " " + two, "new\na: # #\n", "new\na: " + one + " " + two + "\n"},
		{"key: " + pem + ";\nb: 1", "key: #;\nb: 2", "key: " + pem + ";\nb: 2"},
		{"a: " + one + "\na: " + one, "a: #", "a: " + one},
		{"a: " + one + "\nsay " + Mask, "say #", "say " + Mask},
		{"no secret", "about #", "about " + Mask},
		{"a: " + one, "b: #", refused},
		{"a: " + one + "\na: " + two + "\na: " + one, "a: #", refused},
	} {
		got, err := k.Restore(test.original, strings.ReplaceAll(test.edited, "#", Mask))
		if err != nil {
			got = refused
		}
		if got != test.want {
			t.Errorf("%q edited to %q: got %q, %v", test.original, test.edited, got, err)
		}
	}
}
