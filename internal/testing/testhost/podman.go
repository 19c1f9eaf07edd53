package testhost

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

var (
	rootfulPodman  = sync.OnceValues(func() (*Engine, error) { return startPodman(false) })
	rootlessPodman = sync.OnceValues(func() (*Engine, error) { return startPodman(true) })
)

// Podman returns the test binary's Podman service that runs as root.
func Podman(t testing.TB) *Engine { return podman(t, rootfulPodman) }

// OwnPodman is to [Podman] as [OwnDocker] is to [Docker].
func OwnPodman(t testing.TB) *Engine {
	return podman(t, func() (*Engine, error) { return startPodman(false) })
}

// RootlessPodman returns the one that runs as nobody, with a range of further ids.
func RootlessPodman(t testing.TB) *Engine { return podman(t, rootlessPodman, "setpriv", "newuidmap") }

func podman(t testing.TB, start func() (*Engine, error), programs ...string) *Engine {
	t.Helper()
	need(t, append([]string{"podman", "catatonit", "ip", "ldd"}, programs...)...)
	e, err := start()
	if err != nil {
		t.Fatalf("starting podman: %v", err)
	}
	return e
}

// podmanConfig keeps Podman from systemd and from the firewall. It takes the folders of
// Podman itself and of catatonit, and the peer's.
const podmanConfig = `[containers]
log_driver = "k8s-file"
netns = "none"
default_ulimits = []
[network]
network_config_dir = "%[3]s/networks"
firewall_driver = "none"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
exit_command_delay = 20 # each exec's monitor would otherwise stay for five minutes
lock_type = "file"
runtime = "runc"
tmp_dir = "%[3]s/run/libpod"
image_copy_tmp_dir = "%[3]s/run"
helper_binaries_dir = ["%[1]s", "%[1]s/../lib/podman", "%[1]s/../libexec/podman", "%[2]s"]
`

func startPodman(rootless bool) (*Engine, error) {
	p, err := newPeer()
	if err != nil {
		return nil, err
	}
	program, err := filepath.EvalSymlinks(find("podman"))
	if err != nil {
		return nil, err
	}
	programs := filepath.Dir(program) // conmon and runc may be there, and not on PATH
	for name, content := range map[string]string{
		"containers.conf":                fmt.Sprintf(podmanConfig, programs, filepath.Dir(find("catatonit")), p.dir),
		".config/containers/policy.json": `{"default": [{"type": "insecureAcceptAnything"}]}`,
		"subids":                         "nobody:200000:65536\n",
	} {
		path := filepath.Join(p.dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			return nil, err
		}
	}
	e := &Engine{Socket: p.dir + "/podman.sock", peer: p}
	setup := "ip link set lo up && mkdir -m 700 run && mount -t tmpfs tmpfs /dev/shm && mount --make-rshared /"
	setup += " && { mount --bind /bin/false /usr/bin/dpkg || true; }" // with which `info` spends seconds on versions
	server := []string{
		"env", "PATH=" + programs + ":" + searchPath(), "CONTAINERS_CONF=" + p.dir + "/containers.conf",
		"XDG_RUNTIME_DIR=" + p.dir + "/run",
		program, "--root", p.dir + "/data", "--runroot", p.dir + "/run/storage", "system", "service", "--time=0",
		"unix://" + e.Socket,
	}
	if rootless {
		setup += " && mount --bind subids /etc/subuid && mount --bind subids /etc/subgid && chown -R nobody: ."
		server = append([]string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"}, server...)
	} else {
		setup += " && mount -t tmpfs tmpfs /var/lib" // it keeps a cache there, whatever its root
	}
	if err := p.start("--net", setup, server...); err != nil {
		return nil, err
	}
	return e, e.connect()
}
