// Package modal is the backend that runs commands in a Modal sandbox, through Modal's SDK.
//
// It is native because gRPC cannot pass through a plugin's host functions, although the SDK makes the stripped
// program 9 MB larger. If a snapshot fails, the sandbox is left running, so that no file is lost.
package modal

import (
	"context"
	"fmt"
	"sync"
	"time"

	sdk "github.com/modal-labs/modal-client/go"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/runtime/backend"
)

// app is the Modal app that holds every sandbox.
const app = "hermbox"

// New returns the modal backend. It connects to nothing until it is used.
func New() backend.Backend { return &modal{} }

type modal struct {
	mu      sync.Mutex
	clients map[account]*sdk.Client
}

func (*modal) Manifest() abi.Manifest {
	return abi.Manifest{
		Name:        "modal",
		Kind:        "backend",
		ABI:         abi.Version,
		Transport:   abi.Duplex,
		DisplayName: "Modal",
		Description: "A sandbox in Modal's cloud",
		Setup: []string{
			"Run `modal token new`, or put MODAL_TOKEN_ID and MODAL_TOKEN_SECRET in the profile's .env",
			"Set terminal.modal_image to a public image that has bash",
		},
		Flags: abi.Flags{
			IsRemote: true, IsContainer: true, SkipContainerGuards: true, SessionIsolatedWhenNonpersistent: true,
			CachePathBase: "~/.hermes",
			StripEnvKeys:  []string{"MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET"},
		},
		Settings: map[string]abi.Setting{
			"image": {
				Type: "string", Default: "nousresearch/hermes-sandbox:desktop",
				Description: "A registry's image or a Modal image's id; it needs bash",
			},
			"mode": {
				Type: "string", Default: "auto",
				Description: "auto or direct, which both use your own account",
			},
			"deadline_seconds": {
				Type: "int", Default: 86400,
				Description: "How long a sandbox may live, busy or not",
			},
		},
	}
}

func (*modal) HarmlessSettings() []string { return []string{"mode", "deadline_seconds"} }

// settings are those of the manifest.
type settings struct {
	image    string
	deadline time.Duration
}

func readSettings(sandbox backend.Sandbox) (settings, error) {
	image, _ := sandbox.Settings["image"].(string)
	seconds, _ := sandbox.Settings["deadline_seconds"].(int)
	switch mode := sandbox.Settings["mode"]; {
	case mode != "auto" && mode != "direct":
		return settings{}, abi.Errorf(abi.Unsupported,
			"terminal.modal_mode is %q, but hermbox can only use your own Modal account", mode).
			WithHint("set it to direct")
	case image == "":
		return settings{}, abi.Errorf(abi.NotConfigured, "terminal.modal_image is empty").
			WithHint("set it to an image that has bash")
	case seconds < 1 || seconds > 1<<31-1:
		return settings{}, abi.Errorf(abi.NotConfigured, "terminal.modal_deadline_seconds is %d", seconds).
			WithHint("set it to 1 or more; a day is 86400")
	}
	return settings{image: image, deadline: time.Duration(seconds) * time.Second}, nil
}

func (*modal) Plan(sandbox backend.Sandbox) (backend.Plan, error) {
	s, err := readSettings(sandbox)
	if err != nil {
		return backend.Plan{}, err
	}
	a, err := findAccount(sandbox.Host.Getenv)
	return backend.Plan{Place: a.ServerURL + " " + a.Environment, Fingerprint: fmt.Sprint(s, sandbox.Resources)}, err
}

func (m *modal) Doctor(ctx context.Context, sandbox backend.Sandbox) ([]abi.Check, error) {
	s, err := readSettings(sandbox)
	if err != nil {
		return nil, err
	}
	client, err := m.client(sandbox.Host)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := client.Apps.FromName(ctx, app, nil); err != nil && !isNotFound(err) {
		return nil, explain("signing in", err)
	}
	return []abi.Check{
		{OK: true, Label: "Modal API", Detail: "the token is accepted"},
		{OK: true, Label: "image", Detail: s.image},
	}, nil
}

// client returns the client of the account that the policy names.
func (m *modal) client(host backend.Host) (*sdk.Client, error) {
	a, err := findAccount(host.Getenv)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if client := m.clients[a]; client != nil {
		return client, nil
	}
	client, err := a.connect()
	if err != nil {
		return nil, err
	}
	if m.clients == nil {
		m.clients = map[account]*sdk.Client{}
	}
	m.clients[a] = client
	return client, nil
}

// Close drops the connections. Sandboxes stay as they are.
func (m *modal) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, client := range m.clients {
		client.Close()
	}
	m.clients = nil
	return nil
}
