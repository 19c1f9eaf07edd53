# shellcheck shell=bash disable=SC2154
#
# A job is a command that runs on by itself, with its output in a directory in the
# sandbox. The host puts kill.bash, and the job's __hermbox_* variables, before this text.
#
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

# Unlike head, dd writes what it reads at once.
keep_log() {
	local start=0 size=0 before previous=none
	while dd bs=16384 count=64 >>"$__hermbox_job/log.$start"; do
		before=$size size=$(($(wc -c <"$__hermbox_job/log.$start")))
		((size > before)) || return 0
		((size >= 2097152)) || continue
		rm -f "$__hermbox_job/log.$previous"
		previous=$start start=$((start + size)) size=0
	done
	: >"$__hermbox_job/full"
	cat >/dev/null
}

end_job() {
	echo "$1" >"$__hermbox_job/reason"
	end_command "$__hermbox_tag" "$__hermbox_shell"
}

# The shell has its own tag and group, so that ending it spares what records its end.
run_job() {
	set -m
	HERMBOX_CALL=$__hermbox_tag "$BASH" --norc -c "$__hermbox_launcher" bash \
		0</dev/null 2>&1 3< <(printf %s "$__hermbox_script") 4>/dev/null 7>&- &
	set +m
	__hermbox_shell=$!
	echo "shell $!" >&7
	exec >/dev/null 7>&-
	((__hermbox_seconds == 0)) || watch_job &
	wait "$__hermbox_shell"
	echo $? >"$__hermbox_job/status"
}

watch_job() {
	SECONDS=0
	while [[ -d $__hermbox_job && ! -e $__hermbox_job/done ]]; do
		((SECONDS <= __hermbox_seconds)) || { end_job timeout; return; }
		sleep 1
	done
}

supervise_job() {
	run_job | keep_log 7>&-
	: >"$__hermbox_job/done"
}

# Prints the directory, the supervisor's pid and birth, and the shell's pid.
start_job() {
	__hermbox_job=$(mktemp -d "${TMPDIR:-/tmp}/hermbox-job.XXXXXX") || return
	printf '%s\0' "$__hermbox_job"
	(
		set -m
		supervise_job 7>&1 </dev/null >/dev/null 2>&1 200>&- &
		echo "supervisor $! $(birth $! 2>/dev/null)"
	) | head -n 2
}

# Prints "running", "lost", or why the job ended with its status; and "full" if it is.
job_state() {
	local status reason=exited full=
	[[ -e $__hermbox_job/full ]] && full=full
	if [[ ! -e $__hermbox_job/done && $(birth "$__hermbox_supervisor") == "${__hermbox_birth:-none}" ]]; then
		echo "running 0 $full"
	elif read -r status <"$__hermbox_job/status"; then
		read -r reason <"$__hermbox_job/reason"
		echo "$reason $status $full"
	else
		echo "lost 0 $full"
	fi
} 2>/dev/null

# Prints the state, the offset of what follows, and one piece of the log from $1 on.
read_job() {
	local file start best=-1 oldest=-1
	job_state
	for file in "$__hermbox_job"/log.[0-9]*; do
		[[ -e $file ]] || continue
		start=${file##*.}
		((start <= $1 && start > best)) && best=$start
		((oldest < 0 || start < oldest)) && oldest=$start
	done
	((best >= 0)) || { best=$oldest; ((oldest < 0)) || set -- "$oldest"; }
	echo "$1"
	tail -c "+$(($1 - best + 1))" "$__hermbox_job/log.$best" 2>/dev/null
	true
}
