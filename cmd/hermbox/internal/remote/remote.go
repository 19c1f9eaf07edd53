// Package remote fetches plugins over https and from OCI registries, and pushes them to
// registries. It is apart from package plugins so that an embedder need not link it.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/plugins"
	"github.com/hermbox/hermbox/runtime/backend"
)

// transferTimeout bounds a whole transfer. The largest plugin then needs about 1 Mbit/s.
const transferTimeout = 10 * time.Minute

// Progress is told how many bytes have come, and of how many; that is -1 if it is not known.
type Progress func(done, total int64)

// Fetch reads a plugin and its signature from an https:// or oci:// address, or else
// from a file or folder. progress may be nil.
func Fetch(ctx context.Context, host backend.Host, source string, progress Progress) (*plugins.File, error) {
	ctx, cancel := context.WithTimeout(ctx, transferTimeout)
	defer cancel()
	switch scheme, _, isURL := strings.Cut(source, "://"); {
	case !isURL:
		return plugins.Read(source)
	case strings.EqualFold(scheme, "oci"):
		return pull(ctx, host, source, progress)
	}
	return download(ctx, host, source, progress)
}

func download(ctx context.Context, host backend.Host, source string, progress Progress) (*plugins.File, error) {
	address, err := url.Parse(source)
	if err != nil || address.User != nil {
		return nil, abi.Errorf(abi.Invalid, "the address is malformed, or holds a user or password").
			WithHint("download the file yourself, or use a registry and `docker login`")
	}
	client := newClient(host, address.Hostname())
	module, err := get(ctx, client, *address, plugins.MaxSize, progress)
	if err != nil {
		return nil, err
	}
	beside := *address
	beside.Path += plugins.SignatureSuffix
	if beside.RawPath != "" {
		beside.RawPath += plugins.SignatureSuffix
	}
	signature, err := get(ctx, client, beside, plugins.MaxSignatureSize, nil)
	if errors.As(err, new(transferError)) {
		return nil, err
	}
	// Any other outcome may mean that there is none: object stores answer 403 for a missing
	// file, and some sites send a page of their own.
	if !strings.Contains(string(signature), "trusted comment:") {
		signature = nil
	}
	return plugins.Parse(withoutSecrets(*address), module, signature)
}

// withoutSecrets leaves out the query, which may hold a token.
func withoutSecrets(address url.URL) string {
	address.User, address.RawQuery, address.Fragment = nil, "", ""
	return address.String()
}

func get(ctx context.Context, client *http.Client, address url.URL, limit int64, progress Progress) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, abi.Errorf(abi.Invalid, "the address is malformed")
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, failure(withoutSecrets(address), err)
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		kind := abi.Invalid
		err := fmt.Errorf("%s answered %d %s", withoutSecrets(address), status, http.StatusText(status))
		if status >= 500 || status == http.StatusTooManyRequests {
			kind, err = abi.Unreachable, transferError{err}
		}
		return nil, abi.Errorf(kind, "%w", err).WithHint("check the address")
	}
	return readAll(withoutSecrets(address), response.Body, response.ContentLength, limit, progress)
}

func readAll(source string, body io.Reader, total, limit int64, progress Progress) ([]byte, error) {
	tooLarge := abi.Errorf(abi.LimitExceeded, "%s is larger than the limit of %d bytes", source, limit)
	if total > limit {
		return nil, tooLarge
	}
	data, err := io.ReadAll(&counter{Reader: io.LimitReader(body, limit+1), total: total, progress: progress})
	switch {
	case err != nil:
		return nil, failure(source, err)
	case int64(len(data)) > limit:
		return nil, tooLarge
	}
	return data, nil
}

type counter struct {
	io.Reader
	done, total int64
	progress    Progress
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.done += int64(n)
	if c.progress != nil {
		c.progress(c.done, c.total)
	}
	return n, err
}

// A transferError is a failure of the network or the server, which leaves open whether the file exists.
type transferError struct{ error }

func (e transferError) Unwrap() error { return e.error }

func failure(source string, err error) error {
	if refusal, ok := errors.AsType[*abi.Error](err); ok {
		return refusal
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err // without the query
	}
	return abi.Errorf(abi.Unreachable, "%s: %.300w", source, transferError{err}).
		WithHint("check the address and the network, and try again")
}

// newClient returns a client for the server that the user named.
func newClient(host backend.Host, server string) *http.Client {
	transport := &http.Transport{
		Proxy:                 proxyOf(host),
		TLSHandshakeTimeout:   15 * time.Second,
		ResponseHeaderTimeout: time.Minute,
		DisableKeepAlives:     true,
	}
	return &http.Client{Transport: httpsOnly{transport, isLoopback(server)}}
}

// proxyOf has no use for HTTP_PROXY, since plain http goes only to loopback.
func proxyOf(host backend.Host) func(*http.Request) (*url.URL, error) {
	settings := httpproxy.Config{
		HTTPSProxy: cmp.Or(host.Getenv("HTTPS_PROXY"), host.Getenv("https_proxy")),
		NoProxy:    cmp.Or(host.Getenv("NO_PROXY"), host.Getenv("no_proxy")),
	}
	proxyFor := settings.ProxyFunc()
	return func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) }
}

// httpsOnly refuses plain http wherever a redirect or a registry may lead, except between
// the user's own programs on this machine.
type httpsOnly struct {
	next  http.RoundTripper
	local bool
}

func (e httpsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if u := request.URL; u.Scheme != "https" && (u.Scheme != "http" || !e.local || !isLoopback(u.Hostname())) {
		return nil, abi.Errorf(abi.Denied, "%.200s is not an https address", withoutSecrets(*u)).
			WithHint("use https://, oci://, a file or a folder; plain http is for loopback only")
	}
	return e.next.RoundTrip(request)
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}
