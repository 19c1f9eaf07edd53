# shellcheck shell=bash disable=SC2016,SC2154
#
# Follows setup.bash once the command is known. The host puts __hermbox_dir before this
# text, and the session's state and the command after it.

exec 3<&-
# The shell may have been started ahead of its command.
SECONDS=0

if ! builtin cd -- "$__hermbox_dir" 2>/dev/null; then
	until [[ $__hermbox_dir != */* ]] || builtin cd -- "${__hermbox_dir%/*}/" 2>/dev/null; do
		__hermbox_dir=${__hermbox_dir%/*}
	done
	builtin printf 'gone\0%s\0' "$PWD" >&200
	builtin exit 1
fi
builtin unset OLDPWD __hermbox_dir
builtin export OLDPWD
builtin printf 'start\0%s\0' "$PWD" >&200 2>/dev/null
builtin trap '{ builtin eval "$__hermbox_save"; } 2>/dev/null' EXIT
