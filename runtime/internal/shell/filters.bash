# shellcheck shell=bash disable=SC2154
#
# Once a shell has ended, tells the filters that it left behind, as in `cmd > >(filter)`,
# from its background processes. Bash keeps no record of which is which, so this goes by
# what /proc shows; the package comment has the rules. Callers set
#   session   the shell's session
#   input     the inode of the shell's stdin
#   outputs   the inodes of its output pipes, with spaces between
#   jobs      what `jobs -l` printed as it ended
#
# On this machine it runs unconfined. A command chooses the names of its files and
# processes, so nothing but digits may reach a subscript.

# Sets stat to a process's state, parent, group, session and so on.
read_stat() {
	local line=
	IFS= read -r -d '' line <"/proc/$1/stat"
	# shellcheck disable=SC2206
	stat=(${line##*) })
	[[ $line ]]
}

# Reads `ls -l` of every process's descriptors, and fills the arrays of judge_output.
read_descriptors() {
	local line pid=0 heading='^/proc/([0-9]+)/fd:$'
	local pipe='^l(.)[^>]* (0|[1-9][0-9]*) -> pipe:\[([1-9][0-9]*)\]$'
	while read -r line; do
		if [[ $line =~ $heading ]]; then
			pid=${BASH_REMATCH[1]}
		elif [[ ! $line =~ $pipe ]]; then
			serves[pid]=1
		elif [[ ${BASH_REMATCH[1]} != r ]]; then
			writers[BASH_REMATCH[3]]+=" $pid"
		elif ((BASH_REMATCH[2] == 0 || BASH_REMATCH[2] == 10 || BASH_REMATCH[2] == 11)); then
			# While a builtin's stdin is redirected, bash keeps the real one at 10 or above.
			((${input_fd[pid]:-0})) || input_fd[pid]=${BASH_REMATCH[2]} input_pipe[pid]=${BASH_REMATCH[3]}
		fi
	done
}

# Bash has what it starts with & ignore INT (2) and QUIT (4). The process may since have
# put a handler on either. Bash itself always ignores QUIT, and catches CHLD (65536).
has_background_signals() {
	local stat child group ignored caught
	read_stat "$1" || return 0
	group=${stat[2]} ignored=$((stat[30] & 6)) caught=${stat[31]}
	case $ignored in
	0) return 1 ;;
	2) ((caught & 4)); return ;;
	4) ((!(caught & 65536))); return ;;
	esac
	((caught & 65536)) && return 0
	# A program such as awk ignores both during system(), but its child does not.
	for child in "${!input_pipe[@]}"; do
		read_stat "$child" || continue
		((stat[1] == $1 && stat[2] == group && !((stat[30] | stat[31]) & 4))) && return 1
	done
	return 0
}

# A substitution stays in its shell's session, leads no group, and is no job. One whose
# parent still runs belongs to that parent.
is_filter() {
	local stat line known=$1 listed
	# A shell in a jail knows its jobs by other numbers.
	while read -r line; do
		[[ $line != NSpid:* ]] || known=${line##*[^0-9]}
	done <"/proc/$1/status"
	listed="(\[[0-9]+\].|"$'\n'") +$known "
	[[ ! $jobs =~ $listed ]] && read_stat "$1" || return 1
	((stat[3] == session && stat[2] != $1)) || return 1
	((stat[1] > 1)) && read_stat "${stat[1]}" && ((stat[3] == session)) && return 1
	! has_background_signals "$1"
}

# Is true if the process or a descendant has a socket, an event loop or a watch on files.
may_serve() {
	local pid stat
	for pid in "${!serves[@]}"; do
		while ((pid != $1)) && read_stat "$pid" && ((stat[3] == session)); do pid=${stat[1]}; done
		((pid == $1)) && return 0
	done
	return 1
}

# Is true if one of the processes has written more than a pipe holds.
has_written_much() {
	local pid name count
	for pid; do
		while read -r name count; do
			[[ $name == wchar: ]] && ((count > 65536)) && return 0
		done <"/proc/$pid/io"
	done
	return 1
}

# Follows the pipes back from the output, and prints one word:
#   filtering   a filter's input has ended, so the filter will end too
#   unsure      a filter may have more to print, but may also run for ever
#   held        only background processes hold the output
#   free        no process that can be seen holds it
judge_output() {
	local writers=() input_fd=() input_pipe=() serves=() seen=() verdict=free pid pipe TMOUT=
	read_descriptors
	# shellcheck disable=SC2086
	set -- $outputs
	while (($#)); do
		for pid in ${writers[$1]}; do
			[[ $verdict != free ]] || verdict=held
			pipe=${input_pipe[pid]}
			[[ $pipe && $pipe != "$input" && ! ${seen[pid]} ]] || continue
			seen[pid]=1
			set -- "$@" "$pipe"
			is_filter "$pid" || continue
			# This reads nothing. It fails if the pipe is empty and has a writer, even a hidden one.
			read -r -t 0 <"/proc/$pid/fd/${input_fd[pid]}" || continue
			# shellcheck disable=SC2086
			if [[ ${writers[pipe]} ]]; then
				has_written_much ${writers[pipe]} || verdict=unsure
			elif may_serve "$pid"; then
				verdict=unsure
			else
				echo filtering
				return
			fi
		done
		shift
	done
	echo "$verdict"
}

# Sets verdict. Processes come and go during a look, so it takes three to rule out a filter.
check_output() {
	local pause
	for pause in 0 0.01 0.03; do
		sleep "$pause"
		# shellcheck disable=SC2010 # bash cannot read a link, and -q keeps each name on its line
		verdict=$(LC_ALL=C QUOTING_STYLE=literal ls -lnq /proc/[0-9]*/fd |
			grep -E '^/proc/[0-9]+/fd:$| -> (pipe:|socket:|anon_inode:(.eventpoll|inotify))' | judge_output)
		[[ $verdict == held || $verdict == free ]] || return 0
	done
}

# await_filters SECONDS CERTAIN returns when no filter is left to wait for, and sets verdict. What
# may be a server gets five seconds at most, and never the last of the SECONDS that are left.
# A program that its parent fed through a pipe looks just like a filter, so anything may be a
# server unless CERTAIN is true, which says that the command's own text has a substitution.
await_filters() {
	local deadline=$((SECONDS + $1 - 1)) sure=$SECONDS
	while check_output; do
		case $verdict:$2 in
		filtering:true) sure=$SECONDS ;;
		filtering:* | unsure:*) ((SECONDS < sure + 5 && SECONDS < deadline)) || return 0 ;;
		*) return 0 ;;
		esac
		sleep 0.1
	done
}
