package conformance

import (
	"strings"
	"time"

	"github.com/hermbox/hermbox/runtime"
)

func jobCases() []Case {
	return []Case{
		{"a job has the session's state, and keeps its output and status", func(p *probe) {
			p.prints(`export A=1; f() { echo "$A $PWD"; }`, "")
			id := p.startJob(`f; export A=2; until [ -e go ]; do sleep 0.05; done; printf 'err\0' >&2; exit 3`, 0)
			first := "1 " + p.dir + "\n"
			deadline := time.Now().Add(caseTimeout)
			for ; p.jobLog(id, false) != first; time.Sleep(50 * time.Millisecond) {
				p.require(time.Now().Before(deadline), "a running job's output is %q", p.jobLog(id, false))
			}
			p.prints(`touch go`, "")
			log := p.jobLog(id, true)
			p.require(log == first+"err\x00", "the log is %q", log)
			p.jobEnds(id, "exited", 3)
			p.prints(`echo $A`, "1\n")
		}},
		{"a job's log is bounded, and keeps its end", func(p *probe) {
			id := p.startJob(`head -c 10000000 /dev/zero | tr '\0' x; echo END`, 0)
			p.jobEnds(id, "exited", 0)
			log := p.jobLog(id, false)
			p.require(len(log) > 2<<20 && len(log) < 7<<20 &&
				strings.HasPrefix(log, "[... ") && strings.HasSuffix(log, "xEND\n"),
				"the log has %d bytes, and begins %.40q", len(log), log)
		}},
		{"killing a job ends all that it started, and nothing else", func(p *probe) {
			p.prints(`sleep 300 & echo $! >earlier.pid`, "")
			id := p.startJob(`trap '' TERM; (sleep 301 & echo $! >child.pid); touch ready; sleep 302`, 0)
			p.prints(`until [ -e ready ]; do sleep 0.05; done`, "")
			_, err := p.runtime.KillJob(p.ctx, id)
			p.require(err == nil, "killing it: %v", err)
			p.jobEnds(id, "killed", 137)
			p.prints(running, "earlier.pid\n")
		}},
		{"a job has a timeout if it is given one", func(p *probe) {
			p.jobEnds(p.startJob(`sleep 300`, time.Second), "timeout", 124)
		}},
	}
}

func (p *probe) startJob(text string, timeout time.Duration) string {
	result := p.exec(runtime.Command{Text: text, Background: true, Timeout: timeout})
	p.require(result.Job != "", "starting a job: %s", describe(result))
	return result.Job
}

func (p *probe) jobLog(id string, follow bool) string {
	var log strings.Builder
	_, err := p.runtime.JobLog(p.ctx, id, &log, follow)
	p.require(err == nil, "reading the job's log: %v", err)
	return log.String()
}

func (p *probe) jobEnds(id, state string, exitCode int) {
	job, err := p.runtime.WaitJob(p.ctx, id)
	p.require(err == nil && job.State == state, "the job is %s, %v; want %s", job.State, err, state)
	p.require(*job.ExitCode == exitCode, "the job's exit code is %d, want %d", *job.ExitCode, exitCode)
}
