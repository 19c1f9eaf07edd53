package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

// The first byte of a binary message says what it is.
const (
	stdinByte = iota
	stdoutByte
	stderrByte
	exitByte
	eofByte
)

// minGrace is the least time, in seconds, that a process outlives its connection. The
// service's own ten would take with it the watchdog that holds a command to its timeout,
// and no limit would keep the sprite awake for good after a crash.
const minGrace = 600

// dial starts argv, which must do no harm by starting twice: the host's reads all that it
// runs from stdin. There is no env, which would replace the sprite's own.
func dial(
	host guest.Host, sandbox abi.Sandbox, argv []string, channels ...abi.Channel,
) (socket *guest.Socket, _ error) {
	query := url.Values{
		"cmd": argv, "path": argv[:1], "stdin": {"true"},
		"max_run_after_disconnect": {fmt.Sprintf("%ds", max(sandbox.IdleSeconds, minGrace))},
	}
	err := guest.Retry(func() (err error) {
		address := sprites(sandbox, "/"+sandbox.ID+"/exec?"+query.Encode())
		socket, err = host.Dial(abi.WebSocketRequest{URL: address, Channels: channels})
		return err
	})
	return socket, explain(err)
}

// execute splices all three streams, so that no byte of them enters the plugin.
func execute(host guest.Host, request abi.ExecuteRequest) (abi.Executed, error) {
	socket, err := dial(host, request.Sandbox, request.Argv,
		abi.Channel{Byte: stdinByte, Send: true, EOF: []byte{eofByte}},
		abi.Channel{Byte: stdoutByte},
		abi.Channel{Byte: stderrByte})
	if err != nil {
		return abi.Executed{}, fmt.Errorf("starting a command: %w", err)
	}
	_, stdinErr := host.Splice(socket.Channels[0], request.Stdin)
	stdout, stdoutErr := host.Splice(request.Stdout, socket.Channels[1])
	stderr, stderrErr := host.Splice(request.Stderr, socket.Channels[2])
	if err := cmp.Or(stdinErr, stdoutErr, stderrErr); err != nil {
		return abi.Executed{}, err
	}
	exitCode, err := awaitExit(socket, io.Discard)
	finishErr := host.Finish(stdout, stderr)
	return abi.Executed{ExitCode: exitCode}, cmp.Or(err, finishErr)
}

// awaitExit closes the socket at either form of the exit, since the service lingers for
// seconds. Output that has no channel goes to stdout.
func awaitExit(socket *guest.Socket, stdout io.Writer) (int, error) {
	defer socket.Close()
	for {
		message, err := socket.Receive()
		if err != nil {
			return 0, abi.Errorf(abi.Unreachable, "the connection ended before the command did: %w", err).
				WithHint("the command may have run; check before running it again")
		}
		var event struct {
			Type     string
			ExitCode *int `json:"exit_code"`
		}
		switch data := message.Data; {
		case message.Text:
			if json.Unmarshal(data, &event) == nil && event.Type == "exit" && event.ExitCode != nil {
				return *event.ExitCode & 0xff, nil // as the binary form would have -1
			}
		case len(data) > 1 && data[0] == exitByte:
			return int(data[1]), nil
		case len(data) > 1 && data[0] == stdoutByte:
			if _, err := stdout.Write(data[1:]); err != nil {
				return 0, err
			}
		}
	}
}

// home also shows that the sprite has woken.
func home(host guest.Host, sandbox abi.Sandbox) (string, error) {
	socket, err := dial(host, sandbox, []string{"sh", "-c", `printf %s "$HOME"`})
	if err != nil {
		return "", err
	}
	var printed strings.Builder
	if _, err := awaitExit(socket, &printed); err != nil || !strings.HasPrefix(printed.String(), "/") {
		return "", err
	}
	return printed.String(), nil
}
