name: singularity
version: 1.0.0
kind: backend
abi: 1
transport: duplex
display_name: Singularity
description: An Apptainer or Singularity instance on this machine
setup:
  - Install Apptainer or Singularity, on a machine that allows user namespaces
  - Set terminal.singularity_image to an image that has bash, as a docker:// address or an absolute path
flags:
  cache_path_base: ~/.hermes
  session_isolated_when_nonpersistent: true
settings:
  image: {type: string, default: "docker://nikolaik/python-nodejs:python3.14-nodejs22", description: "The instance's image, which needs bash"}
capabilities:
  process:
    programs: [apptainer, singularity]
    env: [APPTAINER_CACHEDIR, APPTAINER_TMPDIR, APPTAINER_CONFIGDIR, SINGULARITY_CACHEDIR, SINGULARITY_TMPDIR, SINGULARITY_CONFIGDIR,
      XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS, HTTP_PROXY, HTTPS_PROXY, NO_PROXY, http_proxy, https_proxy, no_proxy]
    templates:
      version: [--version]
      list: [instance, list, --json, "{sandbox}"]
      start: [instance, start, --userns, --containall, --no-eval, "--no-mount=hostfs,cwd,bind-paths",
        "--home={dir/home}:/root", "--workdir={dir/work}", "--overlay={dir/overlay}",
        "--cpus={cpu}", "--memory={memory_mb}M", "{image}", "{sandbox}"]
      start_unlimited: [instance, start, --userns, --containall, --no-eval, "--no-mount=hostfs,cwd,bind-paths",
        "--home={dir/home}:/root", "--workdir={dir/work}", "--overlay={dir/overlay}", "{image}", "{sandbox}"]
      watch: [exec, --cleanenv, --no-eval, --pwd=/, "instance://{sandbox}",
        bash, -c, '(eval "$0"; kill -INT 1) &>/dev/null & echo $EUID', "{idle_watch}"]
      exec: [--silent, exec, --cleanenv, --no-eval, --pwd=/, "instance://{sandbox}", "{command}"]
      stop: [instance, stop, --timeout=2, "{sandbox}"]
    reason: Starts an instance for each sandbox, and runs commands in it
