// Package confine runs commands on this machine with no more access than they are given. It needs
// Linux on amd64 or arm64, and neither root nor another program. Where it cannot confine, it refuses.
//
// # The parts
//
// A jail is two further runs of this program, which take over in this package's init. So a program
// that embeds hermbox needs no call of its own, and its main never runs in a jail.
//
//   - The supervisor stands outside. It takes the requests of [Jails], runs the monitors, and stays
//     while a process runs and for a while after the last command. If it dies, so does every process
//     of the jail.
//   - The keeper is its child, and the parent of every command. It holds no secret, takes requests
//     from the supervisor alone, and cannot be traced.
//
// For each access that it is given, the keeper builds a view: a confined thread from which commands
// start. A change of access is thus in force for the next command, which can still reach and end the
// processes of earlier ones. Those keep the access that they had. Only [backend.Access.Network] takes
// a second jail. Views are built from the rules by which [Judge] answers.
//
// # The two kinds
//
// A [Full] jail has mount, pid, IPC and network namespaces, in a user namespace unless hermbox is
// root and needs none. A view's root holds only what is open, and is read-only but for what may be
// written. Landlock, where it is version 2 or later, and seccomp lie on top.
//
// Where that cannot be set up, the jail is [LandlockOnly]. In both kinds commands have no
// capability, cannot gain one, and cannot make a user namespace.
//
// A full jail's /etc is rebuilt, and not mounted and masked: the kernel drops a mask when the host replaces the
// file under it, as passwd does to /etc/shadow.
//
// # Not covered
//
// In a full jail:
//
//   - When the host makes or replaces a denied or read-only path, a process that is already running
//     can open it until the keeper has noticed: within milliseconds for a denied path, and a quarter of
//     a second for the other. A command that starts afterwards never can. An open file stays open, and
//     a hard link that the host makes to a hidden file is not hidden until the next view.
//   - A credential that first appears deep in /etc is closed within ten seconds. One that anybody may
//     read is known only by its name or by the shape of a token.
//   - Before Landlock 9, the host's sockets in open directories are closed by name, as /proc/net/unix
//     gives it, within a quarter of a second. That misses one that was bound by a relative path, in
//     another network namespace, or under another name. From version 9, none is missed, and a socket
//     in the workspace is closed to other views too.
//   - Before Landlock 2, a command can trace the processes of other views, and so use their access.
//   - The names of the directories beside the way to an open path can be guessed, and the keeper's
//     list of mounts can be read.
//   - What the host mounts later appears only in writable paths, and only if its mounts are shared.
//
// In a Landlock-only jail:
//
//   - A command can stat any path, and read other processes' command lines. Before Landlock 6 it can
//     signal them, but for the supervisor.
//   - The keeper changes modes, owners, times and extended attributes for the commands, and must read
//     their memory to do so. A process therefore cannot make itself non-dumpable. Where Yama's
//     ptrace_scope is 2 or more, or an outer sandbox has the seccomp listener, those changes are not
//     confined, and [Support.Lacks] says so. As on a network file system, a signal can interrupt such a call.
//     chattr does not work.
//   - Nothing can be closed or made read-only inside a writable path.
//   - Rules bind to inodes. A process that is already running cannot read a file in /etc that has been
//     replaced, and a credential that appears deep in /etc is open until /etc itself changes.
//   - A jail has Unix sockets of its own only from Landlock 9.
//   - A program can open its terminal only as /dev/tty, and cannot make another.
//
// With [backend.Access.Network] before Landlock 6, no Unix socket can be opened.
package confine
