// Package protect keeps what a jailed command leaves in the workspace from running outside the jail
// by itself: git's hooks, git settings that name a program, and the project settings of agents and
// editors. [Why] says whether a path is one of these. It also keeps an agent's instructions, such as
// AGENTS.md, from being made a link to or an import of a file that commands cannot read.
//
// A [Watcher] runs outside the jail and knows the trusted version of every protected file. When one
// changes, it asks whether a process of any jail could have done it. If none could, the change is
// the user's, and becomes trusted. Otherwise the watcher puts the trusted version back, and keeps
// the other in a [Store] for the user to review.
//
// It never runs git, and follows no link in a directory that commands can write.
//
// Not covered:
//   - A change is in effect for some milliseconds before it is taken back, and for up to two seconds
//     while git is checking files out.
//   - What a trusted hook or setting goes on to run, such as a Makefile, is an ordinary file.
//   - A command can commit a protected file. If the user checks that commit out, the change is theirs.
//   - What the user changes while a process of the jail is at work is held like that process's.
//   - Settings are not protected in folders of installed packages, such as node_modules.
//   - For two minutes after a jail was killed while it had processes, the user's changes are held too.
//   - A file that only an agent's settings name as instructions is an ordinary one.
//   - Without enough inotify watches, the rest is scanned around each command and once a second.
package protect
