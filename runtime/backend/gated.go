package backend

import "context"

// A Gated backend can leave a sandbox no way to the network but hermbox's gateway, which applies
// terminal.network_allow and terminal.network_credentials. It must do so if [Sandbox.Gated] is set.
type Gated interface {
	// StartGateway has a gateway serve the running sandbox, until that stops. It is called before a
	// command when none answers, and never twice at once. An error refuses the command.
	StartGateway(context.Context, Sandbox) error

	// TrustDir returns where commands can read, and not change, the certificates that hermbox keeps for
	// them in the sandbox's Dir.
	TrustDir(Sandbox) string
}
