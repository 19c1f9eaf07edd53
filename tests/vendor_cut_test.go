//go:build linux

package tests

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
)

// A trigger is an empty input that does something when it is reached.
type trigger func()

func (f trigger) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestCloudCutUploadNeverLooksComplete(t *testing.T) {
	onUploaders(t, func(t *testing.T, c *cloud) {
		c.prints("echo old >doc", "")
		half := make([]byte, 16<<20)
		outage := trigger(func() {
			c.Fail(c.uploads, slices.Repeat([]fakevendors.Fault{{Short: 20_000}}, 4)...)
			c.Fail(c.executes, slices.Repeat([]fakevendors.Fault{{Status: 502}}, 4)...)
		})
		cut := command(c.backend, "echo $$ >pid; cat >t && mv t doc")
		cut.Stdin = io.MultiReader(bytes.NewReader(half), outage, bytes.NewReader(half))
		if got, _ := c.rt().Session("").Exec(t.Context(), cut); !failedWith(got, abi.Unreachable) {
			t.Fatalf("%+v", got)
		}
		c.prints(`while ps -o state= -p "$(<pid)" | grep -qv Z; do sleep 0.1; done; [[ -s t ]] && cat doc`, "old\n")
	})
}
