//go:build linux

package tests

import (
	"strings"
	"testing"

	"github.com/hermbox/hermbox/abi"
	"github.com/hermbox/hermbox/internal/testing/fakevendors"
	"github.com/hermbox/hermbox/runtime"
)

func onSprites(t testing.TB) (*cloud, *fakevendors.Sprites) {
	fake := fakevendors.NewSprites(t)
	c := newCloud(t, "sprites", "SPRITES_TOKEN", fake.Server)
	c.creates, c.executes = "POST /v1/sprites", "/exec"
	return c.export("SPRITES_TOKEN=" + fakevendors.Token).set("sprites_url: " + fake.URL), fake
}

func TestSpritesWarmCommandOpensNoConnection(t *testing.T) {
	t.Parallel()
	c, fake := onSprites(t)
	c.prints("true", "")
	c.Requests()
	fake.Turns()
	c.prints("echo hi", "hi\n")
	if requests, turns := c.Requests(), fake.Turns(); len(requests) > 0 || turns > 3 {
		t.Errorf("it took the requests %q and %d turns", requests, turns)
	}
	c.prints(": "+strings.Repeat("x;: ", 20_000)+"; echo too long for a URL", "too long for a URL\n")
}

func TestNoConnectionOutlastsItsCredential(t *testing.T) {
	t.Parallel()
	c, _ := onSprites(t)
	c.prints("true", "")
	c.Write(c.Profile+"/.env", "SPRITES_TOKEN=Wr0ngZq8vK2mXp9Lw4Rt7\n")
	c.fails("echo ran", abi.Denied, "401")
	c.Write(c.Profile+"/.env", "")
}

func TestSpritesExitAsText(t *testing.T) {
	t.Parallel()
	c, fake := onSprites(t)
	fake.TextExit.Store(true)
	c.prints(`[[ $PWD == "$HOME" ]]`, "")
}

func TestSpritesSaysWhatItCannotApply(t *testing.T) {
	t.Parallel()
	c, fake := onSprites(t)
	notices := c.set("container_cpu: 2", "container_memory: 0").prints("true", "")
	if asked := fake.Asked(c.Names()[0]); asked != (fakevendors.SpriteConfig{CPUs: 2, StorageGB: 50}) ||
		!strings.Contains(notices, "container_cpu") || strings.Contains(notices, "container_memory") ||
		strings.Contains(notices, "\n") {
		t.Errorf("asked for %+v, with the notices %q", asked, notices)
	}
}

func TestSpritesCloseWithoutAnExitIsNoSuccess(t *testing.T) {
	t.Parallel()
	c, fake := onSprites(t)
	for _, orderly := range []bool{true, false} {
		cut := command(c.backend, "echo >>~/runs; echo begun; sleep 300")
		cut.Stdout = onWrite(func([]byte) error { fake.Cut(orderly); return nil })
		if got, _ := c.rt().Session("").Exec(t.Context(), cut); !failedWith(got, abi.Unreachable) || got.Status == runtime.StatusOK {
			t.Errorf("%+v, %v", got, got.Error)
		}
	}
	c.Fail(c.executes, fakevendors.Fault{Status: 503}) // as while a sprite wakes
	c.prints(countRuns, "3\n")
}
