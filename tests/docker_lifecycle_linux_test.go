package tests

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/builtin/docker"
	"github.com/hermbox/hermbox/runtime"
)

func TestDockerContainerEndsWithItsLastProcess(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	once := func(text string) string {
		return strings.TrimSpace(string(must(hermbox(u.User, "exec", "--", text).Output())))
	}
	const write, read = `touch /lost /workspace/kept`, `echo $(ls /lost /workspace/kept 2>/dev/null)`
	once(write)
	if got := once(read); got != "/lost /workspace/kept" {
		t.Fatalf("by default, a later process finds %q", got)
	}

	u.removeContainer(u.sandbox())
	u.set("docker_persist_across_processes: false")
	once("true")
	killed := hermbox(u.User, "exec", "--", write+"; echo written; sleep 2")
	output := must(killed.StdoutPipe())
	if err := killed.Start(); err != nil {
		t.Fatal(err)
	}
	must(output.Read(make([]byte, 1)))
	_ = killed.Process.Kill() // which Wait then reports
	_ = killed.Wait()
	if got := once(read); got != "/workspace/kept" || u.remains(u.sandbox()) != 2 {
		t.Fatalf("a later process finds %q, and leaves %d containers and volumes", got, u.remains(u.sandbox()))
	}

	resident := u.Open(docker.New())
	wantOutput(t, attempt(resident, "", write), "")
	once(`true`)
	wantOutput(t, attempt(resident, "", read), "/lost /workspace/kept")
	if err := resident.Close(); err != nil || u.remains(u.sandbox()) != 2 {
		t.Fatalf("closing: %v, with %d containers and volumes left", err, u.remains(u.sandbox()))
	}

	must(hermbox(u.User, "exec", "--background", "--", write+"; sleep 300").Output())
	if got := once(`until [ -e /lost ]; do sleep 0.1; done; echo running`); got != "running" {
		t.Errorf("beside a job, got %q", got)
	}
}

func TestDockerReapsOnlyItsOwnOrphans(t *testing.T) {
	t.Parallel()
	u, neighbour := newDockerUser(t), newDockerUser(t)
	orphan := func(u *dockerUser) string {
		u.prints(`true`, "")
		id := u.sandbox()
		if err := os.RemoveAll(u.Profile + "/hermbox/sandboxes/" + id); err != nil {
			t.Fatal(err)
		}
		return id
	}
	ours, theirs := orphan(u), orphan(neighbour)
	create := func(session string, keys ...string) runtime.Result {
		u.set(append(keys, "container_persistent: false")...)
		return attempt(u.rt, session, `true`)
	}
	wantOutput(t, create("while it is young"), "")
	time.Sleep(2 * time.Second)
	wantOutput(t, create("without the reaper", "lifetime_seconds: 1", "docker_orphan_reaper: false"), "")
	if left := u.remains(ours); left != 3 {
		t.Fatalf("%d of a container and its two volumes are left", left)
	}
	result := create("with it", "lifetime_seconds: 1")
	wantNotice(t, result, ours)
	if removed := strings.Count(strings.Join(result.Notices, ""), "lost its record"); removed != 1 || u.remains(ours) != 2 || u.remains(theirs) != 3 {
		t.Errorf("left %d of ours and %d of theirs, saying %q", u.remains(ours), u.remains(theirs), result.Notices)
	}
}

// Two CI containers on one engine have the same host name, user and paths.
func TestDockerReapsNothingOfAnotherClientAtTheSamePath(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.says("exec", "--", "true")
	theirs := u.sandbox()
	if err := os.RemoveAll(u.Profile + "/hermbox"); err != nil {
		t.Fatal(err)
	}
	time.Sleep(2 * time.Second)
	if u.says("exec", "--overlay", "lifetime_seconds=1", "--", "true"); u.remains(theirs) != 3 {
		t.Errorf("%d of a container and its two volumes are left", u.remains(theirs))
	}
}

func TestDockerProfilesWithOneKeyShareFiles(t *testing.T) {
	t.Parallel()
	const key = "docker_shared_container_key: team"
	u, stranger := newDockerUser(t, key), newDockerUser(t, key)
	result := u.exec(`echo ours >/workspace/note; export WHO=first`)
	wantNotice(t, result, "shared with other profiles")
	if verdict := must(u.rt.Session("").Check(runtime.Command{Text: `rm -rf /workspace/*`})); verdict.Decision != "ask" {
		t.Errorf("deleting shared files gets %+v", verdict)
	}

	inProfile := func(name string, keys ...string) string {
		u.Write(u.Profile+"/profiles/"+name+"/config.yaml", withKeys(u.engine.Config(), keys))
		defer func() { must(hermbox(u.User, "--profile", name, "sessions", "purge").Output()) }()
		return string(must(hermbox(u.User, "--profile", name, "exec", "--", `cat note 2>/dev/null; echo "$WHO"`).CombinedOutput()))
	}
	if got := inProfile("same", key); !strings.HasPrefix(got, "ours\n\n") {
		t.Errorf("with the same key, a profile sees %q", got)
	}
	if got := inProfile("other", key+"2"); strings.Contains(got, "ours") {
		t.Errorf("with another key, a profile sees %q", got)
	}
	if got := inProfile("throwaway", key, "container_persistent: false"); strings.Contains(got, "ours") || !strings.Contains(got, "is not applied") {
		t.Errorf("a throwaway container gives %q", got)
	}
	stranger.prints(`ls`, "")
	u.prints(`cat note`, "ours")
}
