package tests

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
	"github.com/hermbox/hermbox/runtime/media"
)

func TestMediaComesFromTheReplyingSessionsContainer(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "container_persistent: false")
	twin := u.Project + "/c.png"
	u.Write(twin, "host")
	for _, id := range []string{"a", "b"} {
		wantOutput(t, attempt(u.rt, id, "mkdir -p "+u.Project+"; printf "+id+" | tee /workspace/c.png ~/c.png >"+twin), "")
	}
	tags := "MEDIA:/workspace/c.png\nMEDIA:/workspace/none.png\nMEDIA:/root/c.png\nMEDIA:" + twin
	wantReceipts(t, u.rt.Session("b"), "", tags, "delivered sandbox b", "not_found sandbox", "delivered sandbox b", "delivered sandbox b")
	u.Write(u.Managed+"/config.yaml", "gateway: {media_source: auto}")
	wantReceipts(t, u.rt.Session("a"), "", tags, "delivered sandbox a", "not_found sandbox", "delivered sandbox a", "delivered host host")
}

func TestMountedFileIsJudgedByAllOfItsNames(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	folder := u.Root + "/folder"
	u.Write(folder+"/.aws/credentials", "secret")
	u.Write(folder+"/chart.png", "chart")
	noError(t, os.Symlink(".aws/credentials", folder+"/link.png"))
	u.set(fmt.Sprintf("docker_volumes: ['%s:/root', '%[1]s:/data:ro']", folder))
	session := u.rt.Session("")
	for _, name := range []string{"/root/.aws/credentials", "~/.aws/credentials", "/data/.aws/credentials", "/root/link.png"} {
		wantReceipts(t, session, "", "MEDIA:"+name, "denied sandbox")
		wantFileError(t, errorOf(session.ReadFile(t.Context(), name, io.Discard, plainly)), "credentials or policy")
	}
	wantReceipts(t, session, "", "MEDIA:"+folder+"/.aws/credentials MEDIA:/root/chart.png", "not_found sandbox", "delivered host chart")

	u.set(fmt.Sprintf("docker_volumes: ['%s:/data:ro']", folder))
	wantReceipts(t, session, "", "MEDIA:/data/.aws/credentials", "delivered host secret")
}

func TestFilesUnderADockerMount(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	u.Write(u.Home+"/.aws/credentials", "secret")
	u.Write(u.Home+"/diary.txt", "private")
	u.Write(u.Profile+"/cache/images/a.png", "cached")
	u.set(fmt.Sprintf("docker_volumes: ['%s:/work', '%s/.aws:/cloud:ro']", u.Project, u.Home))
	session := u.rt.Session("")
	cached := must(session.SandboxPath(t.Context(), "", u.Profile+"/cache/images/a.png"))
	output(t, u.rt, "", "cd /work; cp "+cached+" a.png; ln -s /cloud/credentials b.png; ln -s "+u.Home+"/diary.txt c.png")
	wantReceipts(t, session, "", "MEDIA:/work/a.png MEDIA:/cloud/credentials MEDIA:/work/b.png MEDIA:/work/c.png",
		"delivered host cached", "denied sandbox", "denied sandbox", "not_found sandbox")
	if there := must(session.SandboxPath(t.Context(), "", u.Project+"/a.png")); there != "/work/a.png" || must(session.HostPath(t.Context(), "", there)) != u.Project+"/a.png" {
		t.Errorf("the mounted file is at %q", there)
	}
}

func TestFilesOverSSHWithANoisyLogin(t *testing.T) {
	t.Parallel()
	u := newSSHUser(t, "ssh_user: noisy")
	const png = "\x89PNG\r\n\x1a\n\x00"
	u.Write(u.Project+"/up/noisy.png", png)
	noError(t, os.Chmod(u.Project+"/up", 0o775), errorOf(u.rt.Session("").PutFiles(t.Context(), "up/.", "~", plainly)))
	defer os.Remove(u.server.Home("noisy") + "/noisy.png")
	wantReceipts(t, u.rt.Session(""), "", "MEDIA:~/noisy.png MEDIA:"+u.server.KeyFile, "delivered sandbox "+png, "denied sandbox")
	// sshd would refuse the key if the home had become group-writable.
	wantOutput(t, u.afresh("ls -ld ~ | head -c 10"), "drwxr-x---")
}

// benchmarkFetch has the program deliver a file of the largest size from ~, against a baseline.
func benchmarkFetch(b *testing.B, u *testenv.User, rt *runtime.Runtime, baseline func() *exec.Cmd) {
	output(b, rt, "", fmt.Sprintf("cd; head -c %d /dev/urandom >large; echo >small", media.MaxFileSize))
	defer output(b, rt, "", "cd; rm large small")
	fetch := func(name string) *exec.Cmd {
		cmd := hermbox(u, "media", "--json")
		cmd.Stdin = strings.NewReader("MEDIA:~/" + name)
		return cmd
	}
	compare(b, func() {
		if receipts, err := fetch("large").Output(); !strings.Contains(string(receipts), `"status":"delivered"`) {
			b.Fatalf("%s: %v", receipts, err)
		}
		os.RemoveAll(u.Profile + "/cache/documents")
	}, func() {
		succeed(b, baseline())
		os.Remove(u.Project + "/large")
	})
	b.Run("memory", func(b *testing.B) {
		for b.Loop() {
			b.ReportMetric(peakMegabytes(b, fetch("large"))-peakMegabytes(b, fetch("small")), "extra-MB")
		}
		b.ReportMetric(0, "ns/op")
	})
}

// peakMegabytes watches a process, since its rusage would start from this one's.
func peakMegabytes(b *testing.B, cmd *exec.Cmd) (peak float64) {
	noError(b, cmd.Start())
	for ; ; time.Sleep(time.Millisecond) {
		_, after, running := strings.Cut(fileText(fmt.Sprint("/proc/", cmd.Process.Pid, "/status")), "VmHWM:")
		if !running {
			noError(b, cmd.Wait())
			return peak / 1000
		}
		must(fmt.Sscan(after, &peak))
	}
}

func BenchmarkFetchFromDocker(b *testing.B) {
	u := newDockerUser(b)
	client, err := exec.LookPath("docker")
	if err != nil {
		b.Skip(err)
	}
	u.prints("true", "")
	id := u.sandbox()
	benchmarkFetch(b, u.User, u.rt, func() *exec.Cmd {
		cmd := exec.Command(client, "--host", "unix://"+u.engine.Socket, "cp", id+":/root/large", u.Project)
		cmd.Env = u.Environ
		return cmd
	})
}

func BenchmarkFetchOverSSH(b *testing.B) {
	u := newSSHUser(b)
	client, err := exec.LookPath("scp")
	if err != nil {
		b.Skip(err)
	}
	benchmarkFetch(b, u.User, u.rt, func() *exec.Cmd {
		cmd := exec.Command(client, "-O", "-F", "/dev/null", "-i", u.server.KeyFile, "-P", fmt.Sprint(u.server.Port), "-oBatchMode=yes", "-oIdentityAgent=none",
			"-oUserKnownHostsFile="+u.Home+"/.ssh/known_hosts", "-oUpdateHostKeys=no", "tester@127.0.0.1:large", u.Project)
		cmd.Env = u.Environ
		return cmd
	})
}

// BenchmarkSmallFiles moves a folder of 2,000 files, against tar on both sides of the same shell.
func BenchmarkSmallFiles(b *testing.B) {
	b.Run("docker", func(b *testing.B) {
		u := newDockerUser(b)
		benchmarkSmallFiles(b, u.User, u.rt)
	})
	b.Run("ssh", func(b *testing.B) {
		u := newSSHUser(b)
		benchmarkSmallFiles(b, u.User, u.rt)
	})
}

func benchmarkSmallFiles(b *testing.B, u *testenv.User, rt *runtime.Runtime) {
	for i := range 2000 {
		u.Write(fmt.Sprintf("%s/in/%d/%d", u.Project, i%20, i), strings.Repeat("x", 1000+i))
	}
	session := rt.Session("")
	must(session.PutFiles(b.Context(), "in", "~/small/", plainly))
	defer output(b, rt, "", "rm -r ~/small")
	copies := 0
	newName := func() string { copies++; return fmt.Sprint("copy", copies) }

	put := func(name string) { must(session.PutFiles(b.Context(), "in/.", "~/small/"+name, plainly)) }
	putByTar := func(name string) {
		tar := exec.Command("tar", "-cf", "-", "-C", u.Project+"/in", ".")
		c := command("", "mkdir -p ~/small/"+name+" && tar -xof - -C ~/small/"+name)
		c.Stdin = must(tar.StdoutPipe())
		noError(b, tar.Start())
		wantOutput(b, must(session.Exec(b.Context(), c)), "")
		noError(b, tar.Wait())
	}
	get := func(name string) { must(session.GetFiles(b.Context(), "~/small/in/.", name, plainly)) }
	getByTar := func(name string) {
		tar := exec.Command("tar", "-xof", "-", "-C", u.Project+"/"+name)
		c, pipe := command("", "tar -cf - -C ~/small/in ."), must(tar.StdinPipe())
		c.Stdout = pipe
		noError(b, os.MkdirAll(u.Project+"/"+name, 0o755), tar.Start())
		noError(b, errorOf(session.Exec(b.Context(), c)), pipe.Close(), tar.Wait())
	}
	b.Run("put", func(b *testing.B) { compare(b, func() { put(newName()) }, func() { putByTar(newName()) }) })
	b.Run("get", func(b *testing.B) { compare(b, func() { get(newName()) }, func() { getByTar(newName()) }) })
	b.Run("put-over", func(b *testing.B) { compare(b, func() { put("a") }, func() { putByTar("b") }) })
	b.Run("get-over", func(b *testing.B) { compare(b, func() { get("a") }, func() { getByTar("b") }) })
}
