// Websocket says hello to a URL with $SERVICE_TOKEN, offering compression, and prints the answer.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"

	"github.com/coder/websocket"
)

func main() {
	ctx := context.Background()
	conn, _, err := websocket.Dial(ctx, os.Args[1], &websocket.DialOptions{
		HTTPHeader:      http.Header{"Token": {os.Getenv("SERVICE_TOKEN")}},
		CompressionMode: websocket.CompressionContextTakeover,
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := conn.Write(ctx, websocket.MessageText, []byte("hello")); err != nil {
		log.Fatal(err)
	}
	_, answer, err := conn.Read(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", answer)
}
