// Package fakemodel is a language model that follows a script, for real agents to talk to. It speaks
// Anthropic's, OpenAI's and Google's protocols.
//
// It keeps no place in the script: a request that holds N results of tools is answered with call N.
package fakemodel

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Done is what the model says when the script is over.
const Done = "The script is over."

// A Call is the use of one tool.
type Call struct {
	// Tool is NAMESPACE.NAME for one that OpenAI's protocol has in a namespace.
	Tool string
	// Input is an object, or a string for a tool that takes free text.
	Input any
}

// A Step chooses a call, given the results of those before it.
type Step func(results []string) Call

// Use returns the step that makes one call, whatever came before.
func Use(tool string, input any) Step {
	return func([]string) Call { return Call{tool, input} }
}

// A Transcript is what an agent has sent.
type Transcript struct {
	// Keys are the different API keys that came.
	Keys []string
	// Tools are those that the last request of the conversation offered.
	Tools []string
	// Results has one for each step that was taken: its text, or else its JSON.
	Results []string
	// Bodies are those of all requests.
	Bodies string
}

// A Model is an [http.Handler] that is safe for concurrent use.
type Model struct {
	mu     sync.Mutex
	script []Step
	seen   Transcript
}

// Play starts a new script and a new transcript.
func (m *Model) Play(script ...Step) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script, m.seen = script, Transcript{}
}

// Transcript returns what has come since [Model.Play].
func (m *Model) Transcript() Transcript {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seen
}

// A protocol reads one vendor's requests and writes its replies.
type protocol struct {
	path string // how a request's path ends
	read func(body []byte) (tools, results []string)
	// events are the reply that makes a call, or that says Done if call is nil.
	events func(id string, call *Call) []object
}

type object = map[string]any

var protocols = []protocol{
	{"/messages", readAnthropic, anthropicEvents},
	{"/responses", readOpenAI, openAIEvents},
	{":streamGenerateContent", readGoogle, googleEvents},
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") != "" {
		w.WriteHeader(http.StatusUpgradeRequired) // Codex then does without a WebSocket
		return
	}
	i := slices.IndexFunc(protocols, func(p protocol) bool { return strings.HasSuffix(r.URL.Path, p.path) })
	var body json.RawMessage
	if i < 0 || json.NewDecoder(r.Body).Decode(&body) != nil {
		http.NotFound(w, r)
		return
	}
	tools, results := protocols[i].read(body)
	call := m.next(keyOf(r.Header), string(body), tools, results)
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range protocols[i].events(fmt.Sprint("call_", len(results)), call) {
		if kind, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", kind)
		}
		fmt.Fprintf(w, "data: %s\n\n", encode(event))
	}
}

// next records a request, and returns the call to answer it with, or nil.
func (m *Model) next(key, body string, tools, results []string) *Call {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.seen.Bodies += body + "\n"
	if !slices.Contains(m.seen.Keys, key) {
		m.seen.Keys = append(m.seen.Keys, key)
	}
	if len(tools) == 0 { // such as a request for the conversation's title
		return nil
	}
	m.seen.Tools, m.seen.Results = tools, results
	if len(results) >= len(m.script) {
		return nil
	}
	call := m.script[len(results)](results)
	return &call
}

func keyOf(header http.Header) string {
	for _, name := range []string{"X-Api-Key", "X-Goog-Api-Key"} {
		if key := header.Get(name); key != "" {
			return key
		}
	}
	return strings.TrimPrefix(header.Get("Authorization"), "Bearer ")
}

func encode(value any) string {
	text, _ := json.Marshal(value) // plain data always encodes
	return string(text)
}

// textOf returns a JSON string's text, and any other value as it is.
func textOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
