# shellcheck shell=bash
#
# end_command TAG PID ends every process that can be traced to one command: those
# in its shell's group or session, those with its tag in their environment, and
# their descendants. What other commands started is spared, and so is __hermbox_spared.

# Prints "pid state parent group session" for every process. Slim images have no ps.
list_processes() {
	local file line
	[[ -e /proc/self/stat ]] || { ps -axo pid=,state=,ppid=,pgid=,pgid=; return; }
	for file in /proc/[0-9]*/stat; do
		line=
		IFS= read -r -d '' line <"$file"
		line=${line:0:128} # all that is needed, and half the work
		# The name, in brackets, is the process's own choice and may hold anything.
		# shellcheck disable=SC2086
		set -- ${line##*) }
		[[ $line ]] && echo "${line%% *} $1 $2 $3 $4"
	done
}

# Adds to traced, an array indexed by pid, and sets alive to those that still run.
trace() {
	local file pid i table count=-1 parents=()
	# shellcheck disable=SC2013 # these names have no spaces
	for file in $(grep -las "HERMBOX_CALL=$tag" /proc/[0-9]*/environ); do
		file=${file#/proc/}
		traced[${file%/*}]=1
	done
	# shellcheck disable=SC2207 # a process substitution would need /dev/fd
	table=($(list_processes))
	for ((i = 0; i < ${#table[@]}; i += 5)); do
		pid=${table[i]}
		[[ ${table[i + 1]} == Z* || $pid == "${__hermbox_spared-}" ]] || parents[pid]=${table[i + 2]}
		[[ ${table[i + 3]} != "$leader" && ${table[i + 4]} != "$leader" ]] || traced[pid]=1
	done
	while ((count != ${#traced[@]})); do
		count=${#traced[@]} alive=()
		for pid in "${!parents[@]}"; do
			[[ ${traced[pid]}${traced[parents[pid]]} ]] && traced[pid]=1 alive+=("$pid")
		done
	done
	((${#alive[@]}))
}

end_command() {
	local tag=$1 leader=$2 traced=() alive=() pause count
	trace || return 0
	# All get the signal before any acts on it, or one would take another's death for the end of its input.
	kill -STOP "${alive[@]}"
	kill -TERM "${alive[@]}"
	kill -CONT "${alive[@]}"
	for pause in 0.01 0.04 0.15 0.3; do
		sleep "$pause"
		trace || return 0
	done
	# Stopped processes cannot fork, so the set soon holds still.
	for _ in {1..20}; do
		count=${#traced[@]}
		kill -STOP "${alive[@]}"
		trace || return 0
		((count != ${#traced[@]})) || break
	done
	for _ in {1..20}; do
		kill -KILL "${alive[@]}"
		trace || return 0
	done
}
