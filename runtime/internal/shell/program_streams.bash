# shellcheck shell=bash disable=SC2016,SC2154
#
# Joins this process's streams to the named pipes of a program. The host sets nonce and dir, and
# the streams as for program_monitor.bash.

record() { printf '\036%s%s\0' "$nonce" "$1"; }

# Prints who it is before it starts, so that the host can skip a login's banner, and can end it.
relay() { exec "$BASH" --norc -c 'printf "\036%sready %s\0" "$0" $$ && exec cat <"$1"' "$nonce" "$dir/$1"; }

trap '' HUP INT TERM
cd "$dir" || exit
[[ $__hermbox_stdout == pipe ]] && relay out &
[[ $__hermbox_stderr == pipe ]] && relay err >&2 &
exec >/dev/null 2>&1
[[ $__hermbox_stdin == pipe ]] && { cat >in && record copied >&3; } 3>report
wait
