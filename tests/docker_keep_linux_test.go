package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/internal/testing/testhost"
)

func (u *dockerUser) volumeAt(name, path string) string {
	mounts := must(u.engine.Client.ContainerInspect(u.T.Context(), name)).Mounts
	return mounts[slices.IndexFunc(mounts, func(m container.MountPoint) bool { return m.Destination == path })].Name
}

func (u *dockerUser) hasVolume(name string) bool {
	_, err := u.engine.Client.VolumeInspect(u.T.Context(), name)
	return err == nil
}

func (u *dockerUser) removeContainer(name string) {
	if err := u.engine.Client.ContainerRemove(u.T.Context(), name, container.RemoveOptions{Force: true}); err != nil {
		u.T.Fatal(err)
	}
}

func TestDockerRemovesNoOlderFilesForATransientCall(t *testing.T) {
	t.Parallel()
	for _, persistent := range []string{"true", "false"} {
		t.Run(persistent, func(t *testing.T) {
			t.Parallel()
			u := newDockerUser(t, "container_persistent: "+persistent)
			transient := []string{"exec", "--overlay", "docker_persist_across_processes=false", "--"}
			u.says(append(transient, "touch /control")...)
			u.says("exec", "--", "test ! -e /control && "+writeEverywhere)
			wantWords(t, u.says(append(transient, readEverywhere)...), allThere, "is not applied to this container")
			wantWords(t, u.says("exec", "--", readEverywhere), allThere)
			if persistent == "true" {
				_ = u.rt.StopSandbox(t.Context(), u.sandbox())
				u.says(append(transient, "true")...)
				wantWords(t, u.says("exec", "--", "cat /opt/f"), "kept")
			}
		})
	}
}

func TestOneCallsLifetimeLeavesOtherSandboxesAlone(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_persistent: false")
	sweep := func(args ...string) {
		past := time.Now().Add(-time.Minute)
		for _, file := range append(must(filepath.Glob(u.Profile+"/hermbox/sandboxes/*/used")), u.Profile+"/hermbox/sandboxes/swept") {
			_ = os.Chtimes(file, past, past) // the stamp may not be there yet
		}
		u.says(slices.Concat([]string{"exec", "--backend", "local"}, args, []string{"--", "true"})...)
	}
	u.says("exec", "--", "touch f")
	sweep("--overlay", "lifetime_seconds=10")
	u.says("exec", "--", "test -e f")
	u.set("container_persistent: false", "lifetime_seconds: 10")
	sweep()
	wantWords(t, u.says("exec", "--", "test ! -e f"), "removed while idle")
}

func TestEnginesLeaveABorrowedVolumeAlone(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		config := container.Config{Image: testhost.Image, Cmd: []string{"bash"}, Volumes: map[string]struct{}{"/lent": {}}}
		lender := must(u.engine.Client.ContainerCreate(t.Context(), &config, nil, nil, nil, "")).ID
		volume, borrow := u.volumeAt(lender, "/lent"), "docker_extra_args: [--volumes-from, '"+lender+":ro']"
		const mode = `grep -o ' /lent [^ ]* r.' /proc/mounts | cut -d ' ' -f 4`
		u.set(borrow)
		u.prints(mode, "ro")
		u.set(borrow, "docker_shm_size: 32m")
		u.prints(mode, "ro")
		u.set()
		u.prints("true", "")
		if slices.ContainsFunc(u.inspect().Mounts, func(m container.MountPoint) bool { return m.Name == volume }) {
			t.Error("the volume outlasts its flag")
		}
		u.set(borrow)
		u.prints(mode, "ro")
		u.removeContainer(lender)
		if u.says("sessions", "purge"); !u.hasVolume(volume) {
			t.Error("a purge removed another container's volume")
		}
	})
}

func TestEnginesBringBackACoveredVolume(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		u.engine.AddImage(t, "with-data", testhost.ImagePrograms(), "VOLUME /data")
		const image, cover = "docker_image: with-data", "docker_volumes: ['/usr/share:/data:ro']"
		u.set(image, "docker_extra_args: [-l, shown=true]")
		u.prints(`echo kept >/data/f`, "")
		volume := u.volumeAt(u.sandbox(), "/data")
		u.set(image, cover)
		wantNotice(t, u.exec(`true`), "stays in the volume "+volume)
		if value := u.inspect().Config.Labels["shown"]; value != "" {
			t.Errorf("a label outlasts its flag, as %q", value)
		}
		u.set(image)
		u.prints(`cat /data/f`, "kept")
		u.set(image, cover)
		u.prints(`ls -d /data/doc`, "/data/doc")
		if u.says("sessions", "purge"); u.hasVolume(volume) {
			t.Error("the volume outlasts a purge")
		}
	})
}

func TestDockerBringsBackAKeptContainerWhenTheCurrentHasGone(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.engine.AddImage(t, "second", append(testhost.ImagePrograms(), "nl"))
	u.prints(`echo kept >/f`, "")
	u.set("docker_image: second")
	u.prints(`cat /f`, "")
	u.removeContainer(u.sandbox())
	u.set()
	u.prints(`cat /f`, "kept")
}

func TestDockerLeavesNothingOutForAnUnchangedMount(t *testing.T) {
	t.Parallel()
	keys := []string{"container_persistent: false", "docker_volumes: ['/etc/passwd:/root/.gitconfig:ro']"}
	u := newDockerUser(t, keys...)
	u.prints(writeEverywhere, "")
	u.set(append(keys, "docker_shm_size: 32m")...)
	result := u.exec(readEverywhere)
	if wantOutput(t, result, allThere); strings.Contains(strings.Join(result.Notices, ""), "there are copies") {
		t.Errorf("got %q", result.Notices)
	}
}

func TestACopyOfTheFirstReleasesProfileTakesNoSandboxByAnotherSocket(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	firstReleaseSandbox(t, u)
	copied := u.Root + "/copied"
	must(exec.Command("cp", "-a", u.Profile, copied).Output())
	link := filepath.Dir(u.engine.Socket) + "/for-a-copy.sock"
	if err := os.Symlink(u.engine.Socket, link); err != nil {
		t.Fatal(err)
	}
	u.Write(copied+"/.env", "DOCKER_HOST=unix://"+link+"\n")
	wantWords(t, u.saysIn(copied, "exec", "--", "true"), "this is a new sandbox")
	u.saysIn(copied, "sessions", "purge")
	wantWords(t, u.says("exec", "--", readEverywhere), allThere)
}
