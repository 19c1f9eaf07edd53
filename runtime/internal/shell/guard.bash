# shellcheck shell=bash
#
# Keeps timeouts in force if hermbox dies. It reads "PID TAG SECONDS" when a command
# starts and "PID" when it ends, and has work only if the input ends between the two.

tags=() deadlines=()
while read -r pid tag seconds; do
	unset 'deadlines[pid]' 'tags[pid]'
	[[ $tag ]] && tags[pid]=$tag deadlines[pid]=$((SECONDS + seconds))
done

while ((${#deadlines[@]})); do
	sleep 0.2
	for pid in "${!deadlines[@]}"; do
		if kill -0 "$pid"; then
			((SECONDS > deadlines[pid])) || continue
			end_command "${tags[pid]}" "$pid"
		fi
		unset 'deadlines[pid]'
	done
done
