package guest

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hermbox/hermbox/abi"
)

const (
	maxAttempts = 3
	firstPause  = 200 * time.Millisecond
	// maxWaiting leaves doctor time to answer.
	maxWaiting = 10 * time.Second
)

// Retry makes up to three attempts while the service is unreachable or limits the rate.
// It honours Retry-After, and gives up at once if that would take more than ten seconds
// in all. It is for requests that can safely arrive twice.
func Retry(attempt func() error) error { return retry(attempt, abi.RateLimited, abi.Unreachable) }

// RetryRefused is [Retry] for a request that must not arrive twice, as one that runs a
// command. It repeats only what the service turned away with 429.
func RetryRefused(attempt func() error) error { return retry(attempt, abi.RateLimited) }

func retry(attempt func() error, kinds ...abi.Kind) error {
	var waited time.Duration
	for n := 1; ; n++ {
		err := attempt()
		if err == nil || !slices.Contains(kinds, abi.AsError(err).Kind) {
			return err
		}
		asked := retryAfter(err)
		pause := max(firstPause<<(n-1), asked)
		if waited += pause; n == maxAttempts || waited > maxWaiting {
			if asked > 0 {
				return Hint(err, "try again in %v", asked)
			}
			return err
		}
		time.Sleep(pause)
	}
}

// retryAfter returns the longest wait that a response asks for. Some services give the
// header a suffix for each of their limits.
func retryAfter(err error) (longest time.Duration) {
	failure, ok := errors.AsType[*StatusError](err)
	if !ok {
		return 0
	}
	for name, value := range failure.Headers {
		if !strings.HasPrefix(name, "retry-after") {
			continue
		}
		if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
			longest = max(longest, time.Duration(seconds)*time.Second)
		} else if at, err := time.Parse(time.RFC1123, value); err == nil {
			longest = max(longest, time.Until(at).Round(time.Second))
		}
	}
	return longest
}
