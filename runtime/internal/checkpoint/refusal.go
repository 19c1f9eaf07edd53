package checkpoint

import (
	"errors"
	"fmt"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/statefile"
)

// A refusal spares each command the cost of finding again that no checkpoint can be taken.
type refusal struct {
	Until    time.Time `json:"until"`
	Basis    string    `json:"basis"` // it ends sooner if this changes
	TooLarge bool      `json:"too_large"`
	Message  string    `json:"message"`
}

const (
	refusalLasts = time.Minute
	cheapScan    = 5000 // entries: so small a scan is simply tried again
)

func (w *locked) noteRefusal(err error, seen int64) {
	r := refusal{TooLarge: errors.Is(err, ErrTooLarge), Message: err.Error()}
	if !r.TooLarge && !errors.Is(err, ErrNoSpace) {
		return
	}
	if seen > cheapScan {
		r.Until, r.Basis = time.Now().Add(refusalLasts), w.refusalBasis()
	}
	_ = statefile.Save(w.file(refusalFile), format, r) // it only saves time
}

// checkRefusal reports whether the last checkpoint was refused, and returns the error again while that stands.
func (w *locked) checkRefusal() (bool, error) {
	r, err := statefile.Load[refusal](w.file(refusalFile), format)
	refused := err == nil
	switch left := time.Until(r.Until); {
	case left <= 0, left > refusalLasts, r.Basis != w.refusalBasis():
		return refused, nil
	case r.TooLarge:
		return true, failure(ErrTooLarge, abi.LimitExceeded, hintTooLarge, "%s", r.Message)
	}
	return true, failure(ErrNoSpace, abi.LimitExceeded, hintNoSpace, "%s", r.Message)
}

// refusalBasis changes with the usual remedies: other limits, a new rule, or deleting a folder at the top.
func (w *locked) refusalBasis() string {
	t := tree{roots: w.roots}
	defer t.close()
	_, root, _ := t.stat(w.roots[0])
	_, rules, _ := t.stat(join(w.roots[0], ".gitignore"))
	return fmt.Sprint(w.settings, w.limits, root.stamp, rules.stamp)
}
