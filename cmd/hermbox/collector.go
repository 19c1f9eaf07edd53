package main

import (
	"runtime"
	"runtime/debug"
)

// delayFirstCollection lets the heap reach 32 MB, and not Go's 4, before it is first collected.
// Most runs end sooner, and would spend up to a sixth of their time collecting.
func delayFirstCollection() {
	usual := debug.SetGCPercent(800)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
