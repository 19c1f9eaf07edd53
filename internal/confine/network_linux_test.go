package confine

import (
	"testing"

	"github.com/hermbox/hermbox/internal/testing/jailkind"
)

func TestLoopbackIsTheJailsOwn(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, 1}, func(t *testing.T, k kernel) {
		f := newFullFixture(t, k)
		f.stops("$probe dial tcp "+f.listen("tcp", "127.0.0.1:0"), "$probe dial unix "+f.listen("unix", "@"+f.root))
		f.serve("tcp4", "127.0.0.1:80")
		f.serve("unix", "@own")
		f.works("$probe dial unix @own")
		f.works(": </dev/tcp/localhost/80 && : </dev/tcp/$HOSTNAME/80 && getent ahostsv4 localhost")
		if exists("/proc/net/if_inet6") {
			f.serve("tcp6", "[::1]:81")
			f.works(": </dev/tcp/localhost/81 && : </dev/tcp/$HOSTNAME/81 && getent ahostsv6 localhost")
		}
	})
}

func TestNetworkSettingOpensTheHostsLoopbackAlone(t *testing.T) {
	t.Parallel()
	jailkind.Both(t, func(t *testing.T, _ bool) {
		for _, k := range []kernel{0, withScopes, withTruncate} {
			f := newFixture(t, k)
			dial := "$probe dial tcp " + f.listen("tcp", "127.0.0.1:0")
			f.fails(dial)
			f.access.Network = true
			f.works(dial)
			f.stops("$probe dial unix "+f.listen("unix", "@"+f.root),
				"$probe dial unix "+f.listen("unix", f.root+"/stream"),
				"$probe pair "+f.listen("unixgram", f.root+"/datagram"))
		}
	})
}

func TestHostSocketsMustBeNamed(t *testing.T) {
	t.Parallel()
	onKernels(t, []kernel{0, withScopes, 1}, func(t *testing.T, k kernel) {
		for _, network := range []bool{false, true} {
			if network && runningKernel(k) < withScopes {
				continue // there are no Unix sockets at all
			}
			f := newFullFixture(t, k)
			f.write(f.root+"/read/file", "")
			f.access.Network, f.access.Read = network, append(f.access.Read, f.root+"/read")
			var dials, sockets []string
			for _, dir := range []string{f.work, f.root + "/read", f.root} {
				sockets = append(sockets, f.listen("unix", dir+"/host"))
				dials = append(dials, "$probe dial unix "+dir+"/host")
			}
			f.stops(append(dials, "$probe pair "+f.listen("unixgram", f.work+"/datagram"))...)

			f.serve("unix", f.work+"/own")
			later := "$probe dial unix " + f.listen("unix", f.work+"/later")
			f.await("a new socket is closed", func() bool {
				_, status, _ := f.try(later)
				return status == 1
			})
			f.works("$probe dial unix own")

			f.access.Write = append(f.access.Write, sockets...)
			for _, dial := range dials {
				f.works(dial)
			}
		}
	})
}
