//go:build unix

package tty

import (
	"crypto/rand"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// answerTimeout is how long a terminal may be silent before it is taken for one that never answers.
	answerTimeout = 5 * time.Second
	// lastAnswerTimeout is for one that keeps talking.
	lastAnswerTimeout = 30 * time.Second
)

// dropAnswers reads the terminal until it has answered all that it was asked, and reports whether it did.
//
// Terminals answer in order, so it asks a last question. A program could have asked the same one ahead of
// its own, so that is a random run of the two that every terminal knows: its status, and the cursor's place.
func (t *TTY) dropAnswers() bool {
	var questions strings.Builder
	var expected, heard []byte // the final bytes of answers
	for _, letter := range rand.Text() + rand.Text() {
		if letter%2 == 0 {
			questions.WriteString(csi + "5n")
			expected = append(expected, 'n')
		} else {
			questions.WriteString(csi + "6n")
			expected = append(expected, 'R')
		}
	}
	if _, err := t.out.WriteString(questions.String()); err != nil {
		return false
	}
	began, last, inAnswer := time.Now(), time.Now(), false
	for time.Since(last) < answerTimeout && time.Since(began) < lastAnswerTimeout {
		if !t.awaitKeys(pollInterval) {
			continue
		}
		// A byte at a time, so that what is typed after the last answer stays for the shell.
		var b [1]byte
		if n, _ := unix.Read(int(t.in.Fd()), b[:]); n <= 0 {
			if !isTerminal(t.in) {
				return false
			}
			continue
		}
		last = time.Now()
		if inAnswer && (b[0] == 'n' || b[0] == 'R') {
			heard = append(heard[max(0, len(heard)+1-len(expected)):], b[0])
		}
		if string(heard) == string(expected) {
			return true
		}
		inAnswer = b[0] == escape || inAnswer && strings.IndexByte("[0123456789;", b[0]) >= 0
	}
	return false
}
