# shellcheck shell=bash disable=SC2154
#
# Leads a program's session, and runs the program as its one job. Were the program the leader, the
# kernel would not stop it for Ctrl-Z. The host sets nonce, launcher, place (foreground, background or
# nowhere, on the terminal), and stdin, stdout and stderr (pipe, terminal or null; stderr may be stdout).
# program_control.bash sets cat. The names begin with __hermbox_, since the program inherits this environment.

__hermbox_dir=${0%/*}
# The program is hung up by program_control.bash, and would be again if this shell ended first.
trap : HUP INT QUIT TERM
exec 3>"$__hermbox_dir/report" 4<"$__hermbox_dir/resume" || exit
record() { printf '\036%s%s\0' "$__hermbox_nonce" "$1"; }

[[ $__hermbox_place == nowhere ]] || stty iutf8 2>/dev/null
case $__hermbox_stdin in
pipe)
	exec 5<"$__hermbox_dir/in"
	# Opening /dev/stdin would wait for ever on a named pipe whose writer has gone.
	[[ -e /dev/fd/5 ]] && exec 5< <(trap '' HUP INT QUIT TERM; exec "$__hermbox_cat" <&5 3>&- 4<&- 2>&-)
	;;
terminal) exec 5<&0 ;;
null) exec 5</dev/null ;;
esac
case $__hermbox_stdout in
pipe) exec 6>"$__hermbox_dir/out" ;;
terminal) exec 6>&1 ;;
null) exec 6>/dev/null ;;
esac
case $__hermbox_stderr in
pipe) exec 7>"$__hermbox_dir/err" ;;
terminal) exec 7>&2 ;;
null) exec 7>/dev/null ;;
stdout) exec 7>&6 ;;
esac
# bash tells of its jobs on stderr. An old one needs that for job control, having no copy.
[[ -t 255 ]] && exec 2>/dev/null

finish() {
	trap '' PIPE EXIT
	[[ $__hermbox_stdout == pipe ]] && record end >&6
	[[ $__hermbox_stderr == pipe ]] && record end >&7
	record "exit $1" >&3
	exit "$1"
}

# follow STATUS is no loop, because bash leaves its loops when a job is stopped.
follow() {
	[[ $(jobs -sp) ]] || finish "$1"
	record "stopped $(kill -l "$1")" >&3
	read -r __hermbox_line <&4
	fg >/dev/null
	follow $?
}

# A signal that this shell catches ends a wait early.
await() {
	local status
	while wait $!; status=$?; [[ $(jobs -rp) ]]; do :; done
	return "$status"
}

# bash ends itself after a job that Ctrl-C has killed.
trap '[[ $(jobs -p) ]] || finish 130' EXIT
set -m
if [[ $__hermbox_place == foreground ]]; then
	"$BASH" --norc -c "$__hermbox_launcher" bash "$__hermbox_dir" <&5 >&6 2>&7 4>&3 3>&- 5<&- 6>&- 7>&-
else
	"$BASH" --norc -c "$__hermbox_launcher" bash "$__hermbox_dir" <&5 >&6 2>&7 4>&3 3>&- 5<&- 6>&- 7>&- &
	if [[ $__hermbox_place == nowhere ]]; then
		set +m
	else
		# Until the program has the terminal, the terminal's signals come here.
		trap 'kill -INT -$!' INT
		trap 'kill -QUIT -$!' QUIT
		trap 'kill -TSTP -$!' TSTP
		trap 'kill -WINCH -$!' WINCH
	fi
	await
fi
follow $?
