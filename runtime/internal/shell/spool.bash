# shellcheck shell=bash disable=SC2154
#
# Gives runner.bash its three streams in a sandbox that only answers requests. Each
# request is this text and a few calls. The host puts __hermbox_nonce before it and, after
# the first, __hermbox_spool: a private directory that holds
#   keeper            the process group that serves it
#   in.N, eof.N       pieces of input, and the piece at which the input ends
#   upload.NAME       a file that the backend is writing, to become a piece
#   stored            how many pieces have come
#   out.N, err.N      segments of output, each under 384 KiB
#   out.eof, err.eof  the stream has ended
#   exited            the runner has ended
# Any request but the first and the last can be repeated.

fail() {
	printf '<%s %s %s>\n' "$__hermbox_nonce" "$1" "$__hermbox_nonce"
	exit
}

# Removes the spools whose keeper died with them in place, as in a restart, and those that
# a late upload has made again.
sweep() {
	local spool keeper upload
	for spool in "$1"/.hermbox-spool-*; do
		[[ -O $spool && ! -L $spool ]] || continue
		if read -r keeper <"$spool/keeper"; then
			kill -0 "$keeper" || rm -rf -- "$spool"
		else
			for upload in "$spool"/upload.*; do [[ ! -e $upload ]] || rm -rf -- "$spool"; done
		fi
	done
}

# The spool may hold secrets, so memory is a better place for it than a disk.
create() {
	hash base64 dd tail wc || fail tools
	for __hermbox_spool in "$TMPDIR" /dev/shm /tmp "$HOME"; do
		[[ $__hermbox_spool == /* ]] || continue
		sweep "$__hermbox_spool"
		__hermbox_spool+=/.hermbox-spool-$1
		mkdir -m 700 "$__hermbox_spool" && echo 0 >"$__hermbox_spool/stored" && return
		rm -rf -- "$__hermbox_spool"
	done
	fail space
}

remove() {
	local keeper
	read -r keeper <"$__hermbox_spool/keeper" && kill -KILL -- "-$keeper"
	rm -rf -- "$__hermbox_spool" || rm -rf -- "$__hermbox_spool" # a dying writer may add a file
}

# is_next N fails for a piece that has come already.
is_next() {
	local stored
	read -r stored <"$__hermbox_spool/stored" || fail lost
	((stored == $1))
}

# add_piece N FILE
add_piece() {
	mv "$__hermbox_spool/$2" "$__hermbox_spool/in.$1" && echo $(($1 + 1)) >"$__hermbox_spool/stored"
}

no_space() {
	remove
	fail space
}

# store N BASE64
store() {
	is_next "$1" || return
	echo "$2" | base64 -d >"$__hermbox_spool/new" || no_space
	add_piece "$1" new || no_space
}

# accept N FILE SIZE takes an upload for a piece, if all of it is there and can be read.
accept() {
	is_next "$1" || return
	(($(wc -c <"$__hermbox_spool/$2") + 0 == $3)) || fail upload
	add_piece "$1" "$2" || no_space
}

discard_uploads() { rm -f -- "$__hermbox_spool"/upload.*; }

end_input() { : >"$__hermbox_spool/eof.$1"; }

feed() {
	local n=0
	until [[ -e $__hermbox_spool/eof.$n || ! -d $__hermbox_spool ]]; do
		if [[ -e $__hermbox_spool/in.$n ]]; then
			cat "$__hermbox_spool/in.$n" && rm "$__hermbox_spool/in.$n" || return
			n=$((n + 1))
		else
			sleep 0.03
		fi
	done
}

# Keeps at most three segments, and makes the writer wait for the host. Unlike head, dd
# writes what it reads at once, and reads no more than it writes.
pump() {
	local stream=$__hermbox_spool/$1 n=0 size=0 before
	while dd bs=4096 count=64 >>"$stream.$n"; do
		before=$size size=$(wc -c <"$stream.$n")
		((size > before)) || break
		((size >= 131072)) || continue
		n=$((n + 1)) size=0
		while [[ -e $stream.$((n - 3)) ]]; do sleep 0.03; done
	done
	: >"$stream.eof"
}

expire() {
	SECONDS=0
	while ((SECONDS < $1)); do sleep $(($1 - SECONDS)); done
	rm -rf -- "$__hermbox_spool"
	kill -KILL 0
}

# start SECONDS ARGV... runs ARGV on the spool, which goes after SECONDS at the latest.
start() {
	set -m
	{
		expire "$1" &
		{ feed 3>&- | { "${@:2}"; : >"$__hermbox_spool/exited"; } 2>&1 >&3 3>&- | pump err 3>&-; } 3>&1 | pump out
		wait
	} </dev/null >/dev/null &
	set +m
	echo $! >"$__hermbox_spool/keeper"
}

ended() { [[ -e $__hermbox_spool/out.eof && -e $__hermbox_spool/err.eof ]]; }

# These take a stream's name, and the segment and offset that the host has reached.
is_behind() { [[ -e $__hermbox_spool/$1.$(($2 + 1)) ]]; }
has_news() { (($(wc -c <"$__hermbox_spool/$1.$2") + 0 > $3)); }
send() {
	local passed=$__hermbox_spool/$1.$(($2 - 1))
	[[ ! -e $passed ]] || rm "$passed"
	if is_behind "$@"; then echo ,whole,; else echo ,,; fi
	tail -c "+$(($3 + 1))" "$__hermbox_spool/$1.$2" | base64
}

# reply LEAST MOST PIECE NEEDS_ROOM OUT ERR waits for output for between LEAST and MOST
# hundredths of a second. With NEEDS_ROOM true, it waits only until the input's PIECE has
# been read. OUT and ERR are three words each.
reply() {
	local least=$1 most=$2 piece=$__hermbox_spool/in.$3 out=("${@:5:3}") err=("${@:8:3}")
	local awaited=$__hermbox_spool waited=0 pause state=
	[[ $4 != true ]] || awaited=$piece
	while ((waited < most)) && [[ -e $awaited ]] && ! ended && ! is_behind "${out[@]}" && ! is_behind "${err[@]}"; do
		((waited >= least)) && { has_news "${out[@]}" || has_news "${err[@]}"; } && break
		[[ -e $__hermbox_spool/exited ]] && ((most > waited + 10)) && most=$((waited + 10))
		pause=$((waited < 20 ? 1 : 9))
		sleep "0.0$pause"
		waited=$((waited + pause))
	done
	[[ -d $__hermbox_spool ]] || fail lost
	[[ -f $piece ]] && state=full
	ended && ! is_behind "${out[@]}" && ! is_behind "${err[@]}" && state=over

	printf '<%s %s,' "$__hermbox_nonce" "$state"
	[[ $state == over ]] || printf %s "$__hermbox_spool" | base64
	send "${out[@]}"
	send "${err[@]}"
	printf '%s>\n' "$__hermbox_nonce"
	[[ $state != over ]] || remove
}

set +aefux
exec 2>/dev/null
