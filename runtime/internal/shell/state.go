package shell

import "strconv"

// Limits on state. Linux refuses to start a program with one variable over 128 KiB,
// or with some 2 MiB of them in all, which would break every later command.
const (
	maxVariable  = 100 << 10
	maxVariables = 512 << 10
	maxFunctions = 2 << 20
	// maxUnexported is smaller, since commands leave these behind and each travels with every later one.
	maxUnexported = 128 << 10
)

// State is what a session carries from one command to the next. It comes from the
// sandbox, so it is never evaluated anywhere else.
type State struct {
	Dir Bytes `json:"dir"`
	// Variables are the exported ones that differ from what the shell inherits, with their
	// values as bash quotes them.
	Variables map[string]Bytes `json:"variables,omitempty"`
	// Unexported has the other variables, each as the flags for declare, and then its value if it has one.
	Unexported map[string]Bytes `json:"unexported,omitempty"`
	// Options has the shopt options that differ from a fresh shell's, and the umask if that does.
	Options map[string]Bytes `json:"options,omitempty"`
	// Functions is a script that defines the functions, the aliases and the stack of directories.
	Functions Bytes `json:"functions,omitempty"`
}

const (
	// unset marks an inherited variable or option that the session removed. No quoted value is empty.
	unset Bytes = ""
	// tooLarge stands for a value that the shell did not send.
	tooLarge Bytes = "large"

	umaskOption = "umask"
)

// Bytes is a string that survives JSON even if it is not UTF-8.
type Bytes string

// MarshalText implements [encoding.TextMarshaler].
func (b Bytes) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(string(b))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Bytes) UnmarshalText(text []byte) error {
	s, err := strconv.Unquote(`"` + string(text) + `"`)
	*b = Bytes(s)
	return err
}
