package hostfuncs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func serveSocket(t *testing.T, talk func(context.Context, *websocket.Conn)) *rig {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") != "Key "+token {
			t.Error("the handshake has no credential")
		}
		conn := must(websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v5.channel.k8s.io"}}))
		defer func() { _ = conn.CloseNow() }()
		conn.SetReadLimit(abi.MaxData)
		talk(r.Context(), conn)
	})
}

func TestMessagesKeepTheirBounds(t *testing.T) {
	long := strings.Repeat("x", 2*abi.MaxData+1)
	r := serveSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		kind, data, _ := conn.Read(ctx)
		_ = conn.Write(ctx, kind, data)
		_ = conn.Write(ctx, websocket.MessageBinary, nil)
		_ = conn.Write(ctx, websocket.MessageBinary, []byte(long))
		conn.Close(websocket.StatusNormalClosure, "")
	})
	socket := must(r.start().Dial(abi.WebSocketRequest{URL: "ws" + r.url[4:] + "/exec", Subprotocols: []string{"v9", "v5.channel.k8s.io"}}))
	if err := socket.Send(guest.Message{Text: true, Data: []byte("hello")}); err != nil || socket.Subprotocol != "v5.channel.k8s.io" {
		t.Fatalf("got %v and subprotocol %q", err, socket.Subprotocol)
	}
	for i, want := range []string{"hello", "", long} {
		if got := must(socket.Receive()); string(got.Data) != want || got.Text != (i == 0) {
			t.Errorf("message %d is %.20q of %d bytes, text %t", i, got.Data, len(got.Data), got.Text)
		}
	}
	if _, err := socket.Receive(); !errors.Is(err, io.EOF) {
		t.Errorf("the end gave %v", err)
	}
}

func TestChannelsCarryAProcess(t *testing.T) {
	const stdin, stdout, stderr, exit, stdinEOF = 0, 1, 2, 3, 4
	r := serveSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		for {
			_, message, err := conn.Read(ctx)
			switch {
			case err != nil:
				return
			case message[0] == stdinEOF:
				_ = conn.Write(ctx, websocket.MessageBinary, []byte{stderr, 'x'})
				_ = conn.Write(ctx, websocket.MessageBinary, []byte{exit, 7})
			case message[0] == stdin:
				_ = conn.Write(ctx, websocket.MessageBinary, append([]byte{stdout}, message[1:]...))
			}
		}
	})
	host, call := r.startWith(t.Context())
	socket := must(host.Dial(abi.WebSocketRequest{URL: r.url + "/exec", Channels: []abi.Channel{
		{Byte: stdin, Send: true, EOF: []byte{stdinEOF}}, {Byte: stdout}, {Byte: stderr},
	}}))
	// More than the buffers on the way can hold, so that the two directions must overlap.
	data := bytes.Repeat([]byte("\x00\x01\xff binary\n"), 2<<20)
	var output bytes.Buffer
	up := must(host.Splice(socket.Channels[0], call.AddReader(io.NopCloser(bytes.NewReader(data)))))
	down := must(host.Splice(call.AddWriter(policyMasker{Writer: &output}), socket.Channels[1]))
	_ = host.Stream(socket.Channels[2]).Close()

	if got := must(socket.Receive()); !bytes.Equal(got.Data, []byte{exit, 7}) {
		t.Errorf("got the message %q", got.Data)
	}
	if err := errors.Join(socket.Close(), host.Finish(up, down)); err != nil || !bytes.Equal(output.Bytes(), data) {
		t.Errorf("%d bytes came back as %d, with %v", len(data), output.Len(), err)
	}
}

func TestChannelIsUnmaskedOnlyOnItsWayToAnOutput(t *testing.T) {
	const text = `{"data":"` + token + `","rest":"` + token + `"}`
	r := serveSocket(t, func(ctx context.Context, conn *websocket.Conn) {
		_ = conn.Write(ctx, websocket.MessageBinary, []byte("\x01"+text))
		conn.Close(websocket.StatusNormalClosure, "")
	})
	masked := r.Redact(text)
	for way, want := range map[string]string{"output": text, "writer": masked, "output after a wait": masked, "field": "[REDACTED]"} {
		host, call := r.startWith(t.Context())
		channel := must(host.Dial(abi.WebSocketRequest{URL: r.url + "/exec", Channels: []abi.Channel{{Byte: 1}}})).Channels[0]
		got := &collector{}
		request := abi.SpliceRequest{From: channel, To: call.AddOutput(got)}
		switch way {
		case "writer":
			request.To = call.AddWriter(got)
		case "output after a wait":
			must(call.wait(abi.WaitRequest{Handles: []abi.Handle{channel}}))
		case "field":
			request.Field = "data"
		}
		rest := must(io.ReadAll(host.Stream(must(call.splice(request)).Handle)))
		if got.String() != want || bytes.Contains(rest, []byte(token)) {
			t.Errorf("%s got %q, and the plugin %q", way, got, rest)
		}
	}
}

type collector struct{ bytes.Buffer }

func (*collector) Close() error { return nil }

func TestBrokenSocketIsAnError(t *testing.T) {
	for words, talk := range map[string]func(context.Context, *websocket.Conn){
		"EOF":        func(context.Context, *websocket.Conn) {},
		"[REDACTED]": func(_ context.Context, conn *websocket.Conn) { conn.Close(websocket.StatusInternalError, token) },
		"more than 1048576 bytes": func(ctx context.Context, c *websocket.Conn) {
			_ = c.Write(ctx, websocket.MessageBinary, make([]byte, maxMessage+1))
		},
	} {
		r := serveSocket(t, talk)
		host := r.start()
		socket := must(host.Dial(abi.WebSocketRequest{URL: r.url + "/exec", Channels: []abi.Channel{{Byte: 1}}}))
		_, socketErr := socket.Receive()
		_, channelErr := io.ReadAll(host.Stream(socket.Channels[0]))
		for _, err := range []error{socketErr, channelErr} {
			if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), words) {
				t.Errorf("got %v, want %q", err, words)
			}
		}
	}
}

func TestRefusedHandshakeIsAResponse(t *testing.T) {
	r := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/exec" {
			t.Errorf("the redirect to %s was followed", r.URL)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(http.StatusFound)
		fmt.Fprint(w, "moved, ", token)
	})
	_, err := r.start().Dial(abi.WebSocketRequest{URL: r.url + "/exec"})
	wantError(t, err, abi.NotConfigured, "302: moved, [REDACTED]")
}

func TestHandshakeIsCheckedLikeARequest(t *testing.T) {
	r := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the handshake was sent") })
	url := r.url + "/exec"
	for _, test := range []struct {
		request abi.WebSocketRequest
		kind    abi.Kind
		words   string
	}{
		{abi.WebSocketRequest{URL: r.url + "/boxes/1"}, abi.Denied, "routes"},
		{abi.WebSocketRequest{URL: url, Headers: map[string]string{"Sec-WebSocket-Extensions": "permessage-deflate"}}, abi.Denied, "the host's to set"},
		{abi.WebSocketRequest{URL: url, Subprotocols: []string{"base64url.bearer.authorization.k8s.io.YQ"}}, abi.Denied, "credential"},
		{abi.WebSocketRequest{URL: url, Subprotocols: []string{"a\r\nb"}}, abi.Invalid, "subprotocol"},
		{abi.WebSocketRequest{URL: url, Channels: []abi.Channel{{Byte: 1}, {Byte: 1}}}, abi.Invalid, "twice"},
		{abi.WebSocketRequest{URL: url, Channels: make([]abi.Channel, maxHandles)}, abi.LimitExceeded, "handles"},
	} {
		_, err := r.start().Dial(test.request)
		wantError(t, err, test.kind, test.words)
	}
}
