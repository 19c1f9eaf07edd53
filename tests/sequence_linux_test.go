package tests

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/internal/testing/testhost"
	"github.com/hermbox/hermbox/runtime"
)

var (
	sequenceSeed   = flag.Uint64("sequence.seed", 1, "the seed of TestNoSequenceLosesWork")
	sequenceRounds = flag.Int("sequence.rounds", 1, "how often it takes each kind of step")
)

// A sequence is a user's day with the program, and what must be left of it.
type sequence struct {
	*dockerUser
	random *rand.Rand
	// keys are the settings in force, by name.
	keys map[string]string
	// files are those that a command is known to have written. Each holds its own name.
	files []string
	names int
}

func TestNoSequenceLosesWork(t *testing.T) {
	t.Parallel()
	engines := map[string]func(testing.TB) *testhost.Engine{"docker": testhost.OwnDocker}
	rounds := *sequenceRounds
	if testenv.Thorough() {
		engines["podman"], rounds = testhost.OwnPodman, max(rounds, 2)
	}
	for name, engine := range engines {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := &sequence{
				dockerUser: newEngineUser(t, engine(t)),
				random:     rand.New(rand.NewPCG(*sequenceSeed, 0)),
				keys:       map[string]string{},
			}
			steps := slices.Repeat([]func(){
				s.write, s.writeAndDie, s.startJob, s.startJobAndDie, s.startLongJob,
				s.changeSetting, s.changeSettingAndDie, s.tryRejectedSetting, s.diagnose, s.restartEngine,
			}, rounds)
			s.random.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
			s.says("exec", "--", "mkdir -p /opt /workspace/ran")
			s.write()
			for _, step := range steps {
				step()
				if s.check(); t.Failed() {
					return
				}
			}
		})
	}
}

func (s *sequence) pick(choices ...string) string { return choices[s.random.IntN(len(choices))] }

func (s *sequence) newName() string {
	s.names++
	return fmt.Sprintf("work-%d-", s.names)
}

// dieDuring starts the program, and kills it at some time within limit.
func (s *sequence) dieDuring(limit time.Duration, args ...string) {
	after := time.Duration(s.random.Int64N(int64(limit)))
	s.T.Logf("kill %q after %v", args, after)
	cmd := hermbox(s.User, args...)
	if err := cmd.Start(); err != nil {
		s.T.Fatal(err)
	}
	defer time.AfterFunc(after, func() { _ = cmd.Process.Kill() }).Stop()
	_ = cmd.Wait() // killed or not
}

// writing returns a command that writes to a volume of each kind and to the container itself.
func (s *sequence) writing() (text string, files []string) {
	name := s.newName()
	files = []string{"/workspace/" + name, "/root/" + name, "/opt/" + name}
	return "echo " + name + " | tee " + strings.Join(files, " "), files
}

func (s *sequence) write() {
	text, files := s.writing()
	s.T.Log(text)
	s.says("exec", "--", text)
	s.files = append(s.files, files...)
}

func (s *sequence) writeAndDie() {
	text, _ := s.writing()
	s.dieDuring(300*time.Millisecond, "exec", "--", text)
}

// job returns a command that leaves a sign of having run.
func (s *sequence) job() string { return "touch /workspace/ran/" + s.newName() }

func (s *sequence) startJob() {
	s.T.Log("job", s.says("exec", "--background", "--", s.job()))
}

func (s *sequence) startLongJob() {
	s.T.Log("long job", s.says("exec", "--background", "--", s.job()+"; sleep 600"))
}

func (s *sequence) startJobAndDie() {
	s.dieDuring(300*time.Millisecond, "exec", "--background", "--", s.job())
}

func (s *sequence) jobs() (jobs []runtime.JobInfo) {
	listed, err := hermbox(s.User, "jobs", "list", "--json").Output()
	if err == nil {
		err = json.Unmarshal(listed, &jobs)
	}
	if err != nil {
		s.T.Fatalf("listing jobs: %v\n%s", err, listed)
	}
	return jobs
}

// configure saves the keys with some more. A new container would end the jobs, so it kills them.
func (s *sequence) configure(more ...string) {
	var lines []string
	for name, value := range s.keys {
		lines = append(lines, name+": "+value)
	}
	s.T.Log("settings", lines, more)
	s.set(append(lines, more...)...)
	for _, job := range s.jobs() {
		if job.State == "running" {
			s.says("jobs", "kill", job.ID)
		}
	}
}

func (s *sequence) changeSetting() {
	n := s.random.IntN(1000)
	name, value, _ := strings.Cut(s.pick(
		fmt.Sprint("container_memory=", 500+n), "container_cpu=0", "container_cpu=0.9", fmt.Sprintf("docker_env={N: '%d'}", n),
		fmt.Sprintf("docker_shm_size=%dm", 64+n), "docker_network=false", fmt.Sprintf("docker_extra_args=[--hostname, h%d]", n),
	), "=")
	s.keys[name] = value
	s.configure()
}

func (s *sequence) changeSettingAndDie() {
	s.keys["docker_shm_size"] = fmt.Sprint(64+s.random.IntN(1000), "m")
	s.configure()
	s.dieDuring(2*time.Second, "exec", "--", "true")
}

func (s *sequence) tryRejectedSetting() {
	s.configure(s.pick("docker_extra_args: [--group-add, absent]", "docker_extra_args: [--user, absent]"))
	if said, err := hermbox(s.User, "exec", "--", "true").CombinedOutput(); err == nil {
		s.T.Errorf("the engine took the setting: %s", said)
	}
	s.configure()
}

func (s *sequence) diagnose() {
	args := strings.Fields(s.pick("doctor", "doctor", "status", "describe", "sessions list"))
	cmd := hermbox(s.User, args...)
	cmd.Env = append(cmd.Env, s.pick("TERMINAL_CONTAINER_MEMORY=2048", "TERMINAL_DOCKER_SHM_SIZE=32m", "TERMINAL_CONTAINER_PERSISTENT=false"))
	s.T.Log(args, cmd.Env[len(cmd.Env)-1])
	_ = cmd.Run() // what it finds does not matter here
}

func (s *sequence) restartEngine() {
	s.T.Log("restart the engine")
	// Podman's containers outlive its service, though not a restart of the machine.
	_ = s.engine.Client.ContainerStop(s.T.Context(), s.sandbox(), container.StopOptions{Timeout: new(0)})
	restart := s.engine.Stop(s.T)
	if s.random.IntN(2) == 0 {
		s.diagnose()
	}
	restart()
}

func (s *sequence) check() {
	found := strings.Fields(s.says("exec", "--", "grep -H . {/workspace,/root,/opt}/work-*; ls /workspace/ran"))
	for _, file := range s.files {
		if !slices.Contains(found, file+":"+path.Base(file)) {
			s.T.Errorf("%s is lost; the sandbox has %q", file, found)
		}
	}
	jobs := s.jobs()
	for _, name := range found {
		if !strings.HasPrefix(name, "work-") {
			continue
		}
		i := slices.IndexFunc(jobs, func(job runtime.JobInfo) bool { return strings.Contains(job.Command, name) })
		if i < 0 || jobs[i].State == "not_started" {
			s.T.Errorf("the job %s has run, but the list is %+v", name, jobs)
		}
	}
}
