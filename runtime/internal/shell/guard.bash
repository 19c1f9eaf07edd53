# shellcheck shell=bash disable=SC2034
#
# Keeps timeouts in force if hermbox dies. It reads "PID TAG SECONDS INPUT OUTPUTS" when a
# command starts and "PID" when it ends, and has work only if the input ends between the two.
# The host puts kill.bash and filters.bash before this text.

tags=() deadlines=() pipes=()
while read -r pid tag seconds inodes; do
	unset 'deadlines[pid]' 'tags[pid]' 'pipes[pid]'
	[[ $tag ]] && tags[pid]=$tag deadlines[pid]=$((SECONDS + seconds)) pipes[pid]=$inodes
done

is_filtering() {
	local session=$1 input=${pipes[$1]%% *} outputs=${pipes[$1]#* } jobs='' verdict
	check_output
	[[ $verdict == filtering ]]
}

while ((${#deadlines[@]})); do
	sleep 0.2
	for pid in "${!deadlines[@]}"; do
		if kill -0 "$pid" || is_filtering "$pid"; then
			((SECONDS > deadlines[pid])) || continue
			end_command "${tags[pid]}" "$pid"
		fi
		unset 'deadlines[pid]'
	done
done
