// Package ssh is the backend that runs commands on another machine, over SSH.
//
// `ssh -G` does not tell a default from the same value set on purpose. So StrictHostKeyChecking ask and
// ServerAliveInterval 0, if any host has them, hold for every host that has no other value.
//
// With no key named, id_ed25519, id_ecdsa and id_rsa in ~/.ssh are tried. terminal.ssh_key is not offered to jump
// hosts, and a hardware key works only through the agent. Match exec and ProxyCommand get a short list of variables,
// SSH_AUTH_SOCK among them, and any that the file names.
//
// Commands share one connection, and more are opened when the server's MaxSessions is reached. Forwarding a port
// takes a connection of its own, and needs the server's AllowTcpForwarding and PermitOpen to allow it.
package ssh

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/tail"
	"github.com/hermbox/hermbox/runtime/backend"
)

// passphraseVariable holds the passphrase of an encrypted key.
const passphraseVariable = "SSH_KEY_PASSPHRASE"

// New returns the ssh backend. It connects to nothing until it is used.
func New() backend.Backend { return &remote{} }

type remote struct {
	routes routeCache
	pool   pool
}

func (*remote) Manifest() abi.Manifest {
	return abi.Manifest{
		Name:        "ssh",
		Kind:        "backend",
		ABI:         abi.Version,
		Transport:   abi.Duplex,
		DisplayName: "SSH",
		Description: "An account on another machine",
		Setup: []string{
			"Check that `ssh HOST bash --version` works with a key, and asks for no password",
			"Set terminal.ssh_host to that host, or to its alias in ~/.ssh/config",
		},
		Flags: abi.Flags{IsRemote: true, CachePathBase: "~/.hermes", StripEnvKeys: []string{passphraseVariable}},
		Settings: map[string]abi.Setting{
			"host":   {Type: "string", Description: "The machine's name or address, or an alias in ~/.ssh/config"},
			"user":   {Type: "string", Description: "The account there"},
			"port":   {Type: "int", Default: 22, Description: "The server's port"},
			"key":    {Type: "string", Description: "The path of a private key"},
			"config": {Type: "string", Description: "A file to read in place of ~/.ssh/config"},
		},
	}
}

func (r *remote) Plan(sandbox backend.Sandbox) (backend.Plan, error) {
	route, err := r.routes.current(sandbox)
	if err != nil {
		return backend.Plan{}, err
	}
	connection := sha256.Sum256(fmt.Appendf(nil, "%#v %d", route, r.pool.retireOutdated()))
	return backend.Plan{Place: route.String(), Connection: hex.EncodeToString(connection[:])}, nil
}

func (r *remote) open(ctx context.Context, sandbox backend.Sandbox) (*session, error) {
	route, err := r.routes.planned(sandbox)
	if err != nil {
		return nil, err
	}
	session, err := r.pool.open(ctx, route, sandbox.Host)
	if err != nil {
		r.routes.expire()
	}
	return session, err
}

// Create makes nothing. It signs in, and asks for the account's home.
func (r *remote) Create(ctx context.Context, sandbox backend.Sandbox) (abi.Created, error) {
	resolver, err := newResolver(sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	session, err := r.open(ctx, sandbox)
	if err != nil {
		return abi.Created{}, err
	}
	created := abi.Created{Notices: resolver.notices(session.conn.route)}
	if !sandbox.Persistent {
		created.Notices = append(created.Notices,
			"terminal.container_persistent is not applied: sessions share the account, and its files stay")
	}
	created.Home, err = findHome(ctx, session)
	return created, err
}

// findHome puts markers around its answer, since the account's start-up files may print anything.
func findHome(ctx context.Context, s *session) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, time.Minute,
		abi.Errorf(abi.Unreachable, "%s did not run a command within a minute", s.conn.route).
			WithHint("check that the account's start-up files wait for nothing"))
	defer cancel()
	marker := rand.Text()
	stdout, stderr := tail.New(maxMessage), tail.New(maxMessage)
	argv := []string{"sh", "-c", `printf %s "$0$HOME$0"`, marker}
	status, err := s.run(ctx, argv, strings.NewReader(""), stdout, stderr)
	if err != nil {
		return "", err
	}
	parts := strings.Split(stdout.String(), marker)
	if status != 0 || len(parts) != 3 {
		return "", abi.Errorf(abi.Unsupported, "%s runs no shell commands: it ended with status %d and printed %.300q",
			s.conn.route, status, stdout.String()+stderr.String()).
			WithHint("use an account with an ordinary login shell and no forced command")
	}
	if !strings.HasPrefix(parts[1], "/") {
		return "", nil
	}
	return path.Clean(parts[1]), nil
}

func (r *remote) Execute(ctx context.Context, sandbox backend.Sandbox, command backend.Command) (int, error) {
	session, err := r.open(ctx, sandbox)
	if err != nil {
		return 0, err
	}
	return session.run(ctx, command.Argv, command.Files[0], command.Files[1], command.Files[2])
}

// Cleanup leaves the account as it is, for it is not hermbox's.
func (r *remote) Cleanup(context.Context, backend.Sandbox) error {
	r.pool.closeIf(func(c *connection) bool { return c.sessions == 0 })
	return nil
}

// Close closes every connection.
func (r *remote) Close() error {
	r.pool.closeIf(func(*connection) bool { return true })
	return nil
}

func (r *remote) Doctor(ctx context.Context, sandbox backend.Sandbox) ([]abi.Check, error) {
	route, err := r.routes.current(sandbox)
	if err != nil {
		return nil, err
	}
	conn, err := dialer{host: sandbox.Host, readOnly: true}.dial(ctx, route)
	if err != nil {
		return nil, err
	}
	defer conn.close()
	detail := fmt.Sprintf("signed in to %s, which runs %.80s", route, conn.client.ServerVersion())
	return []abi.Check{{OK: true, Label: "connection", Detail: detail}}, nil
}
