package approval

// A class says what follows from a rule.
type class int

const (
	classDenied    class = iota // refused by the operator
	classHardline               // refused
	classDangerous              // asks
	classUnseen                 // asks, because part of the command could not be examined
	classLost                   // asks, because a checkpoint could not undo it
)

// A rule is one category of command. The hardline and dangerous categories
// follow Hermes Agent's. testdata/commands.txt has examples.
type rule int

const (
	ruleDeny rule = iota

	ruleDeleteSystem // rm of /, the home, /home, /etc, /usr, /var, /bin, /boot, /lib and their like
	ruleFormat       // mkfs, mkswap
	ruleWriteDevice  // dd, tee, cp or a redirection onto a disk
	ruleForkBomb     // a function that forks itself
	ruleKillAll      // kill of process -1
	ruleShutdown     // shutdown, reboot, halt, poweroff; also through init or systemctl

	rulePolicy          // hermbox config set, --approve and their like; a write in the profile
	ruleRecursiveDelete // rm -r, rimraf
	ruleAbsoluteDelete  // rm of an absolute path outside the home, /tmp and /var/tmp
	ruleBulkDelete      // find -delete, rm under find or xargs, rsync --delete
	ruleRawWrite        // dd of=, shred, wipefs
	rulePermissions     // world-writable chmod, recursive chown to root
	ruleSensitiveWrite  // /etc, /boot, .ssh, start-up and credential files, any .env or config.yaml
	ruleSQL             // DROP, TRUNCATE, DELETE without WHERE; tasks such as rails db:drop
	ruleService         // stopping, restarting or disabling one
	ruleForceKill       // sending SIGKILL
	ruleKillByPattern   // pkill, killall, fuser -k; kill of what pgrep, pidof, ps or lsof found
	ruleStopAgent       // killing, restarting or updating Hermes or hermbox
	ruleContainer       // stopping or restarting one; choosing another daemon
	ruleGit             // restore, reset --hard, clean, stash drop, branch -D, a forced push and their like
	ruleVersionControl  // the same in Mercurial, Subversion, Jujutsu and others
	ruleVolume          // removing or pruning volumes; system prune, compose down -v
	ruleRemoteDelete    // kubectl, helm, terraform, aws, gcloud, az, gh, rclone, zfs; not a dry run
	ruleHTTPDelete      // a DELETE request by curl, wget or HTTPie
	ruleSudo            // sudo -S, -A, -s, -i, -l; plain sudo is judged by what it runs
	ruleInlineCode      // Python, JavaScript, Perl, Ruby or PHP that calls rmtree, eval and their like
	ruleNewProgram      // a file that the same command downloaded or made executable
	ruleUploadSecret    // a credential file or the environment, by curl, wget, scp or rsync
	ruleRemoteHardline  // a hardline command under ssh, docker exec or kubectl exec
	ruleInvisible       // zero-width, direction or escape characters

	ruleUnknownProgram // $cmd args, where the value is not known
	ruleUnknownScript  // curl ... | sh, eval "$text"; not the set-up line of a well-known tool
	ruleMayBeDenied    // git $verb, when a deny rule begins with git push
	ruleProgram        // hermbox run and shell, while there are deny rules
	ruleUnparsable     // a syntax error, or a form that the parser and bash read differently
	ruleTooComplex     // past a limit on size, nesting or expansion

	ruleIrreversible // in a jail, deleting or overwriting what a checkpoint leaves out

	ruleCount
)

// Irreversible is the id of the rule for what a jail's checkpoint could not undo.
const Irreversible = "irreversible"

// Each reason completes the sentence "the command ...". The ids are recorded in
// logs, so they never change.
var rules = [ruleCount]struct {
	class      class
	id, reason string
}{
	ruleDeny: {classDenied, "deny", "matches approvals.deny"},

	ruleDeleteSystem: {classHardline, "delete-system", "deletes the root, home or a system directory"},
	ruleFormat:       {classHardline, "format", "formats a file system"},
	ruleWriteDevice:  {classHardline, "write-device", "overwrites a disk"},
	ruleForkBomb:     {classHardline, "fork-bomb", "defines a fork bomb"},
	ruleKillAll:      {classHardline, "kill-all", "kills every process"},
	ruleShutdown:     {classHardline, "shutdown", "shuts down or restarts the machine"},

	rulePolicy:          {classDangerous, "policy", "changes or overrides hermbox's own policy"},
	ruleRecursiveDelete: {classDangerous, "recursive-delete", "deletes recursively"},
	ruleAbsoluteDelete:  {classDangerous, "absolute-delete", "deletes outside the home and temporary directories"},
	ruleBulkDelete:      {classDangerous, "bulk-delete", "deletes every file that a search finds"},
	ruleRawWrite:        {classDangerous, "raw-write", "overwrites raw data"},
	rulePermissions:     {classDangerous, "permissions", "makes files world-writable or gives a tree to root"},
	ruleSensitiveWrite: {
		classDangerous, "sensitive-write", "changes a system, start-up, credential or configuration file",
	},
	ruleSQL:            {classDangerous, "sql", "drops or empties a database or table"},
	ruleService:        {classDangerous, "service", "stops or restarts a service"},
	ruleForceKill:      {classDangerous, "force-kill", "kills processes by force"},
	ruleKillByPattern:  {classDangerous, "kill-by-pattern", "kills every process that a search finds"},
	ruleStopAgent:      {classDangerous, "stop-agent", "stops, restarts or updates the agent"},
	ruleContainer:      {classDangerous, "container", "stops containers or picks another container daemon"},
	ruleGit:            {classDangerous, "git", "discards work or history in git"},
	ruleVersionControl: {classDangerous, "version-control", "discards work in version control"},
	ruleVolume:         {classDangerous, "volume", "deletes containers' data"},
	ruleRemoteDelete:   {classDangerous, "remote-delete", "deletes data through a cluster, cloud or storage tool"},
	ruleHTTPDelete:     {classDangerous, "http-delete", "asks a server to delete something"},
	ruleSudo:           {classDangerous, "sudo", "feeds sudo a password, lists its rights or opens a root shell"},
	ruleInlineCode: {
		classDangerous, "inline-code", "gives an interpreter code that may delete files or start programs",
	},
	ruleNewProgram:     {classDangerous, "new-program", "runs a file that it has just downloaded or made executable"},
	ruleUploadSecret:   {classDangerous, "upload-secret", "uploads credentials"},
	ruleRemoteHardline: {classDangerous, "remote-hardline", "wipes or halts another machine or a container"},
	ruleInvisible:      {classDangerous, "invisible", "contains invisible or terminal control characters"},

	ruleUnknownProgram: {classUnseen, "unknown-program", "names a program that is only known when it runs"},
	ruleUnknownScript:  {classUnseen, "unknown-script", "runs downloaded, decoded or generated text"},
	ruleMayBeDenied:    {classUnseen, "may-be-denied", "may match approvals.deny once its arguments are expanded"},
	ruleProgram:        {classUnseen, "program", "starts a program whose own commands are not seen"},
	ruleUnparsable:     {classUnseen, "unparsable", "cannot be parsed as bash"},
	ruleTooComplex:     {classUnseen, "too-complex", "is too large or too deeply nested to examine"},

	ruleIrreversible: {classLost, Irreversible, "may destroy %q, which undo may not bring back"},
}
