# shellcheck shell=bash disable=SC2012,SC2154
#
# What a transfer into the sandbox adds to sandbox.bash.
#
# Each folder that exists and is to change gets a stage, so that nothing has to cross from
# one file system to another at the end. STAGE/new holds what arrives, and STAGE/old a hard
# link to each file that this replaces, from which a failure is undone.

stages=() moved=() rewrites=() copies=() rewritten=0 name_by_inode=() copy_by_inode=()

must() { "$@" || fail 70 "$PWD"; }

# in_parts FUNCTION ARGUMENT PATH... keeps each command line short.
in_parts() {
	local function=$1 argument=$2 paths=("${@:3}") i
	for ((i = 0; i < ${#paths[@]}; i += 200)); do
		"$function" "$argument" "${paths[@]:i:200}" || return
	done
}

move_to() { mv -f -- "${@:2}" "$1/"; }

link_in() { ln -- "${@:2}" "$1/"; }

add_stages() { stages+=("$@"); }

remove_stages() { in_parts rm -rf "${stages[@]}"; }

# Has everything undone if the script fails.
begin() {
	trap '(($? == 0)) || undo' EXIT
	trap 'builtin exit 70' HUP PIPE TERM
	umask 077
}

make_stages() {
	must in_parts mkdir -- "${stages[0]}" "${stages[0]}/unclaimed" "${stages[@]:1}" \
		"${stages[@]/%//new}" "${stages[@]/%//old}"
}

# Only one script succeeds, so the stages are never removed from under a commit.
claim() { rmdir "${stages[0]}/unclaimed" 2>/dev/null; }

# Sets inode, owner and size. An index may not be negative, so inode is only the last digits.
measure() {
	local line
	line=$(ls -ldni -- "$1") || return
	set -f
	# shellcheck disable=SC2086 # the columns are wanted
	set -- $line
	set +f
	inode=$((10#${1:${#1} > 18 ? ${#1} - 18 : 0})) owner=$4:$5 size=$6
}

# receive PATH SIZE saves stdin. A connection that is cut looks like its end, so it counts.
receive() {
	cat >"$1" || fail 70 "$PWD"
	must measure "$1"
	[[ $size == "$2" ]] || fail 74 "$PWD"
}

# piece PATH SIZE saves the next bytes of descriptor 5. That is a regular file, since no
# portable tool takes an exact number of bytes from a pipe.
piece() {
	local said
	said=$(dd of="$1" bs="$2" count=1 <&5 2>&1) || { printf '%s\n' "${said%%$'\n'*}" >&2; fail 70 "$PWD"; }
}

# A shared folder passes that bit down, and tar takes it away.
restore_setgid() {
	local path
	for path; do
		is_folder "$path" && chmod g+s "$path" 2>/dev/null && restore_setgid "$path"/*
	done
	return 0
}

# extract PATH saves an archive from stdin, which is whole if it ends with that file.
extract() {
	local each
	# BusyBox applies the mask for any user but root, whatever -p says. The stages are private.
	(umask 0 && exec tar -xmopf -) || fail 70 "$PWD"
	[[ -f $1 ]] || fail 74 "$PWD"
	for each in "${stages[@]}"; do
		[[ ! -g $each/new ]] || restore_setgid "$each/new"/*
	done
}

# Sets stage and to, for a path in STAGE/new.
destination() {
	stage=${1%/new/*}
	to=${stage%/*}/${1##*/}
}

# expect PATH DIGEST
expect() {
	digest_of "$1"
	[[ $digest == "$2" ]] || fail 73 "$PWD/${1#./}"
}

are_equal() {
	local first
	digest_of "$1"
	first=$digest
	digest_of "$2"
	[[ $digest == "$first" && $digest != "?" ]]
}

# agree TO COPY fails if another name of the file TO is to get other content than COPY.
agree() {
	must measure "$1"
	if [[ $1 -ef ${name_by_inode[inode]-} ]]; then
		are_equal "${copy_by_inode[inode]}" "$2" || fail 77 "$PWD/${1#./}"
	fi
	name_by_inode[inode]=$1 copy_by_inode[inode]=$2
}

# Arranges for files in STAGE/new to be written into those that they replace, after copying those.
in_place() {
	local from copy
	for from; do
		destination "$from"
		is_file "$from" || fail 73 "$PWD/${to#./}"
		is_file "$to" || fail 73 "$PWD/${to#./}"
		if ! true 2>/dev/null <>"$to"; then
			# Git's objects are read-only, and a clone links to them.
			are_equal "$from" "$to" || fail 78 "$PWD/${to#./}"
			must rm -f -- "$from"
			continue
		fi
		copy=$stage/${#copies[@]}
		must mv -- "$from" "$copy"
		[[ -r $copy ]] || must chmod 600 "$copy"
		agree "$to" "$copy"
		cat <"$to" >"$stage/old/${to##*/}" || fail 70 "$PWD/${to#./}"
		rewrites+=("$from") copies+=("$copy")
	done
}

# give OWNER PATH... A file that cannot be given away is written in place.
give() {
	local from
	chown "$@" 2>/dev/null && return
	for from in "${@:2}"; do
		must measure "$from"
		[[ $owner == "$1" ]] || in_place "$from"
	done
}

# overwrite FROM TO cuts TO to size last, so that its space is still there for an undo.
overwrite() {
	local opened=$2
	is_file "$2" && measure "$1" || return
	{
		is_open 6 "${PWD%/}/${2#./}" || return
		[[ ! -L /proc/self/fd/6 ]] || opened=/proc/self/fd/6
		[[ ! -u $opened && ! -g $opened ]] || chmod ug-s "$opened" 2>/dev/null
		cat <"$1" >&6 && dd if=/dev/null of="$opened" bs=1 seek="$size" 2>/dev/null
	} 6<>"$2"
}

# Keeps what a stage will replace. A file that cannot be linked to, such as one that is
# itself a mount, is written in place.
back_up() {
	local from to files=() folder=${1%/*}
	for from in "$1"/new/*; do
		to=$folder/${from##*/}
		if [[ ! -e $to && ! -L $to ]]; then
			continue
		elif [[ -d $to && ! -L $to || -d $from && ! -L $from ]]; then
			fail 75 "$PWD/${to#./}"
		elif [[ -L $to ]]; then
			read_link "$to"
			must ln -s -- "$target" "$1/old/${to##*/}"
		else
			files+=("$to")
		fi
	done
	in_parts link_in "$1/old" "${files[@]}" 2>/dev/null && return
	for to in "${files[@]}"; do
		[[ -e $1/old/${to##*/} ]] || link_in "$1/old" "$to" 2>/dev/null || in_place "$1/new/${to##*/}"
	done
}

# Replaces each file in turn, in a way that can be undone.
replace_all() {
	local each arrived
	for each in "${stages[@]}"; do
		back_up "$each"
	done
	trap '' HUP PIPE TERM
	while ((rewritten < ${#rewrites[@]})); do
		destination "${rewrites[rewritten]}"
		overwrite "${copies[rewritten++]}" "$to" || fail 70 "$PWD/${to#./}"
	done
	for each in "${stages[@]}"; do
		arrived=("$each"/new/*)
		moved+=("${arrived[@]}")
		in_parts move_to "${each%/*}" "${arrived[@]}" || fail 70 "$PWD"
	done
}

# A single rename needs no backup, whose link another writer would take for one to keep.
rename_one() {
	local arrived=("${stages[0]}"/new/*)
	((${#stages[@]} == 1 && ${#arrived[@]} == 1 && ${#rewrites[@]} == 0)) || return
	move_to "${stages[0]%/*}" "${arrived[0]}" 2>/dev/null
}

commit() {
	rename_one || replace_all
	trap - EXIT
	remove_stages || true # the files are in place
}

undo() {
	local from i kept=
	trap '' HUP PIPE TERM
	for from in "${moved[@]}"; do
		[[ ! -e $from && ! -L $from ]] || continue
		destination "$from"
		if [[ -e $stage/old/${to##*/} || -L $stage/old/${to##*/} ]]; then
			move_to "${to%/*}" "$stage/old/${to##*/}" || kept=$stage
		else
			mv -- "$to" "$from" || kept=$stage
		fi
	done 2>/dev/null
	((rewritten == 0)) || in_parts rm -f "${copies[@]}"
	for ((i = rewritten - 1; i >= 0; i--)); do
		destination "${rewrites[i]}"
		overwrite "$stage/old/${to##*/}" "$to" || kept=$stage
	done 2>/dev/null
	[[ -z $kept ]] || fail 76 "$PWD/${kept#./}/old"
	remove_stages 2>/dev/null
}
