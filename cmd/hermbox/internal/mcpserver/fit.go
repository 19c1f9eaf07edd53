package mcpserver

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hermbox/hermbox/internal/plaintext"
	"github.com/hermbox/hermbox/runtime"
)

// maxResult bounds a result's JSON. Past about that size, agents drop or shorten a result in their
// own ways, and some lose the exit status with it.
const maxResult = 32_000

// fit calls build with a smaller and smaller allowance of bytes, until what it returns is small enough.
func fit[T any](allowance int, build func(allowance int) T) T {
	for allowance = min(allowance, maxResult); ; {
		result := build(allowance)
		text, _ := json.Marshal(result) // plain data always encodes
		if len(text) <= maxResult || allowance == 0 {
			return result
		}
		allowance = allowance * (maxResult - maxResult/100) / len(text)
	}
}

// escapeCodes matches a terminal's control sequences: for colour and the cursor, for titles and links,
// and the short ones.
var escapeCodes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\a\x1b\n]*(\a|\x1b\\)|[ -/]*[0-~])?`)
})

// plainOutput takes the escape codes out. That can join the parts of a secret, as when grep has
// coloured some of one, so it masks again, and reports whether that found any.
func plainOutput(output string, mask func(string) (string, error)) (text string, masked bool, _ error) {
	if !strings.Contains(output, "\x1b") {
		return output, false, nil
	}
	plain := escapeCodes().ReplaceAllString(output, "")
	text, err := mask(plain)
	return text, text != plain, err
}

// An outputStream is one of a result's two.
type outputStream struct {
	name       string
	text, path *string
	bytes      int64
}

func streamsOf(result *runtime.Result) []outputStream {
	return []outputStream{
		{"stdout", &result.Stdout, &result.StdoutPath, result.StdoutBytes},
		{"stderr", &result.Stderr, &result.StderrPath, result.StderrBytes},
	}
}

// forModel returns a result without escape codes, and with the middle of long output left out.
func (s *server) forModel(result runtime.Result, mask func(string) (string, error)) runtime.Result {
	for _, stream := range streamsOf(&result) {
		text, masked, err := plainOutput(*stream.text, mask)
		if err != nil {
			result.Notices = append(result.Notices, fmt.Sprintf("the %s is withheld: %v", stream.name, err))
		}
		if masked && !result.Masked {
			result.Masked, result.Notices = true, append(result.Notices, runtime.MaskedNotice)
		}
		*stream.text = text
	}
	shorten := func(allowance int) runtime.Result {
		short := result
		for _, stream := range streamsOf(&short) {
			if len(*stream.text) > allowance {
				*stream.text, short.Truncated = withoutMiddle(*stream.text, allowance, stream.bytes), true
			}
		}
		return short
	}
	fitted := fit(maxResult, shorten)
	if fitted.Truncated {
		// A stream that only this server shortens has no fuller copy yet, and its path takes room too.
		for i, stream := range streamsOf(&result) {
			if *stream.path == "" && *stream.text != *streamsOf(&fitted)[i].text {
				*stream.path = s.runtime.SaveOutput(stream.name, *stream.text)
			}
		}
		fitted = fit(maxResult, shorten)
	}
	s.copies.add(fitted.StdoutPath, fitted.StderrPath)
	return fitted
}

// withoutMiddle keeps 40% of the allowance from the start and 60% from the end, as the runtime does.
func withoutMiddle(text string, allowance int, total int64) string {
	head := text[:plaintext.CharacterStart(text, allowance*2/5)]
	end := text[plaintext.CharacterStart(text, len(text)-allowance*3/5):]
	return fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", head, total-int64(len(head)+len(end)), end)
}

// outputCopies are the paths of the fuller copies that this server's results have named. They are in the
// profile, where the file tools may not otherwise look, beside those of other projects.
type outputCopies struct {
	mu    sync.Mutex
	paths []string
}

func (c *outputCopies) add(paths ...string) {
	const most = 64 // the runtime keeps fewer
	c.mu.Lock()
	defer c.mu.Unlock()
	c.paths = append(c.paths, slices.DeleteFunc(paths, func(path string) bool { return path == "" })...)
	c.paths = slices.Delete(c.paths, 0, max(0, len(c.paths)-most))
}

func (c *outputCopies) has(path string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.paths, path)
}
