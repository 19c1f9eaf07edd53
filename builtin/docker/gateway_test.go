package docker

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
)

func gatedSpec(settings map[string]any, gated bool) (*spec, error) {
	sandbox := sandboxWith(settings, abi.Resources{})
	sandbox.Gated = gated
	return newSpec(sandbox)
}

func TestSettingsThatWouldGoRoundTheGatewayAreRefused(t *testing.T) {
	dir, err := os.MkdirTemp("", "hb") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("unix", dir+"/socket")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()

	refused := map[string]map[string]any{"docker_network: false": {"network": false}}
	for text, words := range map[string]string{
		"--network host":                     "--network=host",
		"--net none":                         "--net=none",
		"--link db":                          "--link",
		"-p 80:80":                           "`hermbox forward`",
		"-P":                                 "--publish-all",
		"--dns 10.0.0.1":                     "--dns=",
		"--add-host a:10.0.0.1":              "--add-host",
		"--privileged":                       "--privileged",
		"--pid host":                         "--pid",
		"--cap-add net_admin":                "--cap-add=net_admin",
		"--cap-add SYS_PTRACE":               "--cap-add=SYS_PTRACE",
		"--cap-add ALL":                      "--cap-add=ALL",
		"--security-opt seccomp=unconfined":  "--security-opt",
		"--device /dev/dri/../sda":           "--device",
		"--volumes-from other":               "--volumes-from",
		"--runtime runsc":                    "--runtime",
		"--tmpfs /etc/hosts":                 "a mount at /etc/hosts",
		"-v /nonexistent/a:/etc/resolv.conf": "a mount at /etc/resolv.conf",
		"-v " + dir + "/socket:/s":           "/socket cannot go",
		"-v /dev:/host":                      "the mount of /dev",
	} {
		refused[words] = flags(text)
	}
	for words, settings := range refused {
		_, err := gatedSpec(settings, true)
		if err == nil || !strings.Contains(err.Error(), words) || !strings.Contains(err.Error(), "network_allow") {
			t.Errorf("%v: got %v; want %q", settings, err, words)
		}
		if _, err := gatedSpec(settings, false); err != nil {
			t.Errorf("%v without the gateway: %v", settings, err)
		}
	}

	harmless := flags("--cap-add NET_RAW --device /dev/dri/card0 --hostname box --read-only -u 1000 " +
		"--privileged=false --security-opt label=disable --runtime crun -v " + t.TempDir() + ":/data")
	if s, err := gatedSpec(harmless, true); err != nil || s.host.NetworkMode != "none" {
		t.Errorf("got %v, and %+v", err, s)
	}
}

func TestEveryFlagThatIsRefusedBehindTheGatewayExists(t *testing.T) {
	all := baseSpec(false).flags()
	for name := range ungatedFlags {
		if all.Lookup(name) == nil {
			t.Errorf("there is no flag --%s", name)
		}
	}
}

func TestAContainerBehindTheGatewayPassesForNoOther(t *testing.T) {
	gated, _ := gatedSpec(nil, true)
	for _, settings := range []map[string]any{nil, {"network": false}, flags("--network none")} {
		other, _ := gatedSpec(settings, false)
		if other.shape == gated.shape || other.firstRelease == gated.firstRelease ||
			other.plan.Fingerprint == gated.plan.Fingerprint {
			t.Errorf("it passes for one with %v", settings)
		}
	}
}
