package tests

import (
	"strings"
	"testing"

	"github.com/docker/docker/api/types/network"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime"
)

func TestEnginesTakeCommonFlags(t *testing.T) {
	onEachEngine(t, func(t *testing.T, u *dockerUser) {
		const common = `docker_extra_args: [--init, -it, --shm-size=2g, --restart, unless-stopped, --pull=never, -v, /data, ` +
			`--mount, "type=tmpfs,dst=/small,tmpfs-size=1m", --sysctl, kernel.msgmax=4321, --security-opt, no-new-privileges=false`
		u.set(common + "]")
		first := u.exec(`echo kept > /data/f; grep -E ' /(dev/shm|small) ' /proc/mounts | grep -o 'size=[0-9]*' | sort
			cat /proc/sys/kernel/msgmax; grep NoNewPrivs /proc/self/status`)
		wantOutput(t, first, "size=1024\nsize=2097152\n4321\nNoNewPrivs:\t0")
		wantWords(t, strings.Join(first.Notices, "\n"), "--shm-size in terminal.docker_extra_args takes the place of terminal.docker_shm_size")

		u.set(common + ", --hostname, other]")
		u.prints(`echo $HOSTNAME; cat /data/f`, "other\nkept")
	})
}

func TestDockerJoinsANetworkAsAsked(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t)
	options := network.CreateOptions{Internal: true, IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: "192.0.2.0/24"}}}}
	name := must(u.engine.Client.NetworkCreate(t.Context(), "flags", options)).ID
	u.set("docker_extra_args: [--network, " + name + ", --ip, 192.0.2.77, --hostname, box]")
	u.prints(`grep -w box /etc/hosts`, "192.0.2.77\tbox")
}

func TestAFlagCannotOverrideAPinnedLimit(t *testing.T) {
	t.Parallel()
	u := newDockerUser(t, "docker_extra_args: [-m, 300m]")
	if got := u.memoryLimit(); got != 300<<20 {
		t.Errorf("with nothing pinned, the limit is %d", got)
	}
	u.Write(u.Managed+"/config.yaml", "terminal:\n  container_memory: 200\n")
	u.set("docker_extra_args: [-m, 300m]")
	result := u.exec("true")
	wantFailure(t, result, abi.Denied, "would override terminal.container_memory")
	if result.Status != runtime.StatusRefused {
		t.Errorf("the status is %s", result.Status)
	}
}
