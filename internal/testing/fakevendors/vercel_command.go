package fakevendors

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"sync"
	"time"
)

// A vercelCommand outlives its request, and keeps its output for a replay.
type vercelCommand struct {
	description object

	changed  *sync.Cond // its lock guards the rest
	logs     []object
	exitCode *int
}

func (v *Vercel) routeCommands() {
	const commands = "/v2/sandboxes/sessions/{session}/cmd"
	v.routes.HandleFunc("POST "+commands, v.run)
	v.routeCommand("GET "+commands+"/{id}/logs", func(w http.ResponseWriter, _ *http.Request, c *vercelCommand) {
		c.follow(ndjson(w))
	})
	v.routeCommand("GET "+commands+"/{id}", func(w http.ResponseWriter, r *http.Request, c *vercelCommand) {
		if r.URL.Query().Get("wait") == "true" {
			c.follow(func(object) {})
		}
		answer(w, 200, c.describe())
	})
}

func (v *Vercel) routeCommand(pattern string, handle func(http.ResponseWriter, *http.Request, *vercelCommand)) {
	v.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v.mu.Lock()
		_, status, message := v.reach(r)
		c := v.commands[r.PathValue("id")]
		v.mu.Unlock()
		if status != 0 || c == nil {
			v.refuse(w, cmp.Or(status, 404), cmp.Or(message, "Command not found"))
			return
		}
		handle(w, r, c)
	})
}

func ndjson(w http.ResponseWriter) (send func(object)) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	return func(line object) {
		_ = json.NewEncoder(w).Encode(line) // the client may have gone
		_ = http.NewResponseController(w).Flush()
	}
}

// run takes a program and its arguments, not shell text.
func (v *Vercel) run(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Command    string
		Args       []string
		Timeout    int64
		Wait, Logs bool
	}
	if !v.decode(w, r, &request) {
		return
	}
	id := "cmd_" + rand.Text()
	c := &vercelCommand{changed: sync.NewCond(new(sync.Mutex))}
	v.mu.Lock()
	b, status, message := v.reach(r)
	v.commands[id] = c
	v.mu.Unlock()
	if status != 0 {
		v.refuse(w, status, message)
		return
	}
	c.description = object{
		"id": id, "name": request.Command, "args": append([]string{}, request.Args...), "cwd": b.machine.dir,
		"sessionId": r.PathValue("session"), "startedAt": time.Now().UnixMilli(),
	}
	first := c.describe()

	ctx, cancel := context.WithTimeout(context.Background(),
		time.Duration(cmp.Or(request.Timeout, vercelMaxSession))*time.Millisecond)
	cmd := b.machine.command(ctx, request.Command, request.Args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = b.machine.dir, c.log("stdout"), c.log("stderr")
	if err := cmd.Start(); err != nil {
		cancel()
		v.refuse(w, 400, err.Error())
		return
	}
	go func() {
		defer cancel()
		_ = cmd.Wait() // the exit code tells
		c.update(func() { c.exitCode = new(exitStatus(cmd)) })
	}()
	if !request.Wait {
		answer(w, 200, first)
		return
	}
	send := ndjson(w)
	send(first)
	c.follow(func(line object) {
		if request.Logs {
			send(line)
		}
	})
	send(c.describe())
}

func (c *vercelCommand) update(change func()) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	change()
	c.changed.Broadcast()
}

// log keeps output as JSON text, which damages any byte that is not UTF-8.
func (c *vercelCommand) log(stream string) io.Writer {
	return writerFunc(func(p []byte) {
		c.update(func() { c.logs = append(c.logs, object{"stream": stream, "data": string(p)}) })
	})
}

// follow sends all of the output, and returns when the command has ended.
func (c *vercelCommand) follow(send func(object)) {
	for sent, ended := 0, false; !ended; {
		c.changed.L.Lock()
		for len(c.logs) == sent && c.exitCode == nil {
			c.changed.Wait()
		}
		lines := c.logs[sent:]
		sent, ended = len(c.logs), c.exitCode != nil
		c.changed.L.Unlock()
		for _, line := range lines {
			send(line)
		}
	}
}

func (c *vercelCommand) describe() object {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	description := maps.Clone(c.description)
	description["exitCode"] = c.exitCode
	return object{"command": description}
}
