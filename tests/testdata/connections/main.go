// Connections opens connections one after another, and uses each once. With "hold" it keeps them all open
// until the file "done" exists.
//
//	connections tcp|tls close|hold COUNT HOST:PORT
package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	count, err := strconv.Atoi(os.Args[3])
	check(err)
	host, _, err := net.SplitHostPort(os.Args[4])
	check(err)
	var held []net.Conn
	for range count {
		conn, err := net.Dial("tcp", os.Args[4])
		check(err)
		request := "ping\n"
		if os.Args[1] == "tls" {
			conn = tls.Client(conn, &tls.Config{ServerName: host})
			request = fmt.Sprintf("GET / HTTP/1.1\r\nHost: %s\r\nToken: %s\r\n\r\n", host, os.Getenv("SERVICE_TOKEN"))
		}
		_, err = fmt.Fprint(conn, request)
		check(err)
		_, err = bufio.NewReader(conn).ReadString('\n')
		check(err)
		if os.Args[2] == "hold" {
			held = append(held, conn)
		} else {
			conn.Close()
		}
	}
	if held == nil {
		return
	}
	check(os.WriteFile("open", nil, 0o600))
	for os.Remove("done") != nil {
		time.Sleep(10 * time.Millisecond)
	}
	runtime.KeepAlive(held)
}
