package abi

// A Handle stands for something that the host holds on a plugin's behalf: a
// stream, a request, a socket or a command. It is valid until the export that
// received or opened it returns. Zero is never a handle.
type Handle uint32

// Host functions. Each takes one Extism memory block and returns one. A block is
// JSON (the request, or a [Reply]), optionally followed by a zero byte and raw
// data, so that bulk bytes need no encoding.
//
// The clock, sleep and randomness are WASI's own calls.
const (
	FuncLog    = "log"    // [LogRequest] → [None]
	FuncRead   = "read"   // [HandleRequest] → [ReadResult] and data
	FuncWrite  = "write"  // [HandleRequest] and data → [None]
	FuncClose  = "close"  // [HandleRequest] → [None]
	FuncWait   = "wait"   // [WaitRequest] → [WaitResult]
	FuncSplice = "splice" // [SpliceRequest] → [HandleResult]

	FuncHTTPRequest  = "http_request"  // [HTTPRequest] and data → [HTTPStarted]
	FuncHTTPResponse = "http_response" // [HandleRequest] → [HTTPResponse]

	FuncWebSocketOpen = "websocket_open" // [WebSocketRequest] → [WebSocketOpened]
	FuncWebSocketSend = "websocket_send" // [WebSocketMessage] and data → [None]

	FuncProcessRun = "process_run" // [ProcessRequest] → [ProcessResult]

	FuncConfinedRun   = "confined_run"   // [CommandRequest] → [Executed]
	FuncConfinedCheck = "confined_check" // [None] → [Diagnosis]
)

// MaxData is the most data that one read returns or one write accepts.
const MaxData = 64 << 10

// A LogRequest is one line for the operator's debug log.
type LogRequest struct {
	Message string `json:"message"`
}

// A HandleRequest names the handle that a call acts on.
type HandleRequest struct {
	Handle Handle `json:"handle"`
}

// A CommandRequest names the command to run. An [ExecuteRequest] is one too.
type CommandRequest struct {
	Command Handle `json:"command"`
}

// A ProcessRequest runs one of the manifest's templates and waits for it.
type ProcessRequest struct {
	Template string `json:"template"`
	// Command is given exactly when the template has {command}.
	Command Handle `json:"command,omitempty"`
}

// A ProcessResult says how a template ended. The output of one with {command} goes
// to the host alone; of any other, the first [MaxData] bytes of each stream are here.
type ProcessResult struct {
	ExitCode  int    `json:"exit_code"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated,omitempty"`
}

// A HandleResult names a new handle.
type HandleResult struct {
	Handle Handle `json:"handle"`
}

// A ReadResult comes with at least one byte of data, or with EOF. From a WebSocket
// it comes with one message, which may be empty, or with a part of one.
type ReadResult struct {
	EOF bool `json:"eof"`
	// Text marks a text message, and More one that goes on in the next read.
	Text bool `json:"text,omitempty"`
	More bool `json:"more,omitempty"`
}

// A WaitRequest blocks until a read of one of the handles would not, or until the
// response to one of the requests has begun.
type WaitRequest struct {
	Handles []Handle `json:"handles"`
	// TimeoutMS bounds the wait. Zero waits for as long as the call may last.
	TimeoutMS int `json:"timeout_ms"`
}

// A WaitResult names a handle that is ready, or zero when the time ran out.
type WaitResult struct {
	Ready Handle `json:"ready"`
}

// A SpliceRequest has the host copy all of From to To in the background, so that
// the bytes never enter the plugin. It uses up both handles and closes them at
// the end. The new handle reads no data: only EOF, or the copy's error.
type SpliceRequest struct {
	From Handle `json:"from"`
	To   Handle `json:"to"`
	// Field is for a service that wraps output in JSON. From is then one object or a
	// series of them, and To gets only the text of this field of each. The new handle
	// reads the objects, one a line, with the text's length in bytes in its place. The
	// copy waits for them to be read. A value that is not text stays as it is.
	Field string `json:"field,omitempty"`
	// KeepOpen leaves To with the plugin, which can write more when the copy is done.
	KeepOpen bool `json:"keep_open,omitempty"`
}
