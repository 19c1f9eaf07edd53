package abi

// A Sandbox is the place where a backend runs commands. It is the request of
// create, cleanup and doctor, and part of every [ExecuteRequest].
//
// Any call may go to a fresh instance of the plugin, in a later process, so all
// that must be remembered belongs in State.
type Sandbox struct {
	// ID is made by the host from lower-case letters, digits and hyphens. It is
	// stable for one user, profile and workspace, and fit for use as a name.
	ID string `json:"id"`
	// Persistent says whether files outlast cleanup: stop a persistent sandbox,
	// and destroy any other.
	Persistent bool `json:"persistent"`
	// Settings holds the value of each of the manifest's settings.
	Settings map[string]any `json:"settings"`
	// Resources is given to a backend whose is_container flag is set.
	Resources *Resources `json:"resources,omitempty"`
	// IdleSeconds is how long the sandbox may lie unused. A service that can stop it
	// after that should be asked to, in case hermbox never runs again.
	IdleSeconds int `json:"idle_seconds"`
	// State is what create last returned. It is empty before that, and so it is
	// in the cleanup that follows a create which never finished.
	State string `json:"state"`
}

// Resources are the operator's limits for a sandbox. Zero means no limit.
type Resources struct {
	CPU      float64 `json:"cpu"`
	MemoryMB int     `json:"memory_mb"`
	DiskMB   int     `json:"disk_mb"`
}

// Created is the result of create, which makes a sandbox or attaches to it again.
type Created struct {
	// State is stored by the host and is opaque to it. At most 64 KiB.
	State string `json:"state"`
	// Home is the home directory inside the sandbox, if known.
	Home string `json:"home"`
	// Notices tell the operator of anything that could not be applied as configured.
	Notices []string `json:"notices,omitempty"`
}

// An ExecuteRequest asks for one command to be run. It takes one of three forms,
// which the plugin's manifest decides.
type ExecuteRequest struct {
	Sandbox Sandbox `json:"sandbox"`

	// Command is all that a plugin with the confined or process capability gets.
	// It can neither read nor change what the handle stands for.
	Command Handle `json:"command,omitempty"`

	// A duplex backend starts Argv, reads the process's input from Stdin, and
	// writes its output to Stdout and Stderr as it comes.
	Argv   []string `json:"argv,omitempty"`
	Stdin  Handle   `json:"stdin,omitempty"`
	Stdout Handle   `json:"stdout,omitempty"`
	Stderr Handle   `json:"stderr,omitempty"`

	// A simple backend gives Script to a POSIX shell. It too gets Stdout, to which it
	// may splice what the script prints.
	Script string `json:"script,omitempty"`

	// TimeoutSeconds is how long the call may take, for services that want to be
	// told; zero means no limit. Stopping the command is the host's job.
	TimeoutSeconds int `json:"timeout_seconds"`
}

// Executed is the result of execute.
type Executed struct {
	// ExitCode must be present; the host never assumes success. Death by signal N
	// is 128+N.
	ExitCode int `json:"exit_code"`
	// Output is what the script of a simple backend printed, after any that went to Stdout.
	Output string `json:"output,omitempty"`
}

// An UploadRequest asks a simple backend to write a new file in the sandbox. It is how the
// host sends a large piece of a command's input, if the plugin exports upload.
//
// The host checks that all of it has arrived, and after any failure sends it another way.
type UploadRequest struct {
	Sandbox Sandbox `json:"sandbox"`
	// Path is absolute, and its directory exists.
	Path string `json:"path"`
	// The plugin splices one of these to its request. File is the bytes themselves. Archive
	// is a gzipped tar, which gives the file when it is unpacked in /.
	File    Content `json:"file"`
	Archive Content `json:"archive"`
}

// Content is a readable stream of a known number of bytes.
type Content struct {
	Handle Handle `json:"handle"`
	Length int64  `json:"length"`
}

// A Diagnosis is the result of doctor.
type Diagnosis struct {
	Checks []Check `json:"checks"`
}

// A Check is one row of a [Diagnosis].
type Check struct {
	OK     bool   `json:"ok"`
	Label  string `json:"label"`
	Detail string `json:"detail"`
}
