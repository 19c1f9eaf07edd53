package modal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	sdk "github.com/modal-labs/modal-client/go"
	"github.com/pelletier/go-toml/v2"
	"google.golang.org/grpc"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/textfile"
)

// An account is a profile of .modal.toml, with the variables that override it.
type account struct {
	ServerURL   string `toml:"server_url"`
	TokenID     string `toml:"token_id"`
	TokenSecret string `toml:"token_secret"`
	Environment string `toml:"environment"`
	Active      bool   `toml:"active"`
	// Name is the value of MODAL_PROFILE.
	Name string `toml:"-"`
}

func findAccount(getenv func(string) string) (account, error) {
	a, err := readProfile(getenv)
	if err != nil {
		return account{}, err
	}
	a.ServerURL = cmp.Or(getenv("MODAL_SERVER_URL"), a.ServerURL, "https://api.modal.com:443")
	a.TokenID = cmp.Or(getenv("MODAL_TOKEN_ID"), a.TokenID)
	a.TokenSecret = cmp.Or(getenv("MODAL_TOKEN_SECRET"), a.TokenSecret)
	a.Environment = cmp.Or(getenv("MODAL_ENVIRONMENT"), a.Environment)
	const hint = "put it in the profile's .env, or run `modal token new`"
	switch {
	case a.TokenID == "":
		return account{}, abi.Errorf(abi.NotConfigured, "MODAL_TOKEN_ID is not set").WithHint(hint)
	case a.TokenSecret == "":
		return account{}, abi.Errorf(abi.NotConfigured, "MODAL_TOKEN_SECRET is not set").WithHint(hint)
	case a.target() == "":
		return account{}, abi.Errorf(abi.NotConfigured, "MODAL_SERVER_URL is not of the form https://HOST:PORT").
			WithHint("correct or unset it; http is for loopback only")
	}
	return a, nil
}

func readProfile(getenv func(string) string) (account, error) {
	path, name := getenv("MODAL_CONFIG_PATH"), getenv("MODAL_PROFILE")
	if home := getenv("HOME"); path == "" && home != "" {
		path = filepath.Join(home, ".modal.toml")
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return account{}, abi.Errorf(abi.NotConfigured, "%w", err).WithHint("make it readable, or remove it")
	}
	var profiles map[string]account
	if err := toml.Unmarshal(textfile.Decode(text), &profiles); err != nil {
		// The parser's message may quote a token.
		return account{}, abi.Errorf(abi.NotConfigured, "%s is not a valid list of Modal profiles", path).
			WithHint("correct or remove it")
	}
	for _, key := range slices.Sorted(maps.Keys(profiles)) {
		if profile := profiles[key]; key == name || name == "" && profile.Active {
			profile.Name = name
			return profile, nil
		}
	}
	if name != "" {
		return account{}, abi.Errorf(abi.NotConfigured, "MODAL_PROFILE is %q, which is not in %s", name, path).
			WithHint("correct or unset it")
	}
	return account{}, nil
}

// target returns the server's host and port, or "" if a token should not be sent there.
func (a account) target() string {
	u, err := url.Parse(a.ServerURL)
	if err != nil || a.ServerURL != u.Scheme+"://"+u.Host {
		return ""
	}
	address, _ := netip.ParseAddr(u.Hostname())
	if u.Scheme == "https" || u.Scheme == "http" && (address.IsLoopback() || u.Hostname() == "localhost") {
		return u.Host
	}
	return ""
}

// connect sends nothing yet.
func (a account) connect() (*sdk.Client, error) {
	params := &sdk.ClientParams{
		TokenID: a.TokenID, TokenSecret: a.TokenSecret, Environment: a.Environment,
		Logger:                slog.New(slog.DiscardHandler),
		MaxThrottleWait:       new(15 * time.Second),
		GRPCUnaryInterceptors: []grpc.UnaryClientInterceptor{a.checkTarget},
	}
	// Config is the only way to name a server, and its type can only be decoded into.
	profiles, _ := json.Marshal(map[string]any{
		cmp.Or(a.Name, "hermbox"): map[string]any{"ServerURL": a.ServerURL, "Active": true},
	})
	if err := json.Unmarshal(profiles, &params.Config); err != nil {
		return nil, err
	}
	client, err := sdk.NewClientWithOptions(params)
	if err != nil {
		return nil, explain("preparing a client", err)
	}
	return client, nil
}

// checkTarget comes before any connection. The SDK prefers this process's own variables to
// all that it is told, and they must not undo a .env.
func (a account) checkTarget(
	ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker,
	options ...grpc.CallOption,
) error {
	if conn.Target() != a.target() {
		return abi.Errorf(abi.NotConfigured, "the launching environment leads Modal's SDK to another server than %s",
			a.ServerURL).
			WithHint("unset MODAL_SERVER_URL and MODAL_PROFILE there")
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
