package conformance

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

const (
	// slow is a filter that prints nothing until well after its shell has ended.
	slow = `sleep 0.6; cat`
	// server writes its pid to a file, and runs for longer than any call may take.
	server = `sh -c 'echo $$ >$$.pid; exec sleep 300'`
)

func filterCases() []Case {
	return []Case{
		{"output through a process substitution arrives whole", func(p *probe) {
			p.allGive(0, numbers(), "", false,
				`exec > >(while read l; do echo "$(date +%T) $l"; done | cut -d' ' -f2); seq 200`,
				`exec > >(while read l; do read n <<<"$l"; sleep 0.003; echo "$n"; done); seq 200`,
				`printf '%s\n' {1..200} > >(`+slow+`)`,
				`seq 200 > >(all=$(cat); sleep 0.6; echo "$all")`,
				`seq 200 | tee >(`+slow+`) >/dev/null`,
			)
		}},
		{"a process substitution may be nested, on stderr or in a script", func(p *probe) {
			p.prints(`echo 'exec > >(`+slow+`); seq 200' >build.sh`, "")
			p.allGive(0, numbers(), "", false,
				`seq 200 > >(tee >(`+slow+`) >/dev/null 2>&1)`,
				`exec > >(`+slow+`); exec > >(sort -n); seq 200 -1 1`,
				`bash build.sh`,
				`timeout 60 bash build.sh`,
			)
			p.allGive(0, "", numbers(), false, `{ seq 200 >&2; } 2> >({ `+slow+`; } >&2)`)
		}},
		{"a process substitution is awaited however the shell ends", func(p *probe) {
			p.allGive(3, numbers(), "", false,
				`exec > >(`+slow+`); seq 200; exit 3`,
				`set -e; exec > >(`+slow+`); seq 200; (exit 3); echo more`,
				`exec > >(`+slow+`); seq 200; exec sh -c 'exit 3'`,
			)
			result := p.exec(runtime.Command{Text: `cat > >(` + slow + `)`, Stdin: strings.NewReader("given\n")})
			p.require(result.Stdout == "given\n" && !isHeld(result), "%s", describe(result))
		}},
		{"a process substitution that never ends is killed at the timeout", func(p *probe) {
			result := p.exec(runtime.Command{Timeout: 2 * time.Second, Text: `echo part > >(cat; ` + server + `)`})
			p.require(result.Status == runtime.StatusTimeout && result.Stdout == "part\n" && !isHeld(result),
				"%s", describe(result))
			p.prints(`test -s *.pid && { `+running+`; }`, "")
		}},
		{"an interrupt ends the wait for a process substitution", func(p *probe) {
			interrupted := *p
			var interrupt context.CancelFunc
			interrupted.ctx, interrupt = context.WithCancel(p.ctx)
			defer interrupt()
			done := make(chan runtime.Result, 1)
			go func() { done <- interrupted.run(`echo part > >(` + slow + `; ` + server + `)`) }()
			p.awaitServers(1)
			interrupt()
			result := <-done
			p.require(result.Status == runtime.StatusInterrupted && result.Stdout == "part\n", "%s", describe(result))
			p.prints(running, "")
		}},
		{"a job's output through a process substitution arrives whole", func(p *probe) {
			id := p.startJob(`exec > >(`+slow+`); seq 200; exit 3`, 0)
			p.jobEnds(id, "exited", 3)
			log := p.jobLog(id, false)
			p.require(log == numbers(), "the log is %.200q", log)
		}},
		{"a server that holds the output is left running, with a notice", func(p *probe) {
			p.leaveServers("",
				server+` &`,
				`(nohup `+server+` &)`,
				server+` | tee log &`,
				server+` > >(tee log) &`,
			)
		}},
		{"a server is not taken for a process substitution because its input has ended", func(p *probe) {
			p.leaveServers("",
				`echo conf | `+server+` & disown`,
				"("+server+" <<END &\nconf\nEND\n)",
				`serve() { `+server+`; }; echo conf | serve &`,
				`set -m; echo conf | `+server+` &`,
			)
		}},
		{"a server that its parent fed through a pipe outlives the call", func(p *probe) {
			p.prints(`printf '%s\n' "echo conf | (sh -c 'echo \$\$ >\$\$.pid; exec sleep 300'; :) &" >start.sh`, "")
			p.leaveServers("",
				`bash start.sh`,
				// As a program in another language would start it, with no signal ignored.
				`echo conf | bash -c 'exec 3<&0; : <(exec <&3 >&2 3<&-; exec "$@")' bash `+server,
			)
		}},
		{"a server behind a process substitution lets the shell's own output through", func(p *probe) {
			p.leaveServers(numbers(),
				`exec > >(tee log); seq 200; `+server+` &`,
				`exec > >(`+slow+`); seq 200; `+server+` &`,
				server+` & seq 200 > >(`+slow+`)`,
			)
		}},
		{"a server that floods the output is not awaited", func(p *probe) {
			for _, text := range []string{`yes & echo $! >a.pid`, `exec > >(cat); yes & echo $! >b.pid`} {
				result := p.exec(runtime.Command{Text: text, Stdout: io.Discard})
				p.require(result.Status == runtime.StatusOK && isHeld(result), "%q: %s", text, describe(result))
				p.prints(`kill $(cat *.pid) && rm *.pid`, "")
			}
		}},
		{"a server that has redirected its output brings no notice", func(p *probe) {
			p.allGive(0, "up\n", "", false, `echo up`, `echo conf | `+server+` >log 2>&1 & echo up`)
		}},
	}
}

// numbers returns what `seq 200` prints.
func numbers() string {
	var b strings.Builder
	for n := range 200 {
		fmt.Fprintln(&b, n+1)
	}
	return b.String()
}

func isHeld(result runtime.Result) bool {
	return strings.Contains(strings.Join(result.Notices, "\n"), "still holds the output")
}

// allGive runs the commands at once, since each spends its time asleep.
func (p *probe) allGive(exitCode int, stdout, stderr string, held bool, texts ...string) {
	results := make([]runtime.Result, len(texts))
	var calls sync.WaitGroup
	for i, text := range texts {
		calls.Go(func() { results[i] = p.run(text) })
	}
	calls.Wait()
	for i, result := range results {
		same := result.ExitCode == exitCode && result.Stdout == stdout && result.Stderr == stderr
		p.require(result.Status == runtime.StatusOK && same && isHeld(result) == held,
			"%q: want exit code %d, %d bytes of stdout, %d of stderr, and a notice of held output: %v; %s",
			texts[i], exitCode, len(stdout), len(stderr), held, describe(result))
	}
}

// leaveServers runs commands that each start one server, which must outlive the call.
func (p *probe) leaveServers(stdout string, texts ...string) {
	p.allGive(0, stdout, "", true, texts...)
	p.awaitServers(len(texts))
}

func (p *probe) awaitServers(count int) {
	p.prints(fmt.Sprintf(`until [ $({ %s; } 2>/dev/null | wc -l) = %d ]; do sleep 0.05; done`, running, count), "")
}
