// Package idle holds the program that lets a sandbox end itself when hermbox is not
// there to do it.
package idle

import "fmt"

// watch needs a pid namespace. A round is idle if no process has started since the last
// sleep, which the next pid shows, and all that are alive were there before the watch.
const watch = `trap exit TERM; idle=0 last=0; set -- /proc/[0-9]*; ` +
	`while ((!%[1]d || idle < %[1]d)); do sleep %[2]d & wait $!; ` +
	`((idle = $! == last + 1 ? idle + %[2]d : 0, last = $!)); ` +
	`for p in /proc/[0-9]*; do [[ " $* " == *" $p "* ]] || idle=0; done; done; :`

// Watch returns a bash program that ends when nothing has run beside it for twice the
// given time, so that hermbox's own clean-up comes first. With zero it runs until TERM.
func Watch(seconds int) string {
	const longestPause = 10
	pause := longestPause
	if seconds > 0 {
		pause = min(seconds, longestPause)
	}
	return fmt.Sprintf(watch, 2*max(seconds, 0), pause)
}
