package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"github.com/hermbox/hermbox/abi"
)

// Outbound holds the user's own settings for connections that leave this machine.
type Outbound struct {
	HTTPSProxy, HTTPProxy, NoProxy string
	CertFile, CertDir              string
}

// OutboundFrom reads the usual variables.
func OutboundFrom(getenv func(string) string) Outbound {
	either := func(name string) string { return cmp.Or(getenv(name), getenv(strings.ToLower(name))) }
	return Outbound{
		HTTPSProxy: either("HTTPS_PROXY"), HTTPProxy: either("HTTP_PROXY"), NoProxy: either("NO_PROXY"),
		CertFile: getenv("SSL_CERT_FILE"), CertDir: getenv("SSL_CERT_DIR"),
	}
}

// Proxy returns the proxy for http or https at a host and port, or nil for none. It refuses a malformed
// one, which package httpproxy would pass over.
func (o Outbound) Proxy(scheme, hostPort string) (*url.URL, error) {
	variable, text := "HTTPS_PROXY", o.HTTPSProxy
	if scheme == "http" {
		variable, text = "HTTP_PROXY", o.HTTPProxy
	}
	if text == "" {
		return nil, nil
	}
	rules := httpproxy.Config{HTTPSProxy: "http://proxy", NoProxy: o.NoProxy}
	if use, err := rules.ProxyFunc()(&url.URL{Scheme: "https", Host: hostPort}); use == nil {
		return nil, err
	}
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	through, err := url.Parse(text)
	if err != nil || through.Hostname() == "" || proxyPorts[through.Scheme] == "" {
		return nil, abi.Errorf(abi.NotConfigured, "%s is not an http, https or socks5 URL", variable).
			WithHint("correct it, or unset it")
	}
	return through, nil
}

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// DialThrough opens a connection through a proxy. roots is called for one that is reached over TLS.
func DialThrough(
	ctx context.Context, through *url.URL, hostPort string, roots func() (*x509.CertPool, error),
) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if strings.HasPrefix(through.Scheme, "socks") {
		dialer, err := proxy.FromURL(through, proxy.Direct)
		if err != nil {
			return nil, err
		}
		return dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", hostPort)
	}

	var dialer proxy.ContextDialer = &net.Dialer{}
	if through.Scheme == "https" {
		pool, err := roots()
		if err != nil {
			return nil, err
		}
		dialer = &tls.Dialer{Config: &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}}
	}
	address := net.JoinHostPort(through.Hostname(), cmp.Or(through.Port(), proxyPorts[through.Scheme]))
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	err = requestTunnel(conn, through.User, hostPort)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the proxy %s: %w", address, err)
	}
	return conn, nil
}

// requestTunnel is for a protocol in which the client speaks first, so that nothing follows the reply.
func requestTunnel(conn net.Conn, user *url.Userinfo, hostPort string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: hostPort}, Host: hostPort}
	if user != nil {
		password, _ := user.Password()
		pair := base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
		request.Header = http.Header{"Proxy-Authorization": {"Basic " + pair}}
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

// systemBundles are where Linux distributions keep the certificates that they trust.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/tls/cacert.pem", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
}

// RootSources returns the files and folders that hold the certificates to trust. As in Go and OpenSSL, the
// system's count too unless both variables are set.
func (o Outbound) RootSources() (paths []string) {
	if o.CertFile != "" {
		paths = append(paths, o.CertFile)
	}
	paths = append(paths, filepath.SplitList(o.CertDir)...)
	if o.CertFile != "" && o.CertDir != "" {
		return paths
	}
	for _, path := range systemBundles {
		if _, err := os.Stat(path); err == nil {
			return append(paths, path)
		}
	}
	return paths
}

// Roots returns the certificates that a server's must lead to.
func (o Outbound) Roots() (*x509.CertPool, error) {
	if o.CertFile != "" {
		if _, err := readBundle(o.CertFile); err != nil {
			return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
		}
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ReadRoots(o.RootSources()))
	return pool, nil
}

// ReadRoots returns all that can be read from files and folders, which may be more than certificates.
func ReadRoots(sources []string) (pem []byte) {
	for _, source := range sources {
		files := []string{source}
		entries, _ := os.ReadDir(source) // a file has none
		for _, entry := range entries {
			files = append(files, filepath.Join(source, entry.Name()))
		}
		for _, file := range files {
			if bundle, err := readBundle(file); err == nil {
				pem = append(append(pem, bundle...), '\n')
			}
		}
	}
	return pem
}
