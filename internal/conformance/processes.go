package conformance

import (
	"context"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

// running prints the names of the pid files whose processes run. A process in another directory is an unrelated one
// that has reused the pid. A zombie does not run, and may be reaped between any two of these steps.
const running = `for f in *.pid; do read -r pid <"$f"; [[ ! -e /proc/$pid/cwd || /proc/$pid/cwd -ef . ]] && ` +
	`kill -0 "$pid" 2>/dev/null && { [[ ! -e /proc/self ]] || grep -qs '^State:.[^ZX]' "/proc/$pid/status"; } && ` +
	`echo "$f"; done; true`

func processCases() []Case {
	return append(filterCases(), []Case{
		{"a background child neither holds up the call nor dies", func(p *probe) {
			p.prints(`sleep 300 & echo $! >a.pid; echo up`, "up\n")
			p.gives(`nohup sleep 300 & echo $! >b.pid; disown; exit 7`, 7, "", "")
			p.prints(running, "a.pid\nb.pid\n")
		}},
		{"a later command can stop a background child", func(p *probe) {
			p.prints(`sleep 300 & echo $! >a.pid`, "")
			p.prints(`kill $(cat a.pid) && while [ "$(`+running+`)" ]; do sleep 0.05; done`, "")
		}},
		{"a background child never writes into a later result", func(p *probe) {
			p.prints(`(until [ -e go ]; do sleep 0.05; done; yes late | head -c 1000000; `+
				`echo late >&2 && touch survived) & echo $! >a.pid`, "")
			p.prints(`touch go; until [ -e survived ]; do sleep 0.05; done; echo clean`, "clean\n")
		}},
		{"a printing background child does not damage the state", func(p *probe) {
			result := p.run(`yes 'declare -x FORGED="1"' | tee /dev/stderr & echo $! >a.pid; ` +
				`export A=$(seq 2000); sleep 0.05`)
			p.require(result.Status == runtime.StatusOK && result.ExitCode == 0, "%s", describe(result))
			p.prints(`[ "$A" = "$(seq 2000)" ] && echo "${FORGED-no}"`, "no\n")
		}},
		{"wait and jobs see the command's own children only", func(p *probe) {
			p.prints(`jobs; wait; sleep 0.01 & wait; echo done`, "done\n")
		}},
		{"signals have their usual effect", func(p *probe) {
			p.gives(`sh -c 'kill -INT $$; echo ignored'; exit $?`, 130, "", "")
			p.gives(`kill 0`, 143, "", "")
			p.prints(`echo alive`, "alive\n")
		}},
		{"a timeout kills all that the command started, and keeps its output", func(p *probe) {
			p.prints(`export A=before; sleep 300 & echo $! >earlier.pid`, "")
			result := p.exec(runtime.Command{Timeout: 2 * time.Second, Text: `export A=after; echo part; trap '' TERM
				sleep 301 & echo $! >child.pid
				(env -i sleep 302 & echo $! >orphan.pid)
				(set -m; sleep 303 & echo $! >group.pid)
				command -v setsid >/dev/null && (setsid sleep 304 & echo $! >session.pid)
				echo $$ >shell.pid; sleep 305`})
			p.require(result.Status == runtime.StatusTimeout && result.ExitCode == 124 && result.Stdout == "part\n",
				"%s", describe(result))
			p.prints(`test -s shell.pid && echo "$A"; `+running, "before\nearlier.pid\n")
		}},
		{"a timeout lets a command clean up first", func(p *probe) {
			result := p.exec(runtime.Command{
				Timeout: 2 * time.Second, Text: `trap 'touch cleaned; exit' TERM; sleep 300 & wait`,
			})
			p.require(result.Status == runtime.StatusTimeout, "%s", describe(result))
			p.prints(`ls`, "cleaned\n")
		}},
		{"a timeout ends a command that floods its output, ignores its input or is stopped", func(p *probe) {
			texts := []string{`while :; do printf '%999s\n'; done`, `sleep 300`, `kill -STOP $$`}
			results := make([]runtime.Result, len(texts))
			var calls sync.WaitGroup
			for i, text := range texts {
				calls.Go(func() {
					results[i] = p.exec(runtime.Command{
						Timeout: 3 * time.Second, Text: `echo $$ >$$.pid; ` + text,
						Stdin: strings.NewReader(strings.Repeat("unread\n", 200_000)), Stdout: io.Discard,
					})
				})
			}
			calls.Wait()
			for i, result := range results {
				p.require(result.Status == runtime.StatusTimeout, "%q: %s", texts[i], describe(result))
			}
			p.prints(`set -- *.pid; echo $#; `+running, "3\n")
		}},
		{"an interrupt kills the command", func(p *probe) {
			interrupted := *p
			var interrupt context.CancelFunc
			interrupted.ctx, interrupt = context.WithCancel(p.ctx)
			defer interrupt()
			done := make(chan runtime.Result, 1)
			go func() { done <- interrupted.run(`echo part; sleep 300 & echo $! >a.pid; touch ready; wait`) }()
			p.prints(`until [ -e ready ]; do sleep 0.05; done`, "")
			interrupt()
			result := <-done
			p.require(result.Status == runtime.StatusInterrupted && result.ExitCode == 130 && result.Stdout == "part\n",
				"%s", describe(result))
			p.prints(running, "")
		}},
	}...)
}
