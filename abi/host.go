package abi

// A Handle stands for something that the host holds on a plugin's behalf: a
// stream, a running splice or a command. It is valid until the export that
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

// A HandleResult names a new handle.
type HandleResult struct {
	Handle Handle `json:"handle"`
}

// A ReadResult comes with at least one byte of data, or with EOF.
type ReadResult struct {
	EOF bool `json:"eof"`
}

// A WaitRequest blocks until a read of one of the handles would not.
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
}
