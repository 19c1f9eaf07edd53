// Package confine runs commands on this machine with no more access than they are
// given. It needs Linux 6.2 with Landlock; anywhere else it refuses.
//
// A jail's commands are all started by one keeper: a copy of this program that is
// born confined, and stays for as long as anything in the jail runs. Landlock keeps
// apart processes that were confined separately, so without a common parent a
// command could not stop the server that the one before it started.
//
// The keeper takes over in this package's init, so a program that embeds hermbox
// needs no call of its own, and its main never runs in a jail.
//
// Not covered: Landlock has no rule for a file's metadata. Unless hermbox may mount
// (as root may), a command can change the mode and times of its user's files
// elsewhere, and it can always stat them. It can read other processes' command lines.
// Before Linux 6.12 it can signal them.
package confine
