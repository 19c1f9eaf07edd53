package tests

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/testcluster"
	"github.com/hermbox/hermbox/internal/testing/testenv"
)

// tenancy is a namespace that admits only restricted pods, the role that the manual gives,
// and a volume for one claim.
const tenancy = `
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s, labels: {pod-security.kubernetes.io/enforce: restricted}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: agent, namespace: %[1]s}
rules:
  - {apiGroups: [""], resources: [pods, persistentvolumeclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: agent, namespace: %[1]s}
roleRef: {kind: Role, name: agent}
subjects: [{kind: User, name: agent}]
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {storageClassName: %[1]s, capacity: {storage: 1Ti}, accessModes: [ReadWriteOnce], hostPath: {path: %[2]s}}
`

type kubernetesUser struct {
	*testenv.User
	cluster   *testcluster.Cluster
	namespace string
}

func newKubernetesUser(t *testing.T, keys ...string) *kubernetesUser {
	t.Parallel()
	u := &kubernetesUser{cluster: testcluster.Start(t), User: testenv.NewUser(t), namespace: "test-" + strings.ToLower(rand.Text())}
	u.Environ = append(u.Environ[1:], u.cluster.Env()...)
	u.cluster.Kubectl(t, fmt.Sprintf(tenancy, u.namespace, u.cluster.Dir(t)), "create", "--validate=false", "--filename=-")
	u.kubectl("wait", "--for=create", "serviceaccount/default")
	u.set(keys...)
	t.Cleanup(func() {
		if left := u.kubectl("get", "pods", "--output=name"); left != "" {
			t.Errorf("pods are left: %s", left)
		}
	})
	return u
}

func (u *kubernetesUser) set(keys ...string) {
	u.Configure(withKeys(fmt.Sprintf("terminal:\n  backend: kubernetes\n  kubernetes_context: %s\n  kubernetes_image: %s\n"+
		"  kubernetes_namespace: %s\n  kubernetes_storage_class: %[3]s\n  container_cpu: 0\n  container_memory: 0\n",
		testcluster.Agent, testcluster.Image, u.namespace), keys))
}

func (u *kubernetesUser) kubectl(args ...string) string {
	u.T.Helper()
	return u.cluster.Kubectl(u.T, "", append(args, "--namespace="+u.namespace)...)
}

func TestKubernetesConforms(t *testing.T) {
	// The cases may wait long for their turn, and the pod must not end as idle meanwhile.
	conformOrSample(t, newKubernetesUser(t, "lifetime_seconds: 3600").Open(), "kubernetes")
}

func TestKubernetesPodIsHardenedAndLimited(t *testing.T) {
	u := newKubernetesUser(t, "container_persistent: false", "container_cpu: 0.5", "container_memory: 100", "container_disk: 64",
		"kubernetes_user: 1234", "kubernetes_runtime_class: other", "kubernetes_service_account: puller", "kubernetes_deadline_seconds: 600")
	u.cluster.Kubectl(t, "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: other}, handler: runc}", "apply", "--filename=-")
	u.kubectl("create", "serviceaccount", "puller")
	rt := u.Open()
	wantOutput(t, attempt(rt, "", `echo $(id -u; pwd; grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; ls /var/run/secrets)`),
		"1234 /workspace CapBnd: 0000000000000000 NoNewPrivs: 1 Seccomp: 2")
	got := u.kubectl("get", "pods,pvc", "--output=jsonpath={.items[*].spec['runtimeClassName','serviceAccountName','activeDeadlineSeconds','volumes']} {..spec.containers[0].resources.limits}")
	if want := `other puller 600 [{"emptyDir":{},"name":"home"}] {"cpu":"500m","ephemeral-storage":"64Mi","memory":"100Mi"}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	const hog = "head -c %[1]dM /dev/zero | tail -c %[1]dM | wc -c"
	wantOutput(t, attempt(rt, "", fmt.Sprintf(hog, 10)), "10485760")
	if result := attempt(rt, "", fmt.Sprintf(hog, 300)); result.Stdout == "314572800\n" {
		t.Error("the memory limit did not hold")
	}
	attempt(rt, "", "touch ~/file")
	stopSandbox(t, rt)
	wantOutput(t, attempt(rt, "", "ls ~"), "")
}

func TestKubernetesHomeOutlastsItsPods(t *testing.T) {
	u := newKubernetesUser(t)
	rt := u.Open()
	wantOutput(t, attempt(rt, "", "sleep 309 &"), "")
	wantOutput(t, attempt(u.Open(), "", "pgrep -cfx 'sleep 309'"), "1")

	result := during(rt, "echo ran >>~/count; echo up; sleep 60", func() { u.kubectl("delete", "pods", "--all") })
	wantFailure(t, result, abi.Unreachable, "lost")
	result = attempt(rt, "", "cat ~/count")
	wantOutput(t, result, "ran")
	wantNotice(t, result, "vanished")

	u.set("container_disk: 1024")
	result = attempt(rt, "", "cat ~/count")
	wantOutput(t, result, "ran")
	wantNotice(t, result, "container_disk is not applied")

	u.set("kubernetes_namespace: default")
	wantFailure(t, attempt(rt, "", "true"), abi.NotConfigured, "the pod is in the namespace "+u.namespace)
	u.set()
	destroySandboxes(t, rt)
	await(t, "the claim is gone", func() bool { return u.kubectl("get", "pvc", "--output=name") == "" })
}

func TestKubernetesPodEndsItselfWhenIdle(t *testing.T) {
	u := newKubernetesUser(t, "lifetime_seconds: 1")
	endsItselfWhenIdle(t, u.User, func() bool {
		return u.kubectl("get", "pods", "--field-selector=status.phase=Running", "--output=name") != ""
	})
}

func TestKubernetesNamesWhatIsWrong(t *testing.T) {
	u := newKubernetesUser(t)
	u.cluster.Kubectl(t, "{apiVersion: v1, kind: LimitRange, metadata: {name: small}, spec: {limits: [{type: Container, max: {memory: 1Gi}}]}}",
		"create", "--filename=-", "--namespace="+u.namespace)
	rt := u.Open()
	for key, want := range map[string]abi.Error{
		"kubernetes_context: ''":                            {Kind: abi.NotConfigured, Message: "kubernetes_context is not set"},
		"kubernetes_context: absent":                        {Kind: abi.NotConfigured, Message: "absent"},
		"kubernetes_context: " + testcluster.BadToken:       {Kind: abi.Denied, Message: "logged in"},
		"kubernetes_context: " + testcluster.Unreachable:    {Kind: abi.Unreachable, Message: "refused"},
		"kubernetes_namespace: default":                     {Kind: abi.Denied, Message: "forbidden"},
		"kubernetes_user: 0":                                {Kind: abi.NotConfigured, Message: "kubernetes_user"},
		"kubernetes_runtime_class: absent":                  {Kind: abi.NotConfigured, Message: "RuntimeClass"},
		"kubernetes_runtime_class: Not Valid":               {Kind: abi.NotConfigured, Message: "Not Valid"},
		"container_memory: 2048":                            {Kind: abi.Denied, Message: "maximum memory"},
		"kubernetes_image: 127.0.0.1:6444/absent":           {Kind: abi.NotConfigured, Message: "ImagePull"},
		"kubernetes_image: " + testcluster.ImageWithoutBash: {Kind: abi.Unsupported, Message: "no bash"},
	} {
		u.set(key, "container_persistent: false")
		wantFailure(t, attempt(rt, key, "true"), want.Kind, want.Message)
	}
	u.set()
	wantHealth(t, rt, "kubernetes", "true cluster: the namespace "+u.namespace, "true pods", "true pods/exec", "true persistentvolumeclaims")
	u.set("kubernetes_namespace: default", "container_persistent: false")
	wantHealth(t, rt, "kubernetes", "true cluster", "false pods: may not", "false pods/exec: may not")
	u.set()

	// The kubectl of the first command is still connected.
	u.set("container_memory: 512")
	output(t, rt, "kubernetes", "true")
	u.Write(u.Profile+"/.env", "KUBECONFIG="+u.Root+"/absent\n")
	wantFailure(t, attempt(rt, "", "true"), abi.NotConfigured, testcluster.Agent)
	u.Write(u.Profile+"/.env", "")
}

// onFakeAPIServer is for answers that a real server cannot be made to give. It gives them to the
// real kubectl, when that creates something. user is the kubeconfig's.
func onFakeAPIServer(t *testing.T, user string, refusal func() (code int, message string)) *testenv.User {
	t.Parallel()
	if _, err := exec.LookPath("kubectl"); err != nil {
		t.Skip("kubectl is not installed")
	}
	known := map[string]string{
		"/api":  `{"versions": ["v1"]}`,
		"/apis": `{"groups": []}`,
		"/api/v1": `{"groupVersion": "v1", "resources": [{"name": "pods", "kind": "Pod", "namespaced": true, "verbs": ["get"]},
			{"name": "persistentvolumeclaims", "kind": "PersistentVolumeClaim", "shortNames": ["pvc"], "namespaced": true, "verbs": ["get"]}]}`,
		"/api/v1/namespaces/default": `{"apiVersion": "v1", "kind": "Namespace"}`,
	}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		code, message := http.StatusNotFound, "not found"
		switch {
		case known[r.URL.Path] != "":
			fmt.Fprint(w, known[r.URL.Path])
			return
		case r.Method == http.MethodPost:
			if code, message = refusal(); code == 0 {
				panic(http.ErrAbortHandler)
			}
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(code)
		reason := map[int]string{
			403: "Forbidden", 404: "NotFound", 409: "AlreadyExists", 410: "Gone", 429: "TooManyRequests", 503: "ServiceUnavailable",
		}[code]
		fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "message": %q}`,
			code, reason, message)
	}))
	t.Cleanup(server.Close)
	u := testenv.NewUser(t)
	u.Write(u.Home+"/.kube/config", fmt.Sprintf("{clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}], "+
		"users: [{name: c, user: %s}], contexts: [{name: c, context: {cluster: c, user: c}}]}", server.URL, user))
	u.Configure("terminal: {backend: kubernetes, kubernetes_context: c, container_persistent: false}")
	return u
}

func TestKubernetesErrorKinds(t *testing.T) {
	var status, attempts atomic.Int32
	rt := onFakeAPIServer(t, "{token: any}", func() (int, string) {
		attempts.Add(1)
		return int(status.Load()), "made to fail"
	}).Open()
	for code, kind := range map[int32]abi.Kind{0: abi.Unreachable, 404: abi.NotConfigured, 409: abi.Unreachable, 410: abi.Unreachable, 429: abi.RateLimited, 503: abi.Unreachable} {
		status.Store(code)
		wantFailure(t, attempt(rt, "", "true"), kind, "kubectl failed")
		if n := attempts.Swap(0); n < 1 || n > 11 {
			t.Errorf("%d was tried %d times", code, n)
		}
	}
}

func TestKubernetesKeepsAllOfAPolicysRefusal(t *testing.T) {
	u := onFakeAPIServer(t, "{token: any}", func() (int, string) {
		return 403, "admission webhook \"gate\" denied the request: [labels] owner not found\n[images] not from our registry"
	})
	const want = `"gate" denied the request: [labels] owner not found [images] not from our registry`
	wantFailure(t, attempt(u.Open(), "", "true"), abi.Denied, want)
}

func TestKubernetesNamesTheMissingCredentialPlugin(t *testing.T) {
	u := onFakeAPIServer(t, "{exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: no-such-login}}", nil)
	wantFailure(t, attempt(u.Open(), "", "true"), abi.NotConfigured, "executable no-such-login not found")
}

func TestKubernetesCredentialPluginGetsTheAWSProfile(t *testing.T) {
	const login = `{exec: {apiVersion: client.authentication.k8s.io/v1beta1, ` +
		`command: sh, args: [-c, 'echo "no login for $AWS_PROFILE" >&2; exit 1']}}`
	u := onFakeAPIServer(t, login, nil)
	u.Environ = append(u.Environ, "AWS_PROFILE=work")
	wantFailure(t, attempt(u.Open(), "", "true"), abi.Denied, "no login for work")
}

func TestKubernetesNamesTheMissingProgram(t *testing.T) {
	u := testenv.NewUser(t)
	u.Environ[0] = "PATH=" + u.Root
	u.Configure("terminal:\n  backend: kubernetes\n  kubernetes_context: any\n")
	wantFailure(t, attempt(u.Open(), "", "true"), abi.NotConfigured, "kubectl is not in PATH")
}
