package gateway

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/egress"
)

// A forwarder passes on the requests of one connection.
type forwarder struct {
	*connection
	// opened is nil for plain HTTP, which carries only plainCredentials.
	opened           *openedHost
	plainCredentials []egress.Credential
	// masker is the zero value if there is no secret for a reply to hold.
	masker egress.Masker
	// own are for a connection that was dialled ahead. Others share the policy's.
	own *transports
	out *batchWriter
}

// serveHTTP returns when the client's connection has closed.
func (c *connection) serveHTTP(client net.Conn, opened *openedHost) {
	f := &forwarder{connection: c, opened: opened}
	if c.dialled != nil {
		f.own, c.dialled = c.server.newTransports(c.server.policy.Load(), c.dialled), nil
		defer f.own.close()
	}
	f.out = &batchWriter{Conn: client}
	watched := &watchedConn{Conn: f.out, closed: make(chan struct{})}
	listener := &oneConn{watched}
	if opened != nil {
		f.masker, listener.conn = opened.masker, tls.Server(watched, opened.tls)
	} else {
		p := c.server.policy.Load()
		f.masker, f.plainCredentials = p.maskerForPlainHTTP(c.to), p.plainCredentialsFor(c.to)
	}
	server := &http.Server{
		Handler: f, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: greetingTimeout,
		DisableGeneralOptionsHandler: true, ErrorLog: log.New(handshakeErrors{c}, "", 0),
	}
	_ = server.Serve(listener) // it returns once the connection has a goroutine
	<-watched.closed
}

// handshakeErrors explains a client's refusal of the gateway's certificate, which package http only logs.
type handshakeErrors struct{ *connection }

func (h handshakeErrors) Write(line []byte) (int, error) {
	// OpenSSL sends its alert in the clear, which looks like a bad record.
	if text := string(line); strings.Contains(text, "remote error: tls") || strings.Contains(text, "bad record MAC") {
		h.server.reporter.notify(fmt.Sprintf("a program did not trust the gateway's certificate for %s, which is in "+
			"terminal.network_credentials; have it use the certificates in $SSL_CERT_FILE", h.to.host))
	}
	return len(line), nil
}

// oneConn is a listener that has one connection.
type oneConn struct{ conn net.Conn }

func (l *oneConn) Accept() (conn net.Conn, _ error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (*oneConn) Close() error   { return nil }
func (*oneConn) Addr() net.Addr { return &net.TCPAddr{} }

type watchedConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func (w *watchedConn) Close() error {
	defer w.once.Do(func() { close(w.closed) })
	return w.Conn.Close()
}

func (f *forwarder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		f.server.reporter.refuse(f.to, "the connection was used to ask for a tunnel", "")
		http.Error(w, "hermbox's gateway opens no tunnel", http.StatusMethodNotAllowed)
		return
	}
	if r.Host != "" && !f.mayName(r.Host, f.opened != nil || f.plainCredentials != nil) {
		http.Error(w, "hermbox refused this request: its Host is not "+f.to.host, http.StatusMisdirectedRequest)
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 is so already

	response, err := f.roundTrip(r)
	if err != nil {
		if r.Context().Err() != nil {
			panic(http.ErrAbortHandler)
		}
		f.fail(w, err)
		return
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusSwitchingProtocols {
		f.switchProtocols(w, response)
		return
	}
	f.writeResponse(w, response)
}

// fail keeps the credentials out of an error, which may quote what a server sent.
func (f *forwarder) fail(w http.ResponseWriter, err error) {
	if !isRefusal(err) {
		err = errors.New(f.masker.Text(err.Error()))
	}
	f.server.reportFailure(f.to, err)
	http.Error(w, fmt.Sprintf("hermbox's gateway could not reach %s: %v", f.to, err), http.StatusBadGateway)
}

// roundTrip sends a request to the connection's host, whatever its URL says.
func (f *forwarder) roundTrip(r *http.Request) (*http.Response, error) {
	out := r.Clone(r.Context())
	out.RequestURI, out.Close, out.Trailer = "", false, r.Trailer
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.Opaque = "http", f.to.String(), nil, ""
	if r.ContentLength == 0 {
		out.Body = nil
	}
	removeHopHeaders(out.Header)
	out.Header.Del("Expect")
	if f.mayUpgrade(r.Header.Get("Upgrade")) {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", r.Header.Get("Upgrade"))
	}
	if strings.Contains(r.Header.Get("Te"), "trailers") {
		out.Header.Set("Te", "trailers")
	}
	if _, has := out.Header["User-Agent"]; !has {
		out.Header.Set("User-Agent", "") // or Go's would be sent
	}

	p := f.server.policy.Load()
	transports := p.transports
	if f.own != nil {
		transports = f.own
	}
	if f.opened != nil {
		out.URL.Scheme = "https"
		if r.ProtoMajor == 2 {
			return f.opened.roundTrip(transports.http2, out)
		}
		return f.opened.roundTrip(transports.http1, out)
	}
	proxy, err := p.outbound.Proxy("http", out.URL.Host)
	switch {
	case err != nil:
		return nil, err
	case proxy != nil:
		if err := f.server.checkForProxy(out.Context(), p, f.to); err != nil {
			return nil, err
		}
		// A proxy goes by the Host, and not by the address that was dialled.
		out.Host = strings.TrimSuffix(f.to.String(), ":80")
		out.Header.Del("Max-Forwards") // or the proxy would answer a TRACE itself, with its password
		return f.roundTripPlain(transports.proxied, out)
	}
	return f.roundTripPlain(transports.http1, out)
}

func (f *forwarder) roundTripPlain(transport http.RoundTripper, request *http.Request) (*http.Response, error) {
	if !f.masks() {
		return transport.RoundTrip(request)
	}
	return (&openedHost{credentials: f.plainCredentials, masker: f.masker}).roundTrip(transport, request)
}

func (f *forwarder) masks() bool { return f.masker.Longest() > 0 }

// mayUpgrade is false of the protocols that cannot be masked, and of those whose requests could name other hosts.
func (f *forwarder) mayUpgrade(protocols string) bool {
	protocols = strings.ToLower(protocols)
	if f.masks() {
		return protocols == "websocket"
	}
	return protocols != "" && !strings.Contains(protocols, "h2") && !strings.Contains(protocols, "tls")
}

// hopHeaders are about one connection, and are not passed on.
const hopHeaders = `Connection Keep-Alive Proxy-Connection Proxy-Authenticate Proxy-Authorization Te Trailer
	Transfer-Encoding Upgrade`

func removeHopHeaders(header http.Header) {
	for _, listed := range header["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for name := range strings.FieldsSeq(hopHeaders) {
		header.Del(name)
	}
}

// masked returns a copy of a header that holds no credential.
func (f *forwarder) masked(header http.Header) http.Header {
	masked := make(http.Header, len(header))
	for name, values := range header {
		if f.masker.InName(name) {
			continue
		}
		for _, value := range values {
			masked[name] = append(masked[name], f.masker.Text(value))
		}
	}
	return masked
}

func (f *forwarder) writeResponse(w http.ResponseWriter, response *http.Response) {
	removeHopHeaders(response.Header)
	w.Header()["Content-Type"] = nil // or one would be guessed
	maps.Copy(w.Header(), f.masked(response.Header))
	w.WriteHeader(response.StatusCode)
	// A stream's header is sent at once. gRPC's must stay with the end of a reply that has no body.
	if response.ContentLength < 0 && response.Header.Get("Grpc-Status") == "" {
		_ = http.NewResponseController(w).Flush() // the next write fails too
	}

	if err := f.copyBody(w, response.Body); err != nil {
		if errors.Is(err, errEchoed) || errors.Is(err, errEncoded) {
			f.server.reporter.notify(fmt.Sprintf("the gateway cut off a download from %s: %v", f.to, err))
		}
		panic(http.ErrAbortHandler) // a reply that was cut off must not look whole
	}
	for name, values := range f.masked(response.Trailer) {
		w.Header()[http.TrailerPrefix+name] = values
	}
}

// copyBody passes on each part of a body as it comes.
func (f *forwarder) copyBody(w http.ResponseWriter, body io.Reader) error {
	defer f.out.flush()
	small := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(small)
	var large *[largeSize]byte
	defer func() { releaseLarge(large) }()
	for buffer, controller := small[:], http.NewResponseController(w); ; {
		n, readErr := body.Read(buffer)
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
				return err
			}
			_ = controller.Flush() // the next write fails too
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
		if n == bufferSize && large == nil && f.opened == nil {
			if large = takeLarge(); large != nil {
				buffer = large[:]
			}
		}
	}
}

// switchProtocols joins the client to a server that has accepted its upgrade.
func (f *forwarder) switchProtocols(w http.ResponseWriter, response *http.Response) {
	server, ok := response.Body.(io.ReadWriter)
	if !ok {
		f.fail(w, errors.New("the server changed protocols unasked"))
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		f.fail(w, err)
		return
	}
	defer client.Close()
	// If these fail, so does the last.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\n")
	_ = f.masked(response.Header).Write(buffered)
	_, _ = buffered.WriteString("\r\n")
	if buffered.Flush() != nil {
		return
	}
	// Whichever side ends, for whatever reason, ends the other.
	go func() {
		_, _ = io.Copy(server, buffered)
		response.Body.Close()
	}()
	if f.masks() {
		_ = copyFrames(client, server, f.masker)
	} else {
		_, _ = io.Copy(client, server)
	}
}
