//go:build linux

package tests

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/fakevendors"
)

func onUploaders(t *testing.T, test func(t *testing.T, c *cloud)) {
	t.Parallel()
	for _, name := range []string{"daytona", "e2b", "vercel"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := fakeClouds[name](t)
			c.prints("true", "")
			c.Requests()
			test(t, c)
		})
	}
}

// feed runs text, and then checks that size bytes of input arrive. It returns what text printed.
func (c *cloud) feed(text string, size int) string {
	c.T.Helper()
	input := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(input) // it never fails
	fed := command(c.backend, text+"\nsha256sum")
	fed.Stdin = bytes.NewReader(input)
	result, err := c.rt().Session("").Exec(c.T.Context(), fed)
	printed, whole := strings.CutSuffix(result.Stdout, fmt.Sprintf("%x  -\n", sha256.Sum256(input)))
	if err != nil || !whole {
		c.T.Fatalf("the input was changed: %+v, %v", result, err)
	}
	return printed
}

func TestCloudLargeInputIsUploadedAndWaitsForItsReader(t *testing.T) {
	onUploaders(t, func(t *testing.T, c *cloud) {
		printed := c.feed(`sleep 2; du -sk "$TMPDIR" | cut -f1`, 24<<20)
		if waiting, err := strconv.Atoi(strings.TrimSpace(printed)); err != nil || waiting > 9<<10 {
			t.Errorf("%q KiB waited in the sandbox", printed)
		}
		// As text it would take 585.
		if requests := len(c.Requests()); requests > 150 {
			t.Errorf("it took %d requests", requests)
		}
		c.prints(`ls -A "$TMPDIR" | wc -l`, "1\n") // this command's own spool
	})
}

func TestCloudFailedUploadNeverChangesTheInput(t *testing.T) {
	onUploaders(t, func(t *testing.T, c *cloud) {
		for name, fault := range map[string]fakevendors.Fault{
			"a cut connection":             {Short: 20_000},
			"success for a fragment":       {Short: 20_000, Status: 200},
			"success for nothing":          {Status: 200},
			"a lost answer":                {Late: true, Status: 502},
			"a route that does not exist":  {Status: 404},
			"a request that is over large": {Status: 413},
		} {
			c.Fail(c.uploads, fault)
			c.feed("", 1<<20)
			if n := c.count(c.uploads); n < 2 {
				t.Errorf("after %s there were %d uploads", name, n)
			}
		}
	})
}

func TestCloudInputGoesAsTextIfUploadsKeepFailing(t *testing.T) {
	onUploaders(t, func(t *testing.T, c *cloud) {
		c.Fail(c.uploads, slices.Repeat([]fakevendors.Fault{{Status: 403}}, 100)...)
		c.feed("", 500<<10)
		if n := c.count(c.uploads); n < 1 || n > 4 {
			t.Errorf("%d uploads were tried", n)
		}
	})
}

func TestCloudRepeatedRequestTakesAnUploadOnce(t *testing.T) {
	onUploaders(t, func(_ *testing.T, c *cloud) {
		// Every other request has its effect and loses its answer.
		answered, lost := fakevendors.Fault{Skip: true}, fakevendors.Fault{Late: true, Status: 502}
		c.Fail(c.executes, slices.Repeat([]fakevendors.Fault{answered, lost}, 2)...)
		c.feed("", 14<<20)
	})
}

func TestCloudLateUploadIsSwept(t *testing.T) {
	onUploaders(t, func(_ *testing.T, c *cloud) {
		const late, starting = `"$TMPDIR"/.hermbox-spool-late`, `"$TMPDIR"/.hermbox-spool-starting`
		c.prints("mkdir "+late+" "+starting+"; touch "+late+"/upload.X", "")
		c.prints("[[ ! -e "+late+" && -e "+starting+" ]]", "")
	})
}
