package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/abi/guest/guesttest"
)

func TestLeaseIsRenewedOnceHalfOfItHasGone(t *testing.T) {
	var askedFor, status atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Timeout int64 }
		_ = json.NewDecoder(r.Body).Decode(&request)
		askedFor.Store(request.Timeout)
		w.WriteHeader(int(status.Load()))
	}))
	defer server.Close()
	c := client{guesttest.New(t).Host, abi.Sandbox{IdleSeconds: 300, Settings: map[string]any{"api_url": server.URL}}}
	id := rand.Text()
	for i, step := range []struct {
		age          time.Duration
		status, want int64
	}{
		{time.Minute, 200, 0},
		{6 * time.Minute, 503, 660},
		{6 * time.Minute, 200, 660},
		{6 * time.Minute, 200, 0},
	} {
		status.Store(step.status)
		c.renewLease(state{SandboxID: id, Attached: time.Now().Add(-step.age)})()
		if got := askedFor.Swap(0); got != step.want {
			t.Errorf("step %d asked for %d seconds, not %d", i, got, step.want)
		}
	}
}
