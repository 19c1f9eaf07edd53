package capture

import "github.com/hermbox/hermbox/abi"

// A Limited keeps all that is written to it, and refuses a write that would pass its limit.
type Limited struct {
	Limit int
	Data  []byte
}

func (l *Limited) Write(p []byte) (int, error) {
	if len(l.Data)+len(p) > l.Limit {
		return 0, abi.Errorf(abi.LimitExceeded, "the sandbox's reply is longer than %d bytes", l.Limit)
	}
	l.Data = append(l.Data, p...)
	return len(p), nil
}
