package backend

// A Planner is a native backend whose settings bear on policy. Plan is called before
// every command, so it must be quick and touch no network. The sandbox that it is given
// has no ID, Dir or State yet. With an error it may still give the Place, so that bad
// settings do not put existing sandboxes out of reach.
type Planner interface {
	Plan(Sandbox) (Plan, error)
}

// A Plan says what a backend would make of its settings.
type Plan struct {
	// Place names the service or machine that holds the sandbox. A sandbox in another
	// place is another sandbox, and cannot be cleaned up from here.
	Place string
	// Identity tells apart sandboxes in one place, as a mounted workspace does.
	Identity string
	// Fingerprint changes with every setting that only takes effect in Create. When it
	// does, a persistent sandbox is cleaned up and Create is called again, with its old state.
	// Commands are refused in any other. An [Updater] does better in both cases.
	Fingerprint string
	// Transient has the sandbox cleaned up as soon as no process that used it is left, unless it
	// was already running without this. The Fingerprint must change with it.
	Transient bool
	// Connection changes whenever the sandbox would now be reached in another way. Later commands
	// then use nothing that an earlier Execute left running for them.
	Connection string

	// Mounts are this machine's paths that the operator has made visible in the sandbox.
	// With any at all, commands need approval as they do on this machine.
	Mounts []Mount
	// Exposed has the same effect, for a sandbox that reaches this machine in another way.
	Exposed bool

	// Overrides has the keys that another setting takes the place of, each with a name for
	// that setting. Commands are refused if the administrator has pinned such a key.
	Overrides map[string]string

	// Forward names variables to pass on, as terminal.env_passthrough does.
	Forward []string
	// Env holds variables to set for every command.
	Env map[string]string
	// Dir is where a session starts. Empty means the sandbox's home.
	Dir string
}

// A Mount makes a path on this machine visible in a sandbox.
type Mount struct {
	Host, Sandbox string
	Writable      bool
}
