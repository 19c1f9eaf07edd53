package confine

import (
	"errors"
	"net"
	"strings"

	"golang.org/x/sys/unix"
)

// A message between a client and a keeper is one packet of words, parted by
// zero bytes. The first word is one of these.
const (
	// From the keeper, on every new connection: it will stay until that closes.
	sayReady = "ready" // the keeper's pid
	// From a client, with the command's files attached.
	sayRun = "run" // the number of arguments, the arguments, the environment
	// From the keeper.
	sayStarted = "started" // pid
	sayExited  = "exited"  // status
	sayFailed  = "failed"  // reason
	// From a client: end every process in the jail. The keeper exits in answer.
	sayStop = "stop"
)

const (
	network    = "unixpacket"
	maxRequest = 128 << 10
	maxReply   = 1 << 10
	maxFiles   = 16
)

func send(conn *net.UnixConn, files []int, words ...string) error {
	packet := []byte(strings.Join(words, "\x00"))
	if len(packet) > maxRequest {
		return errors.New("the command's environment is larger than 128 KiB")
	}
	var attached []byte
	if len(files) > 0 {
		attached = unix.UnixRights(files...)
	}
	_, _, err := conn.WriteMsgUnix(packet, attached, nil)
	return err
}

func receive(conn *net.UnixConn, limit int) (words []string, files []int, err error) {
	packet, attached := make([]byte, limit), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, m, _, _, err := conn.ReadMsgUnix(packet, attached)
	if err != nil {
		return nil, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(attached[:m]); len(controls) == 1 {
		files, err = unix.ParseUnixRights(&controls[0])
	}
	return strings.Split(string(packet[:n]), "\x00"), files, err
}
