package guest

import (
	"io"

	"github.com/hermbox/hermbox/abi"
)

// A Socket is an open WebSocket.
//
// To carry a process's streams, list them as channels and splice each. Then receive
// messages until one gives the exit status, close the socket, and [Host.Finish] the
// splices of the output.
type Socket struct {
	// Handle can be given to [Host.Wait], to learn when Receive would not block.
	Handle      abi.Handle
	Subprotocol string
	// Channels are in the order of the request.
	Channels []abi.Handle

	host Host
}

// A Message is one whole WebSocket message.
type Message struct {
	Text bool
	Data []byte
}

// Dial opens a WebSocket. A refused handshake is a [StatusError]. It needs the
// websocket capability.
func (h Host) Dial(request abi.WebSocketRequest) (*Socket, error) {
	opened, _, err := call[abi.WebSocketOpened](h, abi.FuncWebSocketOpen, importWebSocketOpen, request, nil)
	if err != nil {
		return nil, err
	}
	if opened.Socket == 0 {
		return nil, h.response(opened.HTTPResponse).failure()
	}
	return &Socket{Handle: opened.Socket, Subprotocol: opened.Subprotocol, Channels: opened.Channels, host: h}, nil
}

// Receive returns the next message that belongs to no channel, or [io.EOF] after the
// server has closed the connection in good order.
func (s *Socket) Receive() (message Message, _ error) {
	for {
		request := abi.HandleRequest{Handle: s.Handle}
		result, data, err := call[abi.ReadResult](s.host, abi.FuncRead, importRead, request, nil)
		switch {
		case err != nil:
			return Message{}, err
		case result.EOF:
			return Message{}, io.EOF
		}
		message.Text, message.Data = result.Text, append(message.Data, data...)
		if !result.More {
			return message, nil
		}
	}
}

// Send sends a message of at most [abi.MaxData] bytes.
func (s *Socket) Send(message Message) error {
	if len(message.Data) > abi.MaxData {
		return abi.Errorf(abi.LimitExceeded, "a message may have %d bytes", abi.MaxData)
	}
	request := abi.WebSocketMessage{Socket: s.Handle, Text: message.Text}
	_, _, err := call[abi.None](s.host, abi.FuncWebSocketSend, importWebSocketSend, request, message.Data)
	return err
}

// Close ends the connection. Channels give what had arrived, and then their end.
func (s *Socket) Close() error { return s.host.Stream(s.Handle).Close() }
