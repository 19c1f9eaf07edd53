package abi

// An HTTPRequest starts a request and does not wait for the answer. The data that
// comes with it is the whole body, unless Stream is set.
type HTTPRequest struct {
	Method string `json:"method"`
	// URL is absolute, and must match an [Origin] and one of its routes.
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitempty"`
	// Stream asks for a handle to write the body to. Closing that ends the body.
	Stream bool `json:"stream,omitempty"`
	// Length is the size of a streamed body, if it is known.
	Length int64 `json:"length,omitempty"`
}

// HTTPStarted names a request that is under way.
type HTTPStarted struct {
	// Request is for [FuncHTTPResponse], which uses it up. Closing it gives up.
	Request Handle `json:"request"`
	// Body is writable, and present if the request asked to stream.
	Body Handle `json:"body,omitempty"`
}

// An HTTPResponse is an answer of any status; a redirect is not followed. Known
// secrets are masked throughout.
type HTTPResponse struct {
	Status int `json:"status"`
	// Headers have lower-case names. The values of a repeated one are joined by ", ".
	Headers map[string]string `json:"headers"`
	// Body is readable.
	Body Handle `json:"body,omitempty"`
}

// A WebSocketRequest opens a WebSocket and waits for the handshake.
type WebSocketRequest struct {
	// URL must match an [Origin] and one of its routes. wss and https mean the same.
	URL          string            `json:"url"`
	Headers      map[string]string `json:"headers,omitempty"`
	Subprotocols []string          `json:"subprotocols,omitempty"`
	Channels     []Channel         `json:"channels,omitempty"`
}

// A Channel is a byte stream carried in the binary messages that start with one byte,
// which is how many services send a process's streams. It can be spliced.
type Channel struct {
	Byte uint8 `json:"byte"`
	// Send makes the channel's handle writable. Otherwise it is readable, and must be
	// read, spliced or closed for later messages to arrive.
	Send bool `json:"send,omitempty"`
	// EOF, if any, is the binary message to send when a writable channel is closed.
	// In JSON it is base64.
	EOF []byte `json:"eof,omitempty"`
}

// WebSocketOpened is the answer to a handshake. Status 101 comes with Socket, and any
// other with Body.
type WebSocketOpened struct {
	HTTPResponse
	// Socket reads the messages that belong to no channel. Closing it ends the
	// connection, and the readable channels with it.
	Socket      Handle `json:"socket,omitempty"`
	Subprotocol string `json:"subprotocol,omitempty"`
	// Channels are in the order of the request.
	Channels []Handle `json:"channels,omitempty"`
}

// A WebSocketMessage sends the data that comes with it as one message.
type WebSocketMessage struct {
	Socket Handle `json:"socket"`
	Text   bool   `json:"text,omitempty"`
}
