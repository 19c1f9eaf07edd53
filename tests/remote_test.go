package tests

import (
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/fakebackend"
	"github.com/hermbox/hermbox/internal/testenv"
)

func TestRemoteConforms(t *testing.T) {
	for _, transport := range []abi.Transport{abi.Duplex, abi.Simple} {
		t.Run(string(transport), func(t *testing.T) {
			u := testenv.NewUser(t)
			conform(t, u.Open(fakebackend.New(transport, u.Root)), fakebackend.Name)
		})
	}
}
