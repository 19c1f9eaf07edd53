# shellcheck shell=bash disable=SC2016,SC2154
#
# Prints the exported variables before and after a login. The host puts __hermbox_fence before
# this text. Each record is the fence, "before" or "after", a space, NAME=value and a zero byte.
# All else is what the start-up files printed.

export __hermbox_fence
export __hermbox_list='for __hermbox_name in $(compgen -e); do
	printf "%s%s %s=%s\0" "$__hermbox_fence" "$0" "$__hermbox_name" "${!__hermbox_name}"
done
printf "%s%s end\0" "$__hermbox_fence" "$0"'

# With -p, bash takes no options, functions or BASH_ENV from what the login has exported.
"$BASH" --norc -p -c "$__hermbox_list" before

# Every shell that is named below reads this line in the same way.
after="exec '$BASH' --norc -p -c 'eval \"\$__hermbox_list\"' after"
case ${SHELL##*/} in
csh | tcsh) echo "$after" | "$SHELL" -l ;; # they take no other flag with -l
zsh | fish | ksh | mksh) "$SHELL" -l -c "$after" ;;
*) "$BASH" -l -c "$after" ;;
esac 2>/dev/null
