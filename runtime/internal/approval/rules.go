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

	ruleDeleteSystem
	ruleFormat
	ruleWriteDevice
	ruleForkBomb
	ruleKillAll
	ruleShutdown

	rulePolicy
	ruleRecursiveDelete
	ruleAbsoluteDelete
	ruleBulkDelete
	ruleRawWrite
	rulePermissions
	ruleSensitiveWrite
	ruleSQL
	ruleService
	ruleForceKill
	ruleKillByPattern
	ruleStopAgent
	ruleContainer
	ruleGit
	ruleVersionControl
	ruleVolume
	ruleRemoteDelete
	ruleHTTPDelete
	ruleSudo
	ruleInlineCode
	ruleNewProgram
	ruleUploadSecret
	ruleRemoteHardline
	ruleInvisible

	ruleUnknownProgram
	ruleUnknownScript
	ruleMayBeDenied
	ruleProgram
	ruleUnparsable
	ruleTooComplex

	ruleIrreversible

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

	ruleIrreversible: {classLost, Irreversible, "may destroy %q, which no checkpoint holds"},
}
