package hostfuncs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"
	"golang.org/x/net/http/httpguts"

	"github.com/hermbox/hermbox/abi"
)

// A handshake keeps any answer but an upgrade away from the WebSocket client, which
// would follow a redirect, and cut a body where it might split a secret.
type handshake struct {
	transport http.RoundTripper
	refusal   *http.Response
}

func (h *handshake) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := h.transport.RoundTrip(request)
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		h.refusal = response
		return nil, errors.New("no upgrade")
	}
	return response, err
}

func (c *Call) openWebSocket(request abi.WebSocketRequest) (opened abi.WebSocketOpened, _ error) {
	if err := c.reserve(1 + len(request.Channels)); err != nil {
		return opened, err
	}
	if err := checkWebSocketRequest(request); err != nil {
		return opened, err
	}
	checked, err := c.admit(c.scope.Manifest.Capabilities.WebSocket, http.MethodGet, request.URL, request.Headers)
	if err != nil {
		return opened, err
	}
	if len(checked.secrets) > 0 {
		return opened, abi.Errorf(abi.Denied, "%s may return secrets, which a WebSocket would show", checked)
	}

	s := newSocket(c, checked)
	attempt := &handshake{transport: checked.transport}
	//nolint:bodyclose // conn owns it
	conn, response, err := websocket.Dial(s.ctx, checked.url.Full(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: attempt}, HTTPHeader: checked.header, Subprotocols: request.Subprotocols,
		OnPingReceived: func(context.Context, []byte) bool { return !s.sending() },
	})
	switch {
	case attempt.refusal != nil:
		opened.HTTPResponse, err = c.deliver(checked, attempt.refusal, s.cancel)
		return opened, err
	case err != nil:
		s.cancel()
		return opened, checked.failed(withoutURL(err))
	}
	c.logLine(fmt.Sprintf("%s: %d", checked, response.StatusCode))

	opened.Status, opened.Headers = response.StatusCode, c.masker.headers(response.Header)
	opened.Subprotocol, opened.Socket = conn.Subprotocol(), c.add(s)
	for _, channel := range request.Channels {
		if channel.Send {
			opened.Channels = append(opened.Channels, c.AddWriter(sendChannel{s, channel}))
		} else {
			// It is masked as one stream, since a secret may span messages.
			received := s.receiveChannel(channel.Byte)
			stream := c.newStream(c.masker.body(checked, received), received)
			stream.unmasked = received
			opened.Channels = append(opened.Channels, c.add(stream))
		}
	}
	s.start(conn)
	return opened, nil
}

// withoutURL drops the URL that http.Client puts in its errors: a query may hold a command.
func withoutURL(err error) error {
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return cause.Err
	}
	return err
}

func checkWebSocketRequest(request abi.WebSocketRequest) error {
	for _, name := range request.Subprotocols {
		if !httpguts.ValidHeaderFieldName(name) { // the same grammar
			return abi.Errorf(abi.Invalid, "%.80q is not a subprotocol's name", name)
		}
		// Kubernetes takes a token in this form, for which the plugin has no header.
		if strings.Contains(strings.ToLower(name), "authorization") {
			return abi.Errorf(abi.Denied, "a subprotocol may not carry a credential")
		}
	}
	for i, channel := range request.Channels {
		isSame := func(other abi.Channel) bool { return other.Byte == channel.Byte && other.Send == channel.Send }
		if slices.ContainsFunc(request.Channels[:i], isSame) {
			return abi.Errorf(abi.Invalid, "channel %d is listed twice", channel.Byte)
		}
	}
	return nil
}

func (c *Call) sendMessage(request abi.WebSocketMessage, data []byte) (abi.None, []byte, error) {
	s, err := lookup[*socket](c, request.Socket, "a WebSocket")
	if err != nil {
		return abi.None{}, nil, err
	}
	kind := websocket.MessageBinary
	if request.Text {
		kind = websocket.MessageText
	}
	return abi.None{}, nil, s.send(kind, data)
}
