package confine

import (
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long a keeper may take to answer. A command can stop or kill its
// keeper, which then costs it only the company of earlier commands.
const patience = 5 * time.Second

// A client is one connection to a keeper.
type client struct{ *net.UnixConn }

func dial(socket string) (*client, error) {
	c, err := connectTo(socket)
	if err != nil {
		return nil, err
	}
	if err := c.awaitReady(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func connectTo(socket string) (c *client, err error) {
	err = viaShortPath(socket, func(address *net.UnixAddr) error {
		conn, err := net.DialUnix(network, nil, address)
		if err == nil {
			c = &client{conn}
		}
		return err
	})
	return c, err
}

// viaShortPath works around the limit of 108 bytes on a socket's path.
func viaShortPath(socket string, use func(*net.UnixAddr) error) error {
	dir, err := openPath(filepath.Dir(socket), 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return use(&net.UnixAddr{Net: network, Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(socket))})
}

func (c *client) awaitReady() error {
	_, err := c.expect(sayReady, patience)
	return err
}

// expect reads a message that must be the given word and a number.
func (c *client) expect(word string, timeout time.Duration) (int, error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = c.SetReadDeadline(deadline) // on a closed connection the read fails too
	words, _, err := receive(c.UnixConn, maxReply)
	if err != nil {
		return 0, fmt.Errorf("the jail's keeper did not answer: %w", err)
	}
	if len(words) != 2 || words[0] != word {
		return 0, fmt.Errorf("in the jail: %s", words[len(words)-1])
	}
	return strconv.Atoi(words[1])
}

func (c *client) stop() error {
	defer c.Close()
	if err := send(c.UnixConn, nil, sayStop); err != nil {
		return err
	}
	if _, err := c.expect(sayStop, patience); !errors.Is(err, io.EOF) {
		return fmt.Errorf("stopping the jail: %w", err)
	}
	return nil
}
