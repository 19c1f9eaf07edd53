name: kubernetes
version: 1.1.0
kind: backend
abi: 1
transport: duplex
display_name: Kubernetes
description: A hardened pod, through kubectl
setup:
  - Install kubectl, and set terminal.kubernetes_context to one of `kubectl config get-contexts`
  - Set terminal.kubernetes_image to an image that has bash
flags:
  cache_path_base: /workspace/.hermes
  session_isolated_when_nonpersistent: true
settings:
  context: {type: string, description: "The kubeconfig's context; the current one is never used"}
  namespace: {type: string, description: "The pods' namespace, if not the context's"}
  image: {type: string, default: "nikolaik/python-nodejs:python3.14-nodejs22", description: "The pod's image, which needs bash"}
  user: {type: int, default: 1000, description: "The user and group id of commands, which cannot be 0"}
  runtime_class: {type: string, description: "The pod's runtime class, such as gvisor"}
  service_account: {type: string, description: "The pod's service account, for pulling images; its token is not mounted"}
  storage_class: {type: string, description: "The storage class of a persistent sandbox's volume"}
  deadline_seconds: {type: int, default: 86400, description: "How long a pod may live, busy or not"}
capabilities:
  process:
    programs: [kubectl]
    env: [KUBECONFIG, HTTPS_PROXY, NO_PROXY, https_proxy, no_proxy, AWS_PROFILE, AWS_REGION, AWS_CONFIG_FILE, CLOUDSDK_CONFIG, AZURE_CONFIG_DIR]
    templates:
      config: ["--context={context}", config, view, --minify, --output=json]
      may_create: ["--context={context}", "--namespace={namespace}", --request-timeout=5s, auth, can-i, create, pods]
      may_exec: ["--context={context}", "--namespace={namespace}", --request-timeout=5s, auth, can-i, create, pods, --subresource=exec]
      may_claim: ["--context={context}", "--namespace={namespace}", --request-timeout=5s, auth, can-i, create, persistentvolumeclaims]
      get_pod: ["--context={context}", "--namespace={namespace}", --request-timeout=20s, get, --ignore-not-found, --output=json, "pod/{sandbox}"]
      get_claim: ["--context={context}", "--namespace={namespace}", --request-timeout=20s, get, --ignore-not-found, --output=json, "pvc/{sandbox}"]
      delete_pod: ["--context={context}", "--namespace={namespace}", --request-timeout=90s, delete, --ignore-not-found, --timeout=90s, "pod/{sandbox}"]
      delete_claim: ["--context={context}", "--namespace={namespace}", --request-timeout=20s, delete, --ignore-not-found, --wait=false, "pvc/{sandbox}"]
      exec: ["--context={context}", "--namespace={namespace}", exec, --stdin, --container=sandbox, "{sandbox}", --, "{command}"]
      create_claim: ["--context={context}", "--namespace={namespace}", --request-timeout=20s, create, --validate=false, --filename=-, "<",
        apiVersion=v1, kind=PersistentVolumeClaim, "metadata.name={sandbox}", metadata.labels.app=hermbox,
        spec.accessModes.0=ReadWriteOnce, "spec.storageClassName={storage_class}", "spec.resources.requests.storage={disk_mb}Mi"]
      create_pod:
        - --context={context}
        - --namespace={namespace}
        - --request-timeout=20s
        - create
        - --validate=false
        - --filename=-
        - "<"
        - apiVersion=v1
        - kind=Pod
        - metadata.name={sandbox}
        - metadata.labels.app=hermbox
        - spec.restartPolicy=Never
        - spec.activeDeadlineSeconds:={deadline_seconds}
        - spec.terminationGracePeriodSeconds:=2
        - spec.runtimeClassName={runtime_class}
        - spec.serviceAccountName={service_account}
        - spec.automountServiceAccountToken:=false
        - spec.enableServiceLinks:=false
        - spec.securityContext.runAsNonRoot:=true
        - spec.securityContext.runAsUser:={user}
        - spec.securityContext.runAsGroup:={user}
        - spec.securityContext.fsGroup:={user}
        - spec.securityContext.fsGroupChangePolicy=OnRootMismatch
        - spec.securityContext.seccompProfile.type=RuntimeDefault
        # Without a claim, the volume is an emptyDir.
        - spec.volumes.0.name=home
        - spec.volumes.0.persistentVolumeClaim.claimName={volume}
        - spec.containers.0.name=sandbox
        - spec.containers.0.image={image}
        - spec.containers.0.command.0=bash
        - spec.containers.0.command.1=-c
        - spec.containers.0.command.2={idle_watch}
        - spec.containers.0.env.0.name=HOME
        - spec.containers.0.env.0.value=/workspace
        - spec.containers.0.volumeMounts.0.name=home
        - spec.containers.0.volumeMounts.0.mountPath=/workspace
        - spec.containers.0.securityContext.allowPrivilegeEscalation:=false
        - spec.containers.0.securityContext.capabilities.drop.0=ALL
        - spec.containers.0.resources.limits.cpu={cpu}
        - spec.containers.0.resources.limits.memory={memory_mb}Mi
        - spec.containers.0.resources.limits.ephemeral-storage={disk_mb}Mi
        # Otherwise a node would have to set the whole limit aside.
        - spec.containers.0.resources.requests.ephemeral-storage=1Mi
    reason: Creates a pod and a volume for each sandbox, and runs commands in the pod
