package hostfuncs

import "github.com/hermbox/hermbox/abi"

// What one call may log.
const (
	maxLogLines = 200
	maxLogLine  = 4 << 10
)

// log refuses a long line and does not cut it: a cut could split a secret, which
// masking would then not recognise.
func (c *Call) log(request abi.LogRequest) (abi.None, error) {
	if c.logged >= maxLogLines || len(request.Message) > maxLogLine {
		return abi.None{}, abi.Errorf(abi.LimitExceeded, "a call may log %d lines of %d bytes", maxLogLines, maxLogLine)
	}
	c.logged++
	c.logLine(request.Message)
	return abi.None{}, nil
}
