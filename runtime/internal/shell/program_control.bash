# shellcheck shell=bash disable=SC2154
#
# Stands beside a program in its sandbox, and does what the host says on stdin. The end of that
# input hangs the program up. The host puts kill.bash before this text, and sets nonce, tag,
# monitor (the text of program_monitor.bash) and seconds (a time limit, or nothing).
#
# It makes a private directory with these named pipes:
#   script        what the program's shell evaluates
#   report        records for the host, and the report of setup.bash
#   resume        a line for each time that the stopped program is to go on
#   in, out, err  the streams that are not the terminal

trap '' HUP INT TERM PIPE
unset TMOUT
hash cat mkdir mkfifo rm sleep || exit
for base in "$TMPDIR" /tmp /dev/shm "$HOME" ''; do
	dir=$base/.hermbox-run-$tag
	[[ $base == /* ]] || continue
	mkdir -m 700 "$dir" 2>/dev/null || continue
	cd "$dir" && mkfifo script report resume in out err &&
		printf '__hermbox_cat=%q %s' "$(type -P cat)" "$monitor" >monitor && break
	rm -rf -- "$dir"
done
[[ $base ]] || { echo 'no temporary directory can be written' >&2; exit 1; }

# While this holds "in", input that was cut does not look to the program as if it had ended.
exec 3<>report 4<>resume 5<>in
cat <report 3>&- 4>&- 5>&- &
printf '\036%sdirectory\0%s' "$nonce" "$dir" >&3
printf '\036%sready\0' "$nonce" >&3

job='' whole=''
while read -r ${seconds:+-t $((seconds > SECONDS ? seconds - SECONDS : 1))} word value; do
	case $word in
	start)
		IFS= read -r -d '' script || break
		job=$value
		# The shell may have been killed, and would then never read it.
		printf %s "$script" 3>&- 4>&- 5>&- >script &
		[[ $whole ]] && exec 5>&-
		;;
	signal) kill -s "$value" -- "-$job" ;;
	resume) echo >&4 ;;
	input-ended)
		# A pipe that nobody has open loses what it holds.
		whole=yes
		[[ $job ]] && exec 5>&-
		;;
	end-relay) kill -KILL "$value" ;;
	ended) job= ;;
	esac
done 2>/dev/null

# Whatever waits to open a pipe goes on, and finds it closed.
rm -rf -- "$dir" 6<>script 7<>out 8<>err
exec 3>&- 4>&- 2>/dev/null
[[ $job ]] && kill -HUP -- "-$job" || exit 0
kill -CONT -- "-$job"
for _ in {1..100}; do
	kill -0 "$job" || exit 0
	sleep 0.05
done
end_command "$tag" "$job"
