// Devserver is a server for the tests of forwarding. It prints its port and serves until it is killed.
//
//	devserver echo ADDRESS       sends back what it gets, and then, after the client's end, "bye"
//	devserver websocket ADDRESS  sends back each message
package main

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/coder/websocket"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("give a kind and an address")
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	if os.Args[1] == "websocket" {
		log.Fatal(http.Serve(listener, http.HandlerFunc(echoMessages)))
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			log.Fatal(err)
		}
		go func() {
			defer conn.Close()
			// The wrapper keeps Copy from taking a pipe for each connection.
			if _, err := io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}); err == nil {
				fmt.Fprint(conn, "bye")
			}
		}()
	}
}

func echoMessages(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // the client has gone
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
