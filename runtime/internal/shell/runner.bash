# shellcheck shell=bash disable=SC2016,SC2034,SC2154
#
# Serves commands in a sandbox, one at a time, each in a fresh bash. The host puts
# __hermbox_nonce, __hermbox_run, kill.bash and filters.bash before this text.
#
# For each command the host sends "NONCE TAG", upon which a shell is started. That shell
# reads the length of its script and the script, says "ready", and waits for an empty
# line. What follows on stdin is the command's, in the frames that input.bash reads.
#
# Output is sent as it is, with records in between: byte 036, the nonce, a word, a zero
# byte. A record is one write of under 512 bytes, which no other write can split.
#   ready PID     the shell has its script; all before this is noise
#   report TEXT   on stderr: a piece of what setup.bash reports
#   exit STATUS   the shell has ended, and all that it wrote has been sent
#   end           nothing of the command's holds this stream any more
#   held          something does, and is not waited for
#
# Descriptors: 3 the watchdog, 5 and 6 the relays, 7 the report, 8 the true stderr,
# 9 a pipe that is at its end whenever no relay runs.
# Names that the shell could inherit have a prefix, so as to change none of the sandbox's.

record() { printf '\036%s%s\0' "$__hermbox_nonce" "$1"; }

# Moves a process substitution to a descriptor. Old versions of bash leak the original.
adopt() { eval "exec $1>&${2##*/}-"; }

# Each command has pipes of its own, so that a background child cannot write into a later
# result. Once the host has hung up, what the child prints is discarded. A failed write tells
# of that; but containerd lets writes block instead, so the watchdog also sends USR1.
relay() {
	exec 1>&"$1" 3>&- 5>&- 8>&-
	trap '' PIPE
	trap discard USR1
	until cat; do
		record retry || discard
	done
	record end
}

discard() {
	trap '' USR1
	exec cat >/dev/null
}

# Keeps the timeout in force without the host, and without the rest of the runner. It
# reads "PID TAG SECONDS HELD" when a command starts, and an empty line when it ends. HELD
# says that the host keeps the input open for as long as it reads the output.
watchdog() {
	local pid tag seconds word held TMOUT=
	exec >/dev/null 8>&-
	while read -r pid tag seconds word; do
		SECONDS=0
		[[ $pid ]] || continue
		held=$word
		read -r -t "$seconds" && continue
		# The shell may have ended, with its filters still at work.
		(($? <= 128)) || { end_command "$tag" "$pid"; return; }
		while kill -0 "$pid"; do
			((SECONDS < seconds)) || { end_command "$tag" "$pid"; break; }
			sleep 1
		done
		return
	done
	[[ $held != true ]] || kill -USR1 0
}

# Runs the shell in a process group of its own, and adds its status to its report.
run_shell() {
	set -m
	HERMBOX_CALL=$__hermbox_tag "${__hermbox_shell[@]}" 0<&0 4>&1 1>&5 2>&6 5>&- 6>&- 8>&- 9<&- &
	set +m
	exec 5>&- 6>&-
	wait $!
	printf '\0%s %d\0' "$__hermbox_nonce" $?
}

# A piece of fewer than 220 bytes ends a field. Newlines would make bash split the write.
# It keeps for await_output the arguments of await_filters and the inode of the shell's stdin,
# which come first, and the jobs, which come last.
forward_report() {
	local piece LC_ALL=C TMOUT=
	__hermbox_jobs='' __hermbox_deadline=0 __hermbox_certain='' __hermbox_input=
	while IFS= read -r -d '' -n 220 piece; do
		if [[ $piece == "$__hermbox_nonce "* ]]; then
			record "exit ${piece#* }" >&6
			record "exit ${piece#* }" >&5
			return
		elif [[ $piece == "$__hermbox_nonce:"* ]]; then
			piece=${piece#*:}
			__hermbox_deadline=$((SECONDS + ${piece%:*})) __hermbox_certain=${piece#*:}
			continue
		elif [[ $piece == "$__hermbox_nonce<"* ]]; then
			piece=${piece#*<} piece=${piece%%/*}
			__hermbox_input=${piece// /}
			continue
		fi
		[[ ! $__hermbox_jobs && $piece != \[[0-9]* ]] || __hermbox_jobs+=$piece
		piece=${piece//=/=e}
		record "report ${piece//$'\n'/=n}" >&6
	done
	return 1
}

relays_run() { kill -0 "${__hermbox_relays[0]}" || kill -0 "${__hermbox_relays[1]}"; }

inode() {
	local listing
	listing=$(ls -Lid "$1") && echo $((${listing%%/*}))
}

# Returns when the relays have ended, or fails when a background process keeps one going.
# A relay that is merely slow has no writer, so load does not change the answer.
await_output() {
	local stat session input outputs jobs=$__hermbox_jobs verdict relay tries=5
	if [[ $__hermbox_watched ]]; then
		read -r -t 0.05 <&9
		(($? > 128)) || return 0
	fi
	if read_stat self; then
		session=${stat[3]} input=${__hermbox_input:-$(inode /proc/self/fd/0)}
		for relay in "${__hermbox_relays[@]}"; do outputs+=" $(inode "/proc/$relay/fd/0")"; done
		await_filters $((__hermbox_deadline - SECONDS)) "$__hermbox_certain"
		[[ $verdict == free ]] || return 1
		tries=100
	fi
	# Another user's process cannot be seen, but it keeps an empty pipe from ending.
	while ((tries--)); do
		relays_run || return 0
		for relay in "${__hermbox_relays[@]}"; do
			{ read -r -t 0 || return 1; } <"/proc/$relay/fd/0"
		done
		sleep 0.1
	done
	! relays_run
}

# report_held RELAY goes through the relay if it can, so as to follow what the filters wrote.
# The pid may be another's by now, and the subshell takes the SIGPIPE if the relay is ending.
report_held() {
	[[ /proc/$1/fd/4 -ef /proc/self/fd/9 ]] && (record held >"/proc/$1/fd/0") && return
	record held
}

# Input that a command left unread does not begin with the nonce, and ends the runner.
# So does a quarter of an hour of silence, in case the host is gone without a word.
serve() {
	adopt 3 >(watchdog)
	while read -r -t 900 -n 100 __hermbox_word __hermbox_tag; do
		# Podman drops the end of the output if a process exits while its input is still coming.
		[[ $__hermbox_word == "$__hermbox_nonce" ]] || exec cat >/dev/null 3>&-
		# The relays inherit 4, the other end of 9. Before bash 4, read waits whole seconds only.
		__hermbox_watched=
		((BASH_VERSINFO[0] > 3)) && exec 4>/proc/self/fd/9 && __hermbox_watched=true
		adopt 5 >(relay 1)
		__hermbox_relays=($!)
		adopt 6 >(relay 8)
		__hermbox_relays+=($!)
		exec 4>&-
		adopt 7 <(run_shell)
		forward_report <&7 || return
		exec 5>&- 6>&- 7<&-
		if ! await_output; then
			report_held "${__hermbox_relays[0]}"
			report_held "${__hermbox_relays[1]}" >&8
		fi
		echo >&3
	done
}

set +aeux
export -n SHELLOPTS BASHOPTS
hash cat grep sleep || exit 127

# Only -N reads more than a byte at a time, and it came with bash 4.1.
__hermbox_read='-d "" -n'
((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 401)) || __hermbox_read=-N
__hermbox_shell=("$BASH" --norc -c 'builtin read -r -t 900 __hermbox_text && IFS= LC_ALL=C builtin read -r '"$__hermbox_read"' "$__hermbox_text" __hermbox_text || builtin exit; builtin eval "$__hermbox_text"; '"$__hermbox_run" bash)

exec 8>&2 2>/dev/null

# Bash can neither trap nor restore a signal that was ignored when it started.
if [[ $(trap : INT QUIT PIPE TERM; trap) != *:*:*:*:* ]] && env --default-signal true; then
	__hermbox_shell=(env --default-signal "${__hermbox_shell[@]}")
fi

# A group of its own spares the relays and the watchdog when the backend ends this process.
set -m
{ : | serve 9<&0 0<&4 4<&- & } 4<&0
set +m
wait $!
