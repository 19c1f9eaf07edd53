# shellcheck shell=bash disable=SC2016,SC2154
#
# Prepares a fresh bash, whatever its command will be. start.bash follows.
#
# The report goes to descriptor 4 as fields that each end in a zero byte. The first is the
# variables and options as inherited. Then come
#   "gone", the nearest directory that exists; or
#   "start", the directory, and at the end
#   the directory, the variables and options, the definitions, the running jobs.

# Out of the way of the descriptors that commands use.
exec 200>&4 4>&-
builtin unset OLDPWD __hermbox_setup
builtin shopt -s expand_aliases
{
	builtin declare -px; builtin declare -p HOSTNAME PATH PS4 SHELL TERM; builtin shopt -ps; builtin umask -p
	builtin printf '\0'
} >&200 2>/dev/null

# Runs once, whatever the command has done to options, builtins' names or stdout. Sifting takes
# two more processes, so it is left out if no function runs and the shell holds little memory.
__hermbox_save='builtin set +xv
[[ $BASH_SUBSHELL != 0 ]] || {
	__hermbox_save= __hermbox_text= BASH_EXECUTION_STRING=
	builtin unset -f exit
	builtin pwd; builtin printf "\0"
	if [[ ${FUNCNAME[*]-exit} == exit ]] && IFS=" " builtin read -ra __hermbox_pages </proc/self/statm &&
		((__hermbox_pages[5] < 400)); then
		builtin unset __hermbox_sift
		builtin declare -p
	else
		(builtin eval "$__hermbox_sift")
	fi
	builtin shopt -ps; builtin umask -p; builtin printf "\0"
	builtin declare -f; builtin alias -p
	for ((__hermbox_i = ${#DIRSTACK[@]}; --__hermbox_i > 0; )); do
		builtin printf "builtin pushd -n -- %q\n" "${DIRSTACK[__hermbox_i]}"
	done
	builtin printf "\0"
	builtin jobs -lr; builtin printf "\0"
} >&200 || builtin true'

# Lists the variables without functions' local ones, and only names those too large to keep. The trace
# attribute, which means nothing for a variable, marks the global one; unset uncovers it from beneath others.
__hermbox_sift='__hermbox_sift() {
	while IFS= builtin read -r __hermbox_name; do
		((BASH_VERSINFO[0] < 5)) || for _ in "${FUNCNAME[@]}"; do
			builtin declare -gt "$__hermbox_name"
			builtin eval "[[ \${$__hermbox_name@a} == *t* ]]" && builtin break
			builtin unset -v "$__hermbox_name"
		done
		builtin eval "__hermbox_value=\${$__hermbox_name[*]}"
		((${#__hermbox_value} <= 102400)) && builtin continue
		builtin unset -v "$__hermbox_name" && builtin echo "large $__hermbox_name"
	done
}
builtin set +u
builtin compgen -v -X "BASH*" | { __hermbox_sift; builtin unset -v __hermbox_value; builtin declare -p; }'

# A command may put its own EXIT trap in place of the one that saves. The two ways in
# which a shell commonly ends early therefore save first.
__hermbox_on_error='{ [[ $- != *e* ]] || builtin eval "$__hermbox_save"; } 2>/dev/null'
[[ -o posix ]] || exit() { # that mode allows no such function
	{ __hermbox_status=$?; builtin eval "$__hermbox_save"; } 2>/dev/null
	# A bare exit reads $?, except in a trap, and only bash knows which applies.
	(($#)) || (builtin exit "$__hermbox_status") && builtin true
	builtin exit "$@"
}
