package changes

import "testing"

func TestWhoseAChangeIs(t *testing.T) {
	t.Parallel()
	list := func(kind Kind, session string) []*writer { return []*writer{{Kind: kind, Session: session}} }
	for name, test := range map[string]struct {
		writers writers
		want    Kind
	}{
		"nothing at work":           {writers{}, ""},
		"one command":               {writers{calls: list(Command, "a")}, Command},
		"two of one session":        {writers{calls: append(list(Command, "a"), list(Write, "a")...)}, Command},
		"two sessions":              {writers{calls: append(list(Command, "a"), list(Command, "b")...)}, Shared},
		"beside a person's shell":   {writers{calls: append(list(Command, "a"), list(Run, "a")...)}, Shared},
		"beside its own job":        {writers{calls: list(Command, "a"), background: list(Job, "a")}, Command},
		"beside another's job":      {writers{calls: list(Command, "a"), background: list(Job, "b")}, Shared},
		"beside an unknown process": {writers{calls: list(Command, "a"), background: list(Background, "")}, Shared},
		"a job that goes on":        {writers{background: list(Job, "a")}, Background},
		"a job that has ended":      {writers{ended: list(Job, "a")}, Job},
		"one of two jobs has ended": {writers{ended: list(Job, "a"), background: list(Job, "a")}, Background},
		"a process that has ended":  {writers{ended: list(Background, "a")}, Background},
		"two sessions' jobs ended":  {writers{ended: append(list(Job, "a"), list(Job, "b")...)}, Shared},
	} {
		if got := Kind(test.writers.cause().Kind); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
