# shellcheck shell=bash disable=SC2012
#
# The sandbox's half of a transfer. The host adds calls of these functions. They keep to
# bash 3.2 and to options that GNU, BSD and BusyBox tools share. Fields end in a zero byte.

export LC_ALL=C COPYFILE_DISABLE=1
unset -v CDPATH GLOBIGNORE BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE QUOTING_STYLE TAR_OPTIONS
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

# Prints the real path, its line from ls if it exists, the real home, and pairs of a name
# and a value that a transfer needs.
look() {
	resolve "$1"
	local above=${real%/*}
	while [[ $above && ! -e $above ]]; do above=${above%/*}; done
	printf '%s\0' "$real"
	[[ ! -e $real ]] || ls -ldn -- "$real" || fail 70 "$real"
	resolve "${HOME:-/}"
	printf '\0%s\0' "$real"
	printf '%s\0' above "${above:-/}" tar "$(type -P tar)"
}

# Enters a directory that the host has judged, unless a link has since taken its place.
enter() {
	[[ -d $1 || ! -e $1 ]] || fail 75 "$1"
	cd -P -- "$1" || fail 72 "$1"
	[[ $PWD == "$1" ]] || fail 73 "$1"
}

# Describes paths: a link as "link", its path and its target, and the others as "ls", their
# paths, an empty field and their lines, which ls sorts.
describe() {
	local lines path others=()
	(($#)) || return 0
	lines=$(ls -ldn -- "$@") || fail 73 "$PWD"
	# Asking about each path is slow, so it is done only if ls has seen a link.
	if [[ $lines != l* && $lines != *$'\n'l[-r]* ]] || [[ $# == 1 && ! -L $1 ]]; then
		printf '%s\0' ls "$@" '' "$lines"
		return
	fi
	for path; do
		if [[ -L $path ]]; then
			read_link "$path"
			printf '%s\0' link "$path" "$target"
		else
			others+=("$path")
		fi
	done
	((${#others[@]} < $#)) || fail 73 "$PWD"
	describe "${others[@]}"
}

# Paths wait here, so that one ls describes as many as a command line is sure to hold.
pending=() pending_size=0

flush() {
	describe "${pending[@]}"
	pending=() pending_size=0
}

# Describes paths that exist, by the next flush. One that could break a line goes alone.
note() {
	local all="$*"
	local size=$((${#all} + 9 * $#))
	if ((size < 50000)) && [[ $all != *$'\n'* ]]; then
		pending+=("$@")
		(((pending_size += size) < 50000)) || flush
	elif (($# == 1)); then
		describe "$1"
	else
		note "${@:1:$# / 2}"
		note "${@:$# / 2 + 1}"
	fi
}

list() {
	local path
	if [[ ! -r $1 || ! -x $1 ]]; then
		printf '%s\0' closed "$1"
		return
	fi
	note "$1"/*
	for path in "$1"/*/; do
		[[ -L ${path%/} ]] || list "${path%/}"
	done
}

# Describes all below this folder. GNU's find does so in a third of the time.
list_all() {
	if find . -maxdepth 0 -executable -printf '' 2>/dev/null; then
		find . ! -name . -printf 'found\0%p\0%M %n %U %G %s\0%l\0' , \
			-type d ! \( -readable -executable \) -printf 'closed\0%p\0' -prune || fail 73 "$PWD"
	else
		list .
		flush
	fi
}

# Describes those of the paths that exist. A folder that cannot be changed is closed.
survey() {
	local path found=()
	for path; do
		[[ -e $path || -L $path ]] || continue
		found+=("$path")
		[[ ! -d $path || -L $path || -w $path && -x $path ]] || printf '%s\0' closed "$path"
	done
	note "${found[@]}"
}

is_folder() { [[ -d $1 && ! -L $1 ]]; }

is_file() { [[ -f $1 && ! -L $1 ]]; }

# is_open DESCRIPTOR PATH. Where the system can say what was opened, no swap is quick enough.
is_open() {
	[[ -L /proc/self/fd/$1 ]] || return 0
	read_link "/proc/self/fd/$1"
	[[ $target == "$2" && -f /proc/self/fd/$1 ]]
}

# send PATH SIZE FENCE prints at most one byte more than SIZE, and then FENCE.
send() {
	resolve "$1"
	[[ $real == "$1" && -f $1 ]] || fail 73 "$1"
	exec 5<"$1" || fail 72 "$1"
	is_open 5 "$1" || fail 73 "$1"
	head -c "$(($2 + 1))" <&5 || fail 70 "$1"
	printf %s "$3"
}

# Fails if a link has taken a folder's place, since tar would follow it.
still_folders() {
	local path
	for path; do
		is_folder "$path" || fail 73 "$PWD/${path#./}"
	done
}

archive() { tar -cf - "$@" || fail 73 "$PWD"; }

# Sets digest: to nothing if the path is free, and to ? if it cannot be worked out.
digest_of() {
	digest=
	[[ -e $1 || -L $1 ]] || return 0
	if is_file "$1"; then
		digest=$({ sha256sum <"$1" || shasum -a 256 <"$1"; } 2>/dev/null)
	fi
	digest=${digest%% *}
	digest=${digest:-?}
}

# identify PATH TIMED prints a file's digest and, if asked, the time of its last change.
identify() {
	local modified=
	digest_of "$1"
	[[ $2 == false ]] || modified=$(date -r "$1" +%s.%N 2>/dev/null)
	printf '%s\0' "$digest" "$modified"
}

# remove PATH DIGEST removes a file that still has that digest, unless a link leads to it,
# and the folders that this leaves empty.
remove() {
	resolve "$PWD/${1%/*}"
	[[ $real == "$PWD/${1%/*}" ]] || return 0
	digest_of "$1"
	[[ $digest == "$2" ]] || return 0
	rm -f -- "$1" || fail 70 "$PWD/$1"
	rmdir -p -- "${1%/*}" 2>/dev/null || true
}
