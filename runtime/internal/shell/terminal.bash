# shellcheck shell=bash disable=SC2034,SC2154
#
# Runs a job on a pseudo-terminal. The host puts job.bash before this text. What the terminal
# shows is the job's log, and its directory has besides:
#
#   keys         a named pipe, whose contents are typed
#   ready        a named pipe that gives the leader's pid, once, and then nothing
#   tty          the terminal's path
#   stty, modes  named pipes for stty's arguments and its output, if the host has given the terminal

# Bash cannot make a terminal. Each of these runs bash text on one, relays stdin and stdout,
# and has the text's exit status.
relay_script() { SHELL=$BASH exec script -qec "$1" /dev/null; }
relay_python3() {
	exec python3 -I -c 'import os, pty, signal, sys
def read(fd): return os.read(fd, 16384) or os.read(-1, 0) # before 3.10, only an error ends it
for number in signal.SIGPIPE, signal.SIGXFSZ: signal.signal(number, signal.SIG_DFL)
status = pty.spawn(sys.argv[1:], read)
sys.exit(128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status))' "$BASH" --norc -c "$1"
}

# Where commands may not make a terminal, the host gives one: the master as descriptor 5, and the slave as 6.
relay_given() {
	local helpers shown status
	exec 2>/dev/null
	mkfifo "$__hermbox_job/stty" "$__hermbox_job/modes" || return
	cat 0<&0 >&5 6>&- &
	helpers=($!)
	serve_stty 0<>"$__hermbox_job/stty" 1<>"$__hermbox_job/modes" 6>&- &
	helpers+=($!)
	cat <&5 6>&- &
	shown=$!
	setsid -c "$BASH" --norc -c "$1" <&6 >&6 2>&6 5>&- 6>&-
	status=$?
	exec 6>&-
	wait $shown
	kill "${helpers[@]}"
	return $status
}

# Nor may they open that terminal, so this runs stty for them.
serve_stty() {
	local arguments
	while read -r -a arguments; do
		stty "${arguments[@]}" <&5
		printf '\0'
	done
}

run_stty() {
	local output
	[[ -p $__hermbox_job/stty ]] || { stty "$@" <"$(<"$__hermbox_job/tty")"; return; }
	echo "$@" 1<>"$__hermbox_job/stty"
	read -r -d '' -t 10 output <>"$__hermbox_job/modes" && echo "$output"
}

find_relay() {
	if [[ $__hermbox_given == true ]]; then
		hash setsid && echo given
	elif [[ $(script --version </dev/null) == *util-linux* ]]; then
		echo script
	else
		python3 -I -c 'import pty' && echo python3
	fi
} 2>/dev/null

# Prints what prepare_job does, or else what is missing.
prepare_terminal() {
	if [[ $__hermbox_given != true ]] && ! (: <>/dev/ptmx); then
		printf ptmx
	elif ! hash mkfifo stty tty || ! find_relay >/dev/null; then
		printf programs
	else
		prepare_job
	fi
} 2>/dev/null

# Runs on the terminal, and leads its session. A kill spares it, since script can miss the end of a child
# that was stopped and continued just before.
# lead_terminal SIZE DIRECTORY LAUNCHER SHELL TERM TAG
lead_terminal() {
	# shellcheck disable=SC2086
	stty sane $1
	stty iutf8 2>/dev/null
	tty >"$2/tty"
	echo $$ >&8
	exec 8>&- 9>&2 2>/dev/null
	unset COLUMNS LINES
	trap : INT QUIT TERM
	SHELL=$4 TERM=$5 HERMBOX_CALL=$6 "$BASH" --norc -c "$3" bash 2>&9 9>&-
	exit
}

# The relay and the leader have no tag, so that they pass on the last of what a killed job prints.
start_terminal() {
	local text
	mkfifo "$__hermbox_job/keys" "$__hermbox_job/ready" 2>&1 && exec 8<>"$__hermbox_job/ready" || exit
	printf -v text '%q ' lead_terminal "$__hermbox_size" "$__hermbox_job" "$__hermbox_launcher" \
		"$SHELL" "$__hermbox_term" "$__hermbox_tag"
	text="$(declare -f lead_terminal); $text"
	set -m
	run_relay "$text" 0<>"$__hermbox_job/keys" 9>&1 4>/dev/null 7>&- &
	set +m
	read -r __hermbox_shell <&8
	exec 8>&-
}

# script stops itself when its child is stopped, and nothing else would continue it.
run_relay() {
	local status
	set -m
	"relay_$(find_relay)" "$1" 0<&0 2>&9 9>&- &
	exec 6>&-
	until wait $!; status=$?; [[ $(kill -l $status) != STOP ]] || ! kill -CONT $!; do :; done
	echo 0 >&8 # in case the shell never started
	return $status
}

# Is true while the job runs where this shell can see it.
is_in_sight() { __hermbox_elsewhere=false is_supervised; }

# Prints the length of the log, the terminal's modes, and with an argument, the job's processes:
# for each its pid, its parent, its group, the terminal's foreground group and its first words.
describe_terminal() {
	local piece offset tag=$__hermbox_tag leader=$__hermbox_shell traced=() alive=() pid line word words
	[[ -p $__hermbox_job/keys && ! -e $__hermbox_job/full ]] || { echo cut; return; }
	find_piece $((1 << 62))
	echo $((piece < 0 ? 0 : piece + $(wc -c <"$__hermbox_job/log.$piece") + 0))
	[[ $1 ]] && is_in_sight || return 0
	line=$(run_stty -a)
	echo "${line//$'\n'/ }"
	trace
	for pid in "${alive[@]}"; do
		[[ -e /proc/self/stat ]] || { ps -o pid=,ppid=,pgid=,tpgid=,args= -p "$pid"; continue; }
		line='' words=()
		IFS= read -r -d '' line <"/proc/$pid/stat"
		while ((${#words[@]} < 8)) && IFS= read -r -d '' word; do
			word=${word:0:200} words+=("${word//[[:space:]]/_}")
		done <"/proc/$pid/cmdline"
		# shellcheck disable=SC2086
		set -- ${line##*) }
		echo "$pid $2 $3 $6 ${words[*]}"
	done
} 2>/dev/null

# Types its input. It would otherwise make a file, and store what is typed, if the pipe had been removed.
type_keys() { [[ -p $__hermbox_job/keys ]] && cat 1<>"$__hermbox_job/keys"; }

resize_terminal() { is_in_sight && run_stty "$@"; } 2>/dev/null

# follow_log OFFSET SECONDS prints the offset of what follows, and one piece of the log from there on. It
# goes on printing that piece until there is a later one, the job ends or the time has passed.
follow_log() {
	local piece offset from seconds=$2 followed interval='' supervisor=$$
	find_piece $((1 << 62))
	followed=$piece
	find_piece "$1"
	echo "$offset"
	from=(-c "+$((offset - piece + 1))" "$__hermbox_job/log.$piece")
	((seconds > 0 && piece >= 0 && piece == followed)) || { tail "${from[@]}"; return 0; }

	# Where tail is not told of writes, it looks once a second unless it can be given an interval.
	tail -s 0.03 /dev/null && interval=-s0.03
	# shellcheck disable=SC2086
	tail -f $interval "${from[@]}" &
	is_in_sight && supervisor=$__hermbox_supervisor
	SECONDS=0
	while ((SECONDS < seconds && piece == followed)) && kill -0 $! && kill -0 "$supervisor"; do
		[[ ! -e $__hermbox_job/done ]] || break
		pause
		find_piece $((1 << 62))
	done
	kill $!
	wait $!
	return 0
} 2>/dev/null

# Unlike sleep, read starts no process. Before bash 4 it takes only whole seconds.
pause() {
	if [[ -p $__hermbox_job/ready ]] && ((BASH_VERSINFO[0] > 3)); then
		read -r -t 0.1 <>"$__hermbox_job/ready"
	else
		sleep 0.1
	fi
}
