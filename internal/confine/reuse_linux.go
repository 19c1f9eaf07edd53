package confine

import "sync"

// An idleLink is the connection that bracketed the last command, kept for the next. Making a new one costs a tenth of
// a short command. The zero value has none.
type idleLink struct {
	mu   sync.Mutex
	link link
	// The socket tells the supervisor from one that has taken its place.
	socket string
	stamp  stamp
}

// take returns the connection, if it leads to the supervisor that listens at socket now. That may have ended.
func (i *idleLink) take(socket string, now stamp) (link, bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.link.UnixConn == nil || i.socket != socket || i.stamp != now {
		return link{}, false
	}
	taken := i.link
	i.link = link{}
	return taken, true
}

// put keeps a connection in place of the last. socket had that stamp before the connection was made.
func (i *idleLink) put(l link, socket string, before stamp) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.link.UnixConn != nil {
		i.link.Close()
	}
	i.link, i.socket, i.stamp = l, socket, before
}

func (i *idleLink) close() { i.put(link{}, "", stamp{}) }
