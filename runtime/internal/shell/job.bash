# shellcheck shell=bash disable=SC2154
#
# A job is a command that runs on by itself, with its output in a directory in the
# sandbox. The host puts kill.bash, and the job's __hermbox_* variables, before this text.
#
#   pending      renamed to "started" or "cancelled", by whichever side comes first
#   supervisor   the pid and birth of the process that records the job's end
#   shell        the shell's pid
#   log.OFFSET   output from that byte on; the last two pieces of about 2 MiB are kept
#   status       the shell's exit status
#   reason       "killed" or "timeout", if that is why it ended
#   full         the log could not be written, from some point on
#   done         nothing holds the output any more, and all of it is in the log

# Prints when a process began, which tells it from a later one with its pid.
birth() {
	local line
	[[ -e /proc/self/stat ]] || { kill -0 "$1" && echo unknown; return; }
	IFS= read -r -d '' line <"/proc/$1/stat"
	# shellcheck disable=SC2086
	set -- ${line##*) }
	[[ $line && $1 != Z ]] && echo "${20}"
}

is_supervised() {
	[[ ! -e $__hermbox_job/done ]] || return
	[[ $__hermbox_elsewhere == true || $(birth "$__hermbox_supervisor") == "${__hermbox_birth:-none}" ]]
}

# Is true if the job's directory is there, or has been made again after a command removed it.
restore_dir() { [[ -d $__hermbox_job ]] || (umask 077 && mkdir -p "$__hermbox_job"); }

# note FILE TEXT writes over a file's first line in place, which a full disk allows.
note() { restore_dir && echo "$2" 1<>"$__hermbox_job/$1"; }

# Makes the job's directory and prints it. The home comes first, since commands fill and
# empty the temporary directories, and a restart does not keep them.
prepare_job() {
	local base
	[[ $HOME == /* ]] && mkdir -m 700 "$HOME/.hermbox-jobs"
	for base in "${HOME:+$HOME/.hermbox-jobs}" "$TMPDIR" /var/tmp /tmp /dev/shm; do
		__hermbox_job=$base/.hermbox-job.$__hermbox_tag
		if [[ $base == /* ]] && mkdir -m 700 "$__hermbox_job"; then
			note supervisor && note shell && note status && note reason && note pending && break
			rm -rf -- "$__hermbox_job"
		fi
		__hermbox_job=
	done
	printf %s "$__hermbox_job"
} 2>/dev/null

# Unlike head, dd writes what it reads at once.
keep_log() {
	local start=0 size=0 before previous=none
	while dd bs=16384 count=64 >>"$__hermbox_job/log.$start" && [[ -e $__hermbox_job/log.$start ]]; do
		before=$size size=$(($(wc -c <"$__hermbox_job/log.$start")))
		((size > before)) || return 0
		((size >= 2097152)) || continue
		rm -f "$__hermbox_job/log.$previous"
		previous=$start start=$((start + size)) size=0
	done
	restore_dir && : >"$__hermbox_job/full"
	cat >/dev/null
}

# Moves a process substitution to descriptor 3 by its number, which needs no /dev/fd.
open_script() { eval "exec 3<&${1##*/}-"; }

# The shell has its own tag and group, so that ending it spares what records its end.
run_job() {
	open_script <(exec 7>&-; printf %s "$__hermbox_script")
	"start_$__hermbox_kind"
	local child=$!
	note shell "$__hermbox_shell"
	# The subshell takes the SIGPIPE if nobody waits any more.
	(echo "$__hermbox_supervisor ${__hermbox_birth:-none} $__hermbox_shell" >&7)
	exec >/dev/null 3<&- 6>&- 7>&-
	((__hermbox_seconds == 0)) || watch_job &
	wait "$child"
	note status $?
}

start_plain() {
	set -m
	HERMBOX_CALL=$__hermbox_tag "$BASH" --norc -c "$__hermbox_launcher" bash 0</dev/null 2>&1 4>/dev/null 7>&- &
	set +m
	__hermbox_shell=$!
}

# What leads a terminal's session ends by itself, after the shell.
end_job() {
	[[ $__hermbox_shell != 0 ]] || __hermbox_shell=
	[[ $__hermbox_kind != terminal ]] || local __hermbox_spared=$__hermbox_shell
	end_command "$__hermbox_tag" "${__hermbox_shell:-none}"
}

watch_job() {
	SECONDS=0
	while is_supervised; do
		if ((SECONDS > __hermbox_seconds)); then
			note reason timeout
			end_job
			return
		fi
		sleep 1
	done
}

# It makes itself known first, so that a job that has started can always be found.
supervise_job() {
	__hermbox_supervisor=${BASHPID:-$(exec sh -c 'echo $PPID')}
	__hermbox_birth=$(birth "$__hermbox_supervisor")
	note supervisor "$__hermbox_supervisor $__hermbox_birth" || return
	mv "$__hermbox_job/pending" "$__hermbox_job/started" || return
	# It is in the background so that this shell can let go of a terminal that the host has given.
	set -m
	run_job | keep_log 6>&- 7>&- &
	set +m
	exec 6>&-
	wait
	: >"$__hermbox_job/done"
}

# The pids come through a pipe, since the job may remove its files at once.
start_job() {
	(
		set -m
		supervise_job 7>&1 </dev/null >/dev/null 2>&1 200>&- &
	) | report_start
}

report_start() {
	read -r __hermbox_supervisor __hermbox_birth __hermbox_shell || __hermbox_supervisor=0
	job_state
}

# Sets the pids of a job whose start the host did not see. One that has not started by now never will.
find_job() {
	[[ $__hermbox_supervisor == 0 ]] || return 0
	mv "$__hermbox_job/pending" "$__hermbox_job/cancelled"
	[[ -e $__hermbox_job/started ]] || return 0
	read -r __hermbox_supervisor __hermbox_birth <"$__hermbox_job/supervisor"
	for _ in {1..200}; do
		read -r __hermbox_shell <"$__hermbox_job/shell"
		[[ ! $__hermbox_shell ]] || return 0
		is_supervised || return 0
		sleep 0.05
	done
} 2>/dev/null

# Prints the state, the exit status, whether the log is cut short, and the job's pids.
job_state() {
	local state=lost status=0 full=false
	find_job
	if [[ -e $__hermbox_job/cancelled || -e $__hermbox_job/pending ]]; then
		state=not_started
	elif is_supervised; then
		state=running
	elif read -r status <"$__hermbox_job/status" && [[ $status ]]; then
		read -r state <"$__hermbox_job/reason" || state=
	fi
	[[ -e $__hermbox_job/full ]] && full=true
	echo "${state:-exited} ${status:-0} $full ${__hermbox_supervisor:-0} ${__hermbox_birth:-none} ${__hermbox_shell:-0}"
} 2>/dev/null

kill_job() {
	find_job
	is_supervised || { job_state; return; }
	note reason killed
	# What runs in another jail, the host ends.
	if [[ $__hermbox_elsewhere == true ]] || ! kill -0 "$__hermbox_supervisor"; then
		job_state
		return
	fi
	end_job
	await_job
} 2>/dev/null

await_job() {
	for _ in {1..100}; do
		is_supervised || break
		sleep 0.05
	done
	job_state
} 2>/dev/null

# find_piece OFFSET sets piece to the start of the piece of the log that has that byte, or else of the
# oldest, or to -1. It sets offset to the first byte from that one on which the log still has.
find_piece() {
	local file start oldest=-1
	piece=-1 offset=$1
	for file in "$__hermbox_job"/log.[0-9]*; do
		[[ -e $file ]] || continue
		start=${file##*.}
		((start <= offset && start > piece)) && piece=$start
		((oldest < 0 || start < oldest)) && oldest=$start
	done
	((piece >= 0 || oldest < 0)) || piece=$oldest offset=$oldest
}

# Prints the state, the offset of what follows, and one piece of the log from $1 on.
read_job() {
	local piece offset
	job_state
	find_piece "$1"
	echo "$offset"
	tail -c "+$((offset - piece + 1))" "$__hermbox_job/log.$piece" 2>/dev/null
	true
}
