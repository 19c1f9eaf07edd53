package jobs

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/hermbox/hermbox/internal/unixsocket"
	"github.com/hermbox/hermbox/runtime/console"
	"github.com/hermbox/hermbox/runtime/internal/approval"
	"github.com/hermbox/hermbox/runtime/internal/terminal"
)

// A request is what a keeper is asked. It replies with a [reply].
type request struct {
	// The reply waits until the screen shows Read bytes of the log and its version is not Seen, or for Wait.
	Read int64
	Seen uint64
	Wait time.Duration
	// LongestSecret is the length of the longest that the client will mask.
	LongestSecret int
	// These are set first, unless they are nil.
	Size       *console.Size
	Unfinished *approval.Unfinished
}

type reply struct {
	// Frame is not masked, since those who ask may know of other secrets than the keeper does.
	Frame      terminal.Frame
	Read       int64
	Version    uint64
	Unfinished approval.Unfinished
}

func (k *keeper) serve(ctx context.Context, listener net.Listener) {
	var clients sync.WaitGroup
	defer clients.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		select {
		case k.retry <- struct{}{}:
		default:
		}
		clients.Go(func() { k.serveClient(ctx, conn) })
	}
}

func (k *keeper) serveClient(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for decoder, encoder := json.NewDecoder(conn), json.NewEncoder(conn); ; {
		var asked request
		if decoder.Decode(&asked) != nil || encoder.Encode(k.reply(ctx, asked)) != nil {
			return
		}
	}
}

func (k *keeper) reply(ctx context.Context, asked request) reply {
	ctx, cancel := context.WithTimeout(ctx, asked.Wait)
	defer cancel()
	k.mu.Lock()
	defer k.mu.Unlock()
	if asked.Unfinished != nil {
		k.unfinished = *asked.Unfinished
	}
	if asked.Size != nil {
		k.emulator.Resize(terminal.Fit(*asked.Size))
		k.announce()
	}
	for ctx.Err() == nil && (k.read < asked.Read || k.version == asked.Seen) {
		changed := k.changed
		k.mu.Unlock()
		select {
		case <-ctx.Done():
		case <-changed:
		}
		k.mu.Lock()
	}
	return reply{k.emulator.Frame(asked.LongestSecret), k.read, k.version, k.unfinished}
}

// listen replaces a socket that a keeper which died has left. The directory is private to the user.
func listen(path string) (*net.UnixListener, error) {
	os.Remove(path)
	return unixsocket.Listen("unix", path)
}
