# shellcheck shell=bash disable=SC2012
#
# The sandbox's half of a transfer. The host adds calls of these functions. They keep to
# bash 3.2 and to options that GNU, BSD and BusyBox tools share. Fields end in a zero byte.

export LC_ALL=C
unset -v CDPATH GLOBIGNORE BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE
shopt -s nullglob dotglob
umask 022

# fail STATUS PATH. The statuses are named in sandbox.go.
fail() {
	printf '\0%s' "$2" >&2
	builtin exit "$1"
}

# Sets target. The dot keeps a newline at the end of a name.
read_link() {
	target=$(readlink -- "$1" && echo .) || fail 70 "$1"
	target=${target%?.}
}

# Sets real, as readlink -f would where it has that option. The path need not exist.
resolve() {
	local rest=$1 name links=0
	[[ $rest != "~" && $rest != \~/* ]] || rest=${HOME:?}${rest#?}
	real=
	while [[ $rest ]]; do
		name=${rest%%/*}
		rest=${rest:${#name}+1}
		if [[ $name == .. ]]; then
			real=${real%/*}
		elif [[ -z $name || $name == . ]]; then
			continue
		elif [[ -L $real/$name ]]; then
			((++links <= 40)) || fail 71 "$1"
			read_link "$real/$name"
			[[ $target != /* ]] || real=
			rest=$target/$rest
		elif [[ -d $real && ! -x $real ]]; then
			fail 72 "$real"
		else
			real=$real/$name
		fi
	done
	real=${real:-/}
}

# Prints the real path, its line from ls if it exists, and the real home.
look() {
	resolve "$1"
	printf '%s\0' "$real"
	[[ ! -e $real ]] || ls -ldn -- "$real" || fail 70 "$real"
	resolve "${HOME:-/}"
	printf '\0%s\0' "$real"
}

# Enters a directory that the host has judged, unless a link has since taken its place.
enter() {
	cd -P -- "$1" || fail 72 "$1"
	[[ $PWD == "$1" ]] || fail 73 "$1"
}

# Prints "ls", the paths, an empty field and their lines, which ls sorts as a glob does.
describe() {
	(($#)) || return 0
	printf '%s\0' ls "$@" ''
	ls -ldn -- "$@" || fail 73 "$PWD"
	printf '\0'
}

list() {
	local path plain=()
	if [[ ! -r $1 || ! -x $1 ]]; then
		printf '%s\0' closed "$1"
		return
	fi
	for path in "$1"/*; do
		if [[ -L $path ]]; then
			read_link "$path"
			printf '%s\0' link "$path" "$target"
		elif [[ $path == *[[:cntrl:]]* ]]; then
			describe "$path"
		else
			plain+=("$path")
			((${#plain[@]} < 200)) || { describe "${plain[@]}"; plain=(); }
		fi
	done
	describe "${plain[@]}"
	for path in "$1"/*/; do
		[[ -L ${path%/} ]] || list "${path%/}"
	done
}

# send PATH SIZE FENCE prints at most one byte more than SIZE, and then FENCE.
send() {
	resolve "$1"
	[[ $real == "$1" && -f $1 ]] || fail 73 "$1"
	exec 5<"$1" || fail 72 "$1"
	# Where the system can say what was opened, no swap is quick enough.
	if [[ -L /proc/self/fd/5 ]]; then
		read_link /proc/self/fd/5
		[[ $target == "$1" && -f /proc/self/fd/5 ]] || fail 73 "$1"
	fi
	head -c "$(($2 + 1))" <&5 || fail 70 "$1"
	printf %s "$3"
}

# begin DIR STAGE enters DIR, and has STAGE removed from it if anything fails.
begin() {
	mkdir -p -- "$1" || fail 70 "$1"
	enter "$1"
	stage=$PWD/$2
	trap '(($? == 0)) || rm -rf -- "$stage"' EXIT
	trap 'builtin exit 70' HUP PIPE TERM
	umask 077
}

# receive PATH SIZE saves stdin. A connection that is cut looks like its end, so it counts.
receive() {
	cat >"$1" || fail 70 "$PWD"
	local size
	size=$(ls -ldn -- "$1" | { read -r _ _ _ _ size _ && echo "$size"; })
	[[ $size == "$2" ]] || fail 74 "$PWD"
}

# piece PATH SIZE saves the next bytes of descriptor 5. That is a regular file, since no
# portable tool takes an exact number of bytes from a pipe.
piece() {
	local said
	said=$(dd of="$1" bs="$2" count=1 <&5 2>&1) || { printf '%s\n' "${said%%$'\n'*}" >&2; fail 70 "$PWD"; }
}

must() { "$@" || fail 70 "$PWD"; }

is_folder() { [[ -d $1 && ! -L $1 ]]; }

# Fails unless merge can move all of the folder FROM into the folder TO.
can_merge() {
	local from to
	for from in "$1"/*; do
		to=$2/${from##*/}
		if is_folder "$from" && is_folder "$to"; then
			can_merge "$from" "$to"
		elif is_folder "$to" || { is_folder "$from" && [[ -e $to || -L $to ]]; }; then
			fail 75 "$PWD/${to#./}"
		fi
	done
}

# Folders that exist keep their modes and their other files.
merge() {
	local from whole=()
	for from in "$1"/*; do
		if is_folder "$2/${from##*/}"; then
			merge "$from" "$2/${from##*/}"
		else
			whole+=("$from")
			((${#whole[@]} < 200)) || { must mv -f -- "${whole[@]}" "$2/"; whole=(); }
		fi
	done
	((${#whole[@]} == 0)) || must mv -f -- "${whole[@]}" "$2/"
}

# Renames, where mv would move into a folder.
replace() {
	[[ ! -d $2 ]] || fail 75 "$PWD/${2#./}"
	must mv -f -- "$1" "$2"
}

# Removes a file, unless a link leads to it, and the folders that this leaves empty.
remove() {
	resolve "$PWD/${1%/*}"
	[[ $real == "$PWD/${1%/*}" && ! -d $1 ]] || return 0
	must rm -f -- "$1"
	rmdir -p -- "${1%/*}" 2>/dev/null || true
}
