name: bubblewrap
version: 0.1.0
kind: backend
abi: 1
transport: duplex
description: A bubblewrap sandbox on this machine, with the project and no network
setup:
  - Install bubblewrap, on a Linux machine that allows user namespaces
flags:
  skip_container_guards: false
  cache_path_base: ~/.hermes
  session_isolated_when_nonpersistent: true
capabilities:
  process:
    programs: [bwrap]
    reason: Starts a sandbox for each project, and runs commands in it
    # Braces are placeholders, so the scripts have none. README.md explains how they work together.
    templates:
      # Fails where bwrap cannot make a sandbox.
      check:
        [--unshare-all, --as-pid-1, --cap-drop, ALL, --clearenv, --proc, /proc,
        --ro-bind, /usr, /usr, --ro-bind, /bin, /bin, --ro-bind, /lib, /lib, --ro-bind-try, /lib64, /lib64,
        flock, --version]

      # All that commands can see is listed here. No mount point may lie in a folder that they could
      # write before, where it could have become a link. So /tmp is new each time, and no project is in /run/home.
      start:
        [--unshare-all, --as-pid-1, --cap-drop, ALL, --proc, /proc, --dev, /dev,
        --clearenv, --setenv, HOME, /run/home, --setenv, PATH, "/usr/local/bin:/usr/bin:/bin",
        --ro-bind, /usr, /usr, --ro-bind, /bin, /bin, --ro-bind, /lib, /lib, --ro-bind-try, /lib64, /lib64,
        --ro-bind, /etc/passwd, /etc/passwd, --ro-bind, /etc/group, /etc/group, --ro-bind-try, /etc/hosts, /etc/hosts,
        --ro-bind-try, /etc/alternatives, /etc/alternatives, --ro-bind-try, /etc/ld.so.cache, /etc/ld.so.cache,
        --bind, "{dir/home}", /run/home, --tmpfs, /tmp,
        --bind, "{workspace}", "{workspace}",
        --ro-bind, "{dir/calls}", /calls, --chdir, /calls,
        bash, -c,
        # Process 1 locks /calls and serves the queue. bwrap would wait for it, so it ends bwrap,
        # which is alone with it in a process group.
        '(($$ == 1)) && exec 8<. 9<>queue && flock -w 30 8 || exit;
        exec </dev/null &>/dev/null; kill -TERM 0;
        set -m; trap exit USR1;
        (eval "$2"; kill -USR1 1) 8<&- 9<&- &
        while read -r call <&9 && [[ ! -e stop ]]; do bash -c "$1" "$call" 8<&- 9<&- & done;
        kill -KILL -1',
        init,
        # $1 serves one call. It says when the pipes are open, and later gives the exit status.
        'cd "$0" && line=$(<line) && exec 7>status || exit;
        (echo open >&7; exec 7>&-; cd /; eval "exec setsid $line") <in >out 2>err;
        echo $? >&7',
        "{idle_watch}"]

      # The rest run beside the sandbox, in small ones that share only /calls with it.

      # Exits with 10 while process 1 holds its lock.
      running:
        [--unshare-all, --as-pid-1, --cap-drop, ALL, --clearenv,
        --ro-bind, /usr, /usr, --ro-bind, /bin, /bin, --ro-bind, /lib, /lib, --ro-bind-try, /lib64, /lib64,
        --ro-bind, "{dir/calls}", /calls,
        flock, --shared, --nonblock, --conflict-exit-code, "10", /calls, "true"]

      # Queues a call and copies its streams, until it or the sandbox ends.
      exec:
        [--unshare-all, --as-pid-1, --cap-drop, ALL, --clearenv, --dev, /dev,
        --ro-bind, /usr, /usr, --ro-bind, /bin, /bin, --ro-bind, /lib, /lib, --ro-bind-try, /lib64, /lib64,
        --bind, "{dir/calls}", /calls,
        bash, -c,
        'call=$(mktemp -d /calls/call.XXXXXXXX) && cd "$call" && mkfifo in out err status &&
        printf "%q " "$@" >line && exec 3<&0 || exit;
        (echo "$call" >../queue; exec 7<status;
        cat <&3 >in & cat out & out=$!; cat err >&2 &
        read -r <&7; rm -r "$call";
        wait $out $!; read -r code <&7 || code=137; exit "$code") &
        (flock --shared /calls true; exit 137) &
        wait -n',
        relay, "{command}"]

      # Wakes process 1 until it has gone, and leaves /calls ready for the next start.
      stop:
        [--unshare-all, --as-pid-1, --cap-drop, ALL, --clearenv,
        --ro-bind, /usr, /usr, --ro-bind, /bin, /bin, --ro-bind, /lib, /lib, --ro-bind-try, /lib64, /lib64,
        --bind, "{dir/calls}", /calls, --chdir, /calls,
        bash, -c,
        '[[ -p queue ]] || mkfifo queue; touch stop && exec 9<>queue || exit;
        until echo >&9; flock --shared -w 0.1 . true; do
        if ((SECONDS > 60)); then echo "process 1 does not answer" >&2; exit 1; fi;
        done;
        rm -rf stop call.*']
