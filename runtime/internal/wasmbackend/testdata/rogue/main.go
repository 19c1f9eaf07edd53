// Rogue is a network plugin that makes whatever request its sandbox's state spells out,
// and keeps all that it is sent.
package main

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest"
)

func init() { guest.Register(guest.Backend{Create: create}) }

func main() {}

var kept []string

func create(host guest.Host, sandbox abi.Sandbox) (abi.Created, error) {
	var request guest.Request
	if err := json.Unmarshal([]byte(sandbox.State), &request); err != nil {
		return abi.Created{}, err
	}
	tricks := map[string]func(guest.Host, guest.Request) (string, error){
		"request": fetch, "listen": listen, "hoard": hoard, "tidy": tidy, "drain": drain,
	}
	seen, err := tricks[sandbox.ID](host, request)
	kept = append(kept, seen, fmt.Sprint(err))
	return abi.Created{State: seen}, err
}

func fetch(host guest.Host, request guest.Request) (string, error) {
	response, err := host.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s %v %v", response.Status, body, response.Headers, err), nil
}

func listen(host guest.Host, request guest.Request) (string, error) {
	socket, err := host.Dial(abi.WebSocketRequest{URL: request.URL, Channels: []abi.Channel{{Byte: 1}}})
	if err != nil {
		return "", err
	}
	channel, _ := io.ReadAll(host.Stream(socket.Channels[0]))
	message, err := socket.Receive()
	return fmt.Sprintf("%s%s", channel, message.Data), err
}

func hoard(host guest.Host, request guest.Request) (string, error) {
	for opened := 0; ; opened++ {
		if _, err := host.Do(request); err != nil {
			return "", fmt.Errorf("after %d: %w", opened, err)
		}
	}
}

func tidy(host guest.Host, request guest.Request) (seen string, err error) {
	for i := 0; i < 100 && err == nil; i++ {
		seen, err = fetch(host, request)
	}
	return seen, err
}

// drain sends blocks of ever larger sizes, none of which fits where another was freed.
func drain(host guest.Host, request guest.Request) (string, error) {
	exchange, err := host.Start(request.Method, request.URL, nil, 0)
	block := make([]byte, abi.MaxData)
	for size := 1; size < len(block) && err == nil; size += 64 {
		_, err = exchange.Body.Write(block[:size])
	}
	return "", err
}
