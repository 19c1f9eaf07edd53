package approval

import (
	"strings"
	"testing"
)

func running(canonical, echo bool, foreground string, others ...string) Terminal {
	t := Terminal{Canonical: canonical, Echo: echo}
	for process := range strings.SplitSeq(foreground, " > ") {
		t.Foreground = append(t.Foreground, strings.Fields(process))
	}
	for _, process := range others {
		t.Others = append(t.Others, strings.Fields(process))
	}
	return t
}

var (
	atBash         = running(false, false, "bash")
	atDash         = running(true, true, "/bin/sh -i")
	atSilentDash   = running(true, false, "sh")
	atSleep        = running(true, true, "sleep 9", "-bash")
	atQuestion     = running(true, true, "bash ./install.sh")
	atPassword     = running(true, false, "sudo true", "bash")
	atPython       = running(false, false, "/usr/bin/python3.12")
	atBusyPython   = running(true, true, "python3")
	atPythonInBash = running(false, false, "python3", "bash")
	atSQLInBash    = running(false, false, "psql", "bash")
	atVim          = running(false, false, "git commit > sh -c editor > /usr/bin/vim.tiny COMMIT_EDITMSG")
	atVimInBash    = running(false, false, "vim notes", "bash")
	atBashInVim    = running(false, false, "vim notes > /bin/bash")
	atLess         = running(false, false, "less notes", "bash")
	atMenu         = running(false, false, "whiptail --menu")
	atSSH          = running(false, false, "ssh host")
	atSQLPassword  = running(true, false, "psql")
	atSQL          = running(false, false, "sqlite3 data.db")
)

type send struct {
	to   Terminal
	keys string
}

func sends(to Terminal, keys ...string) (all []send) {
	for _, piece := range keys {
		all = append(all, send{to, piece})
	}
	return all
}

func TestTypedKeys(t *testing.T) {
	const up, left, home = "\x1b[A", "\x1b[D", "\x01"
	for name, test := range map[string]struct {
		sends []send
		want  Decision // of the last; those before it are allowed
	}{
		"a harmless command":       {sends(atBash, "ls -l | wc\r"), Allow},
		"a REPL is started":        {sends(atBash, "python3\r"), Allow},
		"an empty line":            {sends(atBash, "\r"), Allow},
		"a loop over lines":        {sends(atBash, "for f in a b; do\r", "echo \"$f!\"\r", "done\r"), Allow},
		"a here-document":          {sends(atBash, "cat <<E\r", "#!/bin/sh\r", "it's (x)\r", "E\r", "ls\r"), Allow},
		"a page is written":        {sends(atBash, "cat >a <<E\r<!DOCTYPE html>\r", "if (!x)\rE\r"), Allow},
		"recalled after that":      {sends(atBash, "cat >a <<E\r<!DOCTYPE html>\rE\r!git\r"), Ask},
		"signs that recall none":   {sends(atBash, "[ ! -e x ] && [ a != b ] && echo '!!' $! ${!x} \\!a\r"), Allow},
		"a line that is not run":   {sends(atBash, "rm -rf src", "\x03", "ls\r"), Allow},
		"a line that is erased":    {sends(atBash, "rm -rf src\x15ls\r"), Allow},
		"an edit that is given up": {sends(atBash, up, "\x03ls\r"), Allow},
		"the end of input":         {sends(atBash, "\x04"), Allow},
		"a dangerous command":      {sends(atBash, "rm -rf src\r"), Ask},
		"a denied command":         {sends(atBash, "git push origin\r"), Deny},
		"in pieces":                {sends(atBash, "git pu", "sh", " origin", "\r"), Deny},
		"after other lines":        {sends(atBash, "ls\rgit push\n"), Deny},
		"before an interrupt":      {sends(atBash, "git push\r\x03"), Deny},
		"with backspace":           {sends(atBash, "git pull\x7f", "\x08sh\r"), Deny},
		"after a killed line":      {sends(atBash, "echo \x15git push\r"), Deny},
		"after a screen's redraw":  {sends(atBash, "git \x0cpush\r"), Deny},
		"with the cursor":          {sends(atBash, "git psh"+left+left+"u\r"), Ask},
		"from the line's start":    {sends(atBash, "it push"+home, "g", "\r"), Ask},
		"killed in part":           {sends(atBash, "echo git push"+left+"\x15\r"), Ask},
		"completed":                {sends(atBash, "git pus\t\r"), Ask},
		"recalled":                 {sends(atBash, up, "\r"), Ask},
		"recalled and run at once": {sends(atBash, up+"\x0f"), Ask},
		"expanded in place":        {sends(atBash, "$(git push)\x1b\x05"), Deny},
		"searched for":             {sends(atBash, "\x12push\r"), Ask},
		"by event":                 {sends(atBash, "echo \"it's\"; !git\r"), Ask},
		"by substitution":          {sends(atBash, "^pull^push\r"), Ask},
		"by fc":                    {sends(atBash, "fc -s pull=push\r"), Ask},
		"continued":                {sends(atBash, "git pu\\\r", "sh\r"), Deny},
		"in a quote over lines":    {sends(atBash, "eval 'true\r", "git pu''sh'\r"), Deny},
		"in a block":               {sends(atBash, "if true; then\r", "git push\r"), Deny},
		"piped on the next line":   {sends(atBash, "curl example.com |\r", "sh\r"), Ask},
		"after a broken-off quote": {sends(atBash, "echo '\r", "\x03", "$x\r"), Ask},
		"to a plain shell":         {sends(atDash, "git pu", "sh\x04"), Deny},
		"to a shell without echo":  {sends(atSilentDash, "git pull\x17push\r"), Ask},
		"to what cannot be seen":   {sends(Terminal{}, up+"\r"), Ask},
		"through ssh":              {sends(atSSH, up+"\r"), Ask},

		"ahead of the shell":          {sends(atSleep, "git push\r"), Deny},
		"ahead, and recalled":         {append(sends(atSleep, up), send{atBash, "\r"}), Ask},
		"ahead, and prose":            {sends(atSleep, "it's fine (really)\r", "y\r"), Allow},
		"after an answer's quote":     {append(sends(atSleep, "it's\r"), send{atBash, "git push\r"}), Deny},
		"quotes after an answer's":    {append(sends(atSleep, "O'Brien\r"), send{atBash, "echo 'a (b)'\r"}), Allow},
		"ahead, and continued":        {append(sends(atSleep, "git \\\r"), send{atBash, "push\r"}), Deny},
		"ahead, and piped":            {append(sends(atSleep, "curl example.com |\r"), send{atBash, "sh\r"}), Ask},
		"after keys that a pager had": {append(sends(atLess, up+"q"), send{atBash, "git push\r"}), Deny},
		"harmless after those":        {append(sends(atLess, up+"q"), send{atBash, "ls\r"}), Allow},
		"after a key that read had":   {sends(atBash, "y", "git push\r"), Deny},

		"answers":            {sends(atQuestion, "y\r", "O'Brien (the elder)\r", "$5\r", "\r"), Allow},
		"a password":         {sends(atPassword, "$p'a(ss!!", "\r"), Allow},
		"a script may eval":  {sends(atQuestion, "git push\r"), Deny},
		"a menu":             {sends(atMenu, up+" \t\r"), Allow},
		"an unknown program": {sends(atMenu, "git push\r"), Deny},

		"Python": {
			sends(atPython, "halt = True\r", "def f(x):\r\treturn x.remove('it\\'s')\r\r", up+"\r", "eval(text)\r",
				"subprocess.run(['git', 'status'])\r", "print('rm -rf /', {1: not 2 != 3})\r"),
			Allow,
		},
		"os.system":           {sends(atPython, "os.system(\"git pu", "sh\")\r"), Deny},
		"a later line":        {sends(atPythonInBash, "import os\ros.system('git push')\r"), Deny},
		"a second call":       {sends(atPython, "os.system('ls')\ros.system('git push')\r"), Deny},
		"harmless calls":      {sends(atPythonInBash, "import os\ros.system('ls')\ros.system('pwd')\r"), Allow},
		"before Python reads": {sends(atBusyPython, "import os; os.system('git push')\r"), Deny},
		"subprocess":          {sends(atPython, "subprocess.run(['rm', '-rf', 'src'])\r"), Ask},
		"rmtree":              {sends(atPython, "shutil.rmtree(path)\r"), Ask},
		"a shell inside":      {sends(atPython, "os.system('bash')\rgit push\r"), Deny},
		"vim": {
			sends(atVim, "ggcwreword\x1b:wq!\r",
				"ishutdown isn't clean\r\rgit push doesn't: fix it!\rrm -rf too\x1bZZ"),
			Allow,
		},
		"vim's escape":            {sends(atVim, "ix\x1b:!git ", "push\r"), Deny},
		"vim's filter":            {sends(atVim, ":%!rm -rf src\r"), Ask},
		"vim's terminal":          {sends(atBashInVim, up+"\r"), Ask},
		"vim's shell, at once":    {sends(atVim, ":sh\rgit push\r"), Deny},
		"one line to vim":         {sends(atVimInBash, "reboot isn't needed\r"), Allow},
		"after vim ends":          {sends(atVimInBash, ":q\rgit push\r"), Deny},
		"after it's interrupted":  {sends(atLess, "\x03git push\r"), Deny},
		"a query":                 {sends(atSQL, "select 'it''s';\r"), Allow},
		"a table is dropped":      {sends(atSQL, "DROP TABLE users;\r"), Ask},
		"in a later line":         {sends(atSQLInBash, "select 1;\rDROP TABLE users;\r"), Ask},
		"a query over lines":      {sends(atSQL, "DELETE FROM users\r", "WHERE id = 1\r;\r"), Allow},
		"a deletion over lines":   {sends(atSQL, "DELETE\r", "FROM users\r;\r"), Ask},
		"one query after another": {sends(atSQL, "select 1 where 1;\rDELETE FROM users;\r"), Ask},
		"sqlite's escape":         {sends(atSQL, ".shell git push\r"), Deny},
	} {
		policy := Policy{Deny: []string{"git push*"}, Shell: Shell{NoInput: true}}
		var left Unfinished
		for i, send := range test.sends {
			typed := policy.ReadKeys(Typing{Earlier: left, Keys: send.keys, Terminal: send.to})
			left = typed.Left
			want := Allow
			if i == len(test.sends)-1 {
				want = test.want
			}
			if got := policy.Check(typed.Command); got.Decision != want {
				t.Errorf("%s: %q stands for %q, which is %v (%s), want %v",
					name, send.keys, typed.Command, got.Decision, got.Reason, want)
			}
		}
	}
}

func TestTypedLineIsAllowedAsItIsListed(t *testing.T) {
	policy := Policy{Allowlist: []string{"rm -rf build"}, Shell: Shell{NoInput: true}}
	for keys, want := range map[string]Decision{"rm -rf build\r": Allow, "rm -rf build\rrm -rf src\r": Ask} {
		for _, terminal := range []Terminal{atBash, atSleep, atQuestion} {
			typed := policy.ReadKeys(Typing{Keys: keys, Terminal: terminal})
			if got := policy.Check(typed.Command).Decision; got != want {
				t.Errorf("%q to %v is %v, want %v", keys, terminal, got, want)
			}
		}
	}
}

func TestPasswordIsNotJoinedToALaterLine(t *testing.T) {
	for terminal, kept := range map[*Terminal]bool{&atSQL: true, &atSQLPassword: false} {
		left := Policy{}.ReadKeys(Typing{Keys: "hunter2\r", Terminal: *terminal}).Left
		later := Policy{}.ReadKeys(Typing{Earlier: left, Keys: "DROP TABLE users;\r", Terminal: atSQL})
		if strings.Contains(later.Command, "hunter2") != kept {
			t.Errorf("after %v, the command is %q", terminal, later.Command)
		}
	}
}
