# shellcheck shell=bash
#
# Passes a command's input from the link to the command's pipe. Its arguments are the
# command's tag and its shell's pid, and the host puts kill.bash before this text.
#
# The input comes in frames: a length on a line of its own, and that many bytes. A length of
# zero ends it. If the link ends first, the command is killed while the pipe is still open.

# Each of these reads no more than it is asked to, which head does not promise.
if dd iflag=fullblock,count_bytes count=0 </dev/null; then
	copy() { exec dd iflag=fullblock,count_bytes bs=65536 count="$1"; }
elif dd iflag=fullblock count=0 </dev/null; then
	copy() { exec dd iflag=fullblock bs="$1" count=1; }
else
	copy() { exec dd ibs=1 obs=65536 count="$1"; }
fi

export LC_ALL=C TMOUT=
exec 3>&1
while read -r -n 20 length && [[ $length =~ ^[0-9]+$ ]]; do
	[[ $length != 0 ]] || exit
	said=$(copy "$length" 2>&1 >&3) && continue
	# A command need not read its input.
	[[ $? != 141 && $said != *'Broken pipe'* ]] || exit
	break
done

# What a shell that has ended left in the background lives on.
kill -0 "$2" && end_command "$1" "$2"
