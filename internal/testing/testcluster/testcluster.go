// Package testcluster gives tests a real Kubernetes cluster of one node: etcd, the control
// plane, a kubelet and containerd, on a network that is cut off from this machine's.
//
// It starts when first asked for, serves the whole test binary, and ends with it, however
// that ends. That takes root on Linux; elsewhere, or without the programs, the test is skipped.
package testcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

//go:embed cluster.bash
var clusterScript string

// outer tidies up after the cluster. It holds the test's stderr, so `go test` waits for it.
const outer = `trap '' INT HUP
unshare --net --mount --pid --fork --kill-child --mount-proc bash -c "$0" >cluster.log 2>&1
touch ended; cat >/dev/null; cd / && rm -rf "$HOME"
for group in /sys/fs/cgroup/"$CGROUP" /sys/fs/cgroup/*/"$CGROUP"; do
	find "$group" -depth -type d -delete 2>/dev/null
done`

// The contexts of the kubeconfig. Only the first two lead anywhere.
const (
	Admin = "admin"
	// Agent is the user "agent", who may do what a test grants.
	Agent       = "agent"
	BadToken    = "bad-token"
	Unreachable = "unreachable"
)

const kubeconfig = `apiVersion: v1
kind: Config
clusters:
  - name: test
    cluster: {server: "https://127.0.0.1:6443", tls-server-name: 10.200.0.1, certificate-authority: certs/apiserver.crt}
  - {name: closed, cluster: {server: "https://127.0.0.1:6444"}}
users:
  - {name: admin, user: {token: %s}}
  - {name: agent, user: {token: %s}}
  - {name: stranger, user: {token: wrong}}
contexts:
  - {name: admin, context: {cluster: test, user: admin}}
  - {name: agent, context: {cluster: test, user: agent}}
  - {name: bad-token, context: {cluster: test, user: stranger}}
  - {name: unreachable, context: {cluster: closed, user: stranger}}
current-context: admin
`

// A Cluster is a running cluster.
type Cluster struct {
	dir string
	// cmd is kept so that the pipe to it stays open until this process ends.
	cmd *exec.Cmd
}

var shared = sync.OnceValues(start)

// Start returns the test binary's cluster.
func Start(t testing.TB) *Cluster {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("starting a cluster for tests takes root on Linux")
	}
	for _, name := range strings.Fields(`kube-apiserver kube-controller-manager kube-scheduler kubelet kubectl etcd
		containerd ctr runc ip nsenter unshare`) {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
	if _, err := os.Stat(filepath.Join(cniPath(), "ptp")); err != nil {
		t.Skipf("the CNI plugins are not in %s; set CNI_PATH", cniPath())
	}
	probe := exec.Command("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "true")
	if output, err := probe.CombinedOutput(); err != nil {
		t.Skipf("this machine allows no namespaces: %s", output)
	}
	c, err := shared()
	if err != nil {
		t.Fatalf("starting the cluster: %v", err)
	}
	return c
}

func cniPath() string {
	if path := os.Getenv("CNI_PATH"); path != "" {
		return path
	}
	return "/usr/lib/cni"
}

// Env returns the variables that lead to the cluster. The kubectl in their PATH is the real
// one, run inside the cluster's network.
func (c *Cluster) Env() []string {
	return []string{"PATH=" + c.dir + "/bin:" + os.Getenv("PATH"), "KUBECONFIG=" + c.dir + "/admin.yaml"}
}

// Dir returns a new directory that the node can mount, and that any user can write.
func (c *Cluster) Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp(c.dir, "volume-")
	if err = errors.Join(err, os.Chmod(dir, 0o777)); err != nil {
		t.Fatal(err)
	}
	return dir
}

// Kubectl runs kubectl as the administrator, and returns what it prints.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	cmd := exec.Command(c.dir+"/bin/kubectl", args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stdin, cmd.Stderr = append(c.Env(), "HOME="+c.dir), strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %q: %v: %s", args, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func start() (*Cluster, error) {
	dir, err := os.MkdirTemp("/tmp", "hermbox-") // a socket's path must be short
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, cmd: exec.Command("sh", "-c", outer, clusterScript)}
	if err := errors.Join(c.writeKeys(), writeImages(dir)); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	c.cmd.Dir, c.cmd.Stderr = dir, os.Stderr
	c.cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "KUBECONFIG=" + dir + "/admin.yaml",
		"CNI_PATH=" + cniPath(), "CGROUP=" + filepath.Base(dir),
	}
	if _, err := c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	return c, c.await()
}

func (c *Cluster) writeKeys() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	admin, agent := rand.Text(), rand.Text()
	return errors.Join(err,
		os.WriteFile(c.dir+"/key.pem", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600),
		os.WriteFile(c.dir+"/tokens.csv", []byte(admin+",admin,1,system:masters\n"+agent+",agent,2\n"), 0o600),
		os.WriteFile(c.dir+"/admin.yaml", fmt.Appendf(nil, kubeconfig, admin, agent), 0o600))
}

// await waits for the node, and then writes the kubectl that reaches it.
func (c *Cluster) await() error {
	exists := func(name string) bool { _, err := os.Stat(filepath.Join(c.dir, name)); return err == nil }
	for deadline := time.Now().Add(2 * time.Minute); !exists("ready"); time.Sleep(100 * time.Millisecond) {
		if exists("ended") || time.Now().After(deadline) {
			logs, _ := exec.Command("sh", "-c", `tail -n 8 "$0"/*.log`, c.dir).CombinedOutput()
			return fmt.Errorf("the node did not become ready\n%s", logs)
		}
	}
	kubectl, err := exec.LookPath("kubectl")
	// The outer shell's only child is unshare, which is in the cluster's network.
	child, childErr := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", c.cmd.Process.Pid))
	wrapper := fmt.Sprintf("#!/bin/sh\nexec nsenter --net=/proc/%s/ns/net '%s' \"$@\"\n",
		strings.TrimSpace(string(child)), kubectl)
	return errors.Join(err, childErr, os.Mkdir(c.dir+"/bin", 0o700),
		os.WriteFile(c.dir+"/bin/kubectl", []byte(wrapper), 0o700))
}
