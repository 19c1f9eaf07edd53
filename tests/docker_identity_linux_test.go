package tests

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testhost"
)

// saysIn runs the program with its profile in another folder.
func (u *dockerUser) saysIn(profile string, args ...string) string {
	cmd := hermbox(u.User, args...)
	cmd.Env = append(slices.Clone(cmd.Env), "HERMES_HOME="+profile)
	said, _ := cmd.CombinedOutput() // it says how it went
	return string(said)
}

// copyAndMove checks what becomes of a sandbox that has had writeEverywhere.
func copyAndMove(t *testing.T, u *dockerUser) {
	id, copied, moved := u.sandbox(), u.Root+"/copied", u.Root+"/moved"
	must(exec.Command("cp", "-a", u.Profile, copied).Output())
	if said := u.saysIn(copied, "exec", "--", "ls /opt/f"); !strings.Contains(said, "the profile is a copy") || !strings.Contains(said, "No such file") {
		t.Errorf("in a copy: %s", said)
	}
	u.saysIn(copied, "sessions", "purge")

	must(exec.Command("mv", u.Profile, moved).Output())
	if said := u.saysIn(moved, "exec", "--", readEverywhere); said != allThere+"\n" {
		t.Errorf("after a move: %s", said)
	}
	if u.saysIn(copied, "sessions", "purge"); u.remains(id) != 3 {
		t.Error("once the original had moved, the copy took its sandbox")
	}
	if u.saysIn(moved, "sessions", "purge"); u.remains(id) != 0 {
		t.Errorf("%d things outlast the moved profile's purge", u.remains(id))
	}
}

func TestDockerSandboxMovesWithItsProfileAndIsNotCopied(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.says("exec", "--", writeEverywhere)
	copyAndMove(t, u)
}

// firstReleaseSandbox stores what the first release did for the test engine's settings: a
// record, and a running container with its labels and volumes.
func firstReleaseSandbox(t *testing.T, u *dockerUser) (containerID string) {
	const salt, fingerprint = "5WGTOIVJHPJSPGBKLJLODPEBER", "65663fcbdc430ee06e468ba02ffd1a87fc5564a73ce6ada372f4e31f79a38ff8"
	digest := func(values ...string) string {
		hash := sha256.New()
		for _, value := range values {
			fmt.Fprintf(hash, "%d:%s", len(value), value)
		}
		return fmt.Sprintf("%x", hash.Sum(nil)[:8])
	}
	place := "unix://" + u.engine.Socket
	id := "hermbox-" + digest(salt, fmt.Sprint(os.Getuid()), u.Profile, "docker", place, "", "true")
	config := container.Config{
		Image: testhost.Image, Env: []string{"HOME=/root"}, Entrypoint: []string{"bash", "-c", writeEverywhere + "; touch /written; exec sleep 600"},
		Labels: map[string]string{"hermbox.sandbox": id, "hermbox.profile": "0123456789abcdef", "hermbox.fingerprint": fingerprint},
	}
	host := container.HostConfig{
		Init: new(true), Binds: []string{id + "-root:/root", id + "-workspace:/workspace"}, Tmpfs: map[string]string{"/tmp": "exec"},
		Resources: container.Resources{NanoCPUs: 1e9, Memory: 5120 << 20, MemorySwap: 5120 << 20},
	}
	made := must(u.engine.Client.ContainerCreate(t.Context(), &config, &host, nil, nil, id))
	if err := u.engine.Client.ContainerStart(t.Context(), made.ID, container.StartOptions{}); err != nil {
		t.Fatal(err)
	}
	await(t, "the files", func() bool {
		_, err := u.engine.Client.ContainerStatPath(t.Context(), id, "/written")
		return err == nil
	})
	u.Write(u.Profile+"/hermbox/sandboxes/salt", salt)
	u.Write(u.Profile+"/hermbox/sandboxes/"+id+"/sandbox.json", fmt.Sprintf(`{"format":1,"data":{"id":%q,"backend":"docker","persistent":true,`+
		`"place":%q,"fingerprint":%q,"ready":true,"stopped":false,"life":"QRJV3ASFEVJFGVGCVC4QDIXUVC","state":%q,"home":"/root"}}`,
		id, digest(place), digest(fingerprint), made.ID))
	return made.ID
}

func TestDockerKeepsTheFirstReleasesContainer(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	made := firstReleaseSandbox(t, u)
	if said := u.says("exec", "--", readEverywhere); said != allThere+"\n" || u.inspect().ID != made {
		t.Errorf("the container was replaced: %s", said)
	}
	u.set("docker_shm_size: 32m")
	wantWords(t, u.says("exec", "--", readEverywhere), allThere+"\n")
	u.wantNothingAfterPurge()
}

func TestDockerFirstReleasesProfileIsCopiedAndMoved(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	firstReleaseSandbox(t, u)
	copyAndMove(t, u)
}

func TestDockerFindsItsSandboxByAnotherSocket(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.prints(writeEverywhere+"; export WHO=me", "")
	for _, name := range []string{"one.sock", "two.sock"} {
		if err := os.Symlink(u.engine.Socket, filepath.Dir(u.engine.Socket)+"/"+u.sandbox()+name); err != nil {
			t.Fatal(err)
		}
	}
	through := func(name string) {
		u.Write(u.Profile+"/.env", "DOCKER_HOST=unix://"+filepath.Dir(u.engine.Socket)+"/"+u.sandbox()+name)
	}
	through("absent.sock")
	wantFailure(t, u.exec(`true`), abi.Unreachable, "does not answer")
	through("one.sock")
	u.prints(readEverywhere+"; echo $WHO", allThere+"\nme")
	through("two.sock")
	u.wantNothingAfterPurge()
}

func TestDockerSharedFilesOutlastTheHostName(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_shared_container_key: team")
	u.prints(`echo ours >note`, "")
	cmd := hermbox(u.User, "exec", "--", "cat note")
	renamed := exec.Command("unshare", append([]string{"--uts", "sh", "-c", `hostname renamed && exec "$@"`, "sh", cmd.Path}, cmd.Args[1:]...)...)
	renamed.Env, renamed.Dir = cmd.Env, cmd.Dir
	if said, err := renamed.CombinedOutput(); err != nil || string(said) != "ours\n" {
		t.Errorf("%v: %s", err, said)
	}
}

func TestDockerReportsASocketWithoutPermission(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	socket := filepath.Dir(u.engine.Socket) + "/" + fmt.Sprintf("%x", sha256.Sum256([]byte(u.Root)))[:8]
	testhost.ServeRelay(t, must(net.Listen("unix", socket)), "unix", u.engine.Socket)
	u.Write(u.Profile+"/.env", "DOCKER_HOST=unix://"+socket)
	u.prints(`true`, "")
	if err := os.Chmod(socket, 0); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"exec", "--", "true"}, {"sessions", "close", "default"}, {"sessions", "purge"}} {
		cmd := hermbox(u.User, args...)
		plain := exec.Command("setpriv", append([]string{"--bounding-set=-dac_override", cmd.Path}, args...)...)
		plain.Env, plain.Dir = cmd.Env, cmd.Dir
		said, err := plain.CombinedOutput()
		if sandboxes := must(u.rt.Sandboxes()); err == nil || len(sandboxes) != 1 || sandboxes[0].State != "running" {
			t.Errorf("%q: %v, leaving %+v", args, err, sandboxes)
		}
		wantWords(t, string(said), "may not use the Docker engine")
	}
}

func TestDockerReachesItsSandboxUnderBadSettings(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.prints(`true`, "")
	u.set("docker_shm_size: lots")
	u.wantNothingAfterPurge()
}

func TestDockerMountsTheConfiguredFolder(t *testing.T) {
	t.Parallel()
	const mount = "docker_mount_cwd_to_workspace: true"
	u := newDockerUser(t)
	u.Write(u.Root+"/vault/note", "")
	u.Write(u.Project+"/sub/code", "")
	for dir, want := range map[string]string{
		u.Root + "/vault": "/workspace\nnote", u.Project + "/sub": "/workspace/sub\ncode", "/workspace/sub": "/workspace/sub\ncode",
	} {
		u.set(mount, "cwd: "+dir)
		wantOutput(t, attempt(u.rt, dir, `pwd; ls`), want)
	}
	u.set(mount, "cwd: "+u.Profile)
	wantFailure(t, u.exec(`ls`), abi.Denied, "secrets or policy")
}

func TestDockerMountsALinkedDotfile(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.Write(u.Home+"/dotfiles/git/.gitconfig", "mine\n")
	u.Write(u.Home+"/.config/empty", "")
	for link, target := range map[string]string{".gitconfig": "dotfiles/git/.gitconfig", ".config/git": "../dotfiles/git"} {
		if err := os.Symlink(target, u.Home+"/"+link); err != nil {
			t.Fatal(err)
		}
	}
	const linked = "docker_volumes: ['~/.gitconfig:/a:ro', '~/.config/git:/b:ro']"
	u.set(linked)
	u.prints(`cat /a /b/.gitconfig`, "mine\nmine")

	// From now on a container could have made the second link.
	u.set("docker_volumes: ['~/.config:/config']")
	u.prints(`true`, "")
	u.set(linked)
	wantFailure(t, u.exec(`true`), abi.NotConfigured, ".config/git is a link")
}

func TestDockerSendsTheCacheToANewContainer(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_persistent: false")
	u.Write(u.Profile+"/skills/deploy/SKILL.md", "steps")
	u.prints(`cat ~/.hermes/skills/deploy/SKILL.md`, "steps")
	if err := u.engine.Client.ContainerRemove(t.Context(), u.sandbox(), container.RemoveOptions{Force: true}); err != nil {
		t.Fatal(err)
	}
	u.prints(`cat ~/.hermes/skills/deploy/SKILL.md`, "steps")
}

// The proxy gives the test engine two traits of Docker Engine 29.7.
func TestDockerWithALaterEngine(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_disk: 1000", "docker_extra_args: [--user, tester]")
	u.behindProxy(func(r *http.Request) {
		body := must(io.ReadAll(r.Body))
		if strings.HasSuffix(r.URL.Path, "/archive") {
			if header, err := tar.NewReader(bytes.NewReader(body)).Next(); err == nil && filepath.Join("/", header.Name) == "/" {
				body = nil // it skips an archive's own root
			}
		}
		body = bytes.ReplaceAll(body, []byte(`"StorageOpt"`), []byte(`"Ignored"`))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	}, func(r *http.Response) error {
		if strings.HasSuffix(r.Request.URL.Path, "/info") {
			body := strings.Replace(string(must(io.ReadAll(r.Body))), `"DriverStatus":[`, `"DriverStatus":[["driver-type","io.containerd.snapshotter.v1"],`, 1)
			r.Body = io.NopCloser(strings.NewReader(body))
			r.Header.Del("Content-Length")
		}
		return nil
	})
	wantWords(t, u.says("exec", "--", `touch ~/a /workspace/a && echo writable`), "writable", "terminal.container_disk is not applied")
}
