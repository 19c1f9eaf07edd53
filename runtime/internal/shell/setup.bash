# shellcheck shell=bash disable=SC2016,SC2154
#
# Prepares a fresh bash for one command. The host puts __hermbox_dir before this
# text, and the session's state and the command after it.
#
# The report goes to descriptor 4 as fields that each end in a zero byte:
#   "gone", the nearest directory that exists; or
#   "start", the directory, the exported variables as inherited, and at the end
#   the directory, the exported variables, the functions, the running jobs.

# Out of the way of the descriptors that commands use.
exec 3<&- 200>&4 4>&-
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
{ builtin printf 'start\0%s\0' "$PWD"; builtin declare -px; builtin printf '\0'; } >&200

# Runs once, whatever the command has done to options, builtins' names or stdout.
__hermbox_save='builtin set +xv
[[ $BASH_SUBSHELL != 0 ]] || {
	__hermbox_save=
	builtin unset -f exit
	builtin pwd; builtin printf "\0"
	builtin declare -px; builtin printf "\0"
	builtin declare -f; builtin printf "\0"
	builtin jobs -lr; builtin printf "\0"
} >&200 || builtin true'
builtin trap '{ builtin eval "$__hermbox_save"; } 2>/dev/null' EXIT

# A command may put its own EXIT trap in place of that one. The two ways in which a
# shell commonly ends early therefore save first.
__hermbox_on_error='{ [[ $- != *e* ]] || builtin eval "$__hermbox_save"; } 2>/dev/null'
exit() {
	{ __hermbox_status=$?; builtin eval "$__hermbox_save"; } 2>/dev/null
	# A bare exit reads $?, except in a trap, and only bash knows which applies.
	(($#)) || (builtin exit "$__hermbox_status") && builtin true
	builtin exit "$@"
}
