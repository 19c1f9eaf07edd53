package secrets

import (
	"slices"
	"sync"
)

// Following returns a Set that also masks what values returns whenever a text or a stream begins, in
// place of what k follows. It is for secrets that a service may issue in the middle of a call.
func (k *Set) Following(values func() []string) *Set {
	next := *k
	next.followed = values
	next.matcher = next.newMatcherSource()
	return &next
}

func (k *Set) newMatcherSource() func() *matcher {
	if k.followed == nil {
		return sync.OnceValue(func() *matcher { return newMatcher(k.masked) })
	}
	var (
		mu    sync.Mutex
		last  []string
		built *matcher
	)
	return func() *matcher {
		mu.Lock()
		defer mu.Unlock()
		if now := k.followed(); built == nil || !slices.Equal(now, last) {
			last, built = now, newMatcher(slices.Concat(k.masked, now))
		}
		return built
	}
}
