# Runs a one-node cluster until its input ends. It is the first process of namespaces of
# its own, and starts in the cluster's directory, which has the keys and the images.
# shellcheck shell=bash
set -eu
dir=$PWD
trap exit TERM
{ cat; kill 1; } <&0 &

ip link set lo up
ip address add 10.200.0.1/32 dev lo
for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
# The kubelet would change the settings of the whole machine.
mount --bind -o ro /proc/sys /proc/sys
# It insists on writing these, so it gets plain files in their place.
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
	echo 0 >"/run/${name##*/}"
	mount --bind "/run/${name##*/}" "/proc/sys/$name"
done
mount --make-rshared /

mkdir cni static
cat >cni/10-test.conflist <<END
{"cniVersion": "0.4.0", "name": "test", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.201.0.0/24"}}]}
END
mount --bind /proc/sys/net /proc/sys/net && mount -o remount,bind,rw /proc/sys/net # these are the namespace's own

cat >containerd.toml <<END
version = 2
root = "$dir/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "hermbox.test/pause:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {bin_dir = "$CNI_PATH", conf_dir = "$dir/cni"}
END

cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failCgroupV1: false
failSwapOn: false
featureGates: {KubeletInUserNamespace: true}
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $dir/static
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
END

etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
	--listen-peer-urls http://127.0.0.1:2380 &>etcd.log &
containerd --config containerd.toml &>containerd.log &
kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir certs --advertise-address 10.200.0.1 \
	--service-cluster-ip-range 10.202.0.0/24 --token-auth-file tokens.csv --authorization-mode RBAC \
	--service-account-issuer https://hermbox.test --service-account-key-file key.pem --service-account-signing-key-file key.pem \
	--kubelet-preferred-address-types InternalIP --watch-cache=false &>apiserver.log &

until ctr version &>/dev/null; do sleep 0.2; done
ctr --namespace k8s.io images import images.tar
until [[ -f certs/apiserver.crt ]] && kubectl --context admin get --raw /readyz &>/dev/null; do sleep 0.5; done

kube-controller-manager --kubeconfig admin.yaml --leader-elect=false --secure-port 0 --flex-volume-plugin-dir static \
	--controllers serviceaccount,persistentvolume-binder,pvc-protection,pv-protection,nodelifecycle &>controller.log &
kube-scheduler --kubeconfig admin.yaml --leader-elect=false --secure-port 0 &>scheduler.log &
kubelet --kubeconfig admin.yaml --config kubelet.yaml --root-dir "$dir/kubelet" --hostname-override node \
	--node-ip 10.200.0.1 &>kubelet.log || kill 1 &

until kubectl --context admin get node/node serviceaccount/default &>/dev/null; do sleep 0.5; done
kubectl --context admin wait --for condition=Ready --timeout 3m node/node
touch ready
wait
