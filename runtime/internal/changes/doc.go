// Package changes takes checkpoints around the work that sandboxes do in a workspace, decides whose
// each change is, and shows and undoes changes. Package checkpoint stores them.
//
// Each workspace has one recorder: a further run of this program, which takes over in this package's
// init. It knows all the work that is under way there, whichever process began it, and goes on taking
// checkpoints while a job runs. It watches the tree, so that a checkpoint looks only at the folders
// in which something happened. It holds no secret, reads no configuration, and writes only to the store.
//
// Linux does not say who changed a file, so a change is put down to whatever could have made it. A
// model can undo one only if that was its own session and nothing else.
//
// Not covered:
//   - What a person saves while a command is at work counts as the command's.
//   - In a container, a process that outlives its command is not seen unless it is a job.
//   - A write that causes no event, through a mapping that stays open or through a hard link outside
//     the watched folders, is found only by the next full scan, and is then nobody's.
//   - A file that an earlier process is still writing, or a log that changed in the background, is no part of a
//     command's change. It is recorded every ten minutes, and before a command that is seen to destroy files.
//   - Each checkpoint scans the whole tree on macOS, on a network or FUSE file system, and if there are more
//     folders than a third of fs.inotify.max_user_watches.
package changes
