package approval

import (
	"errors"
	"runtime"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Limits keep the cost of a check linear in the size of the command.
const (
	maxBytes  = 2 << 20  // of one command
	maxWork   = 32 << 20 // bytes handled, counting each expansion and nested script
	wordCost  = 16       // added for every word, so that empty ones count
	maxDepth  = 400      // syntax nodes, wrappers and scripts inside each other
	maxBraces = 256      // unquoted "{" in one word
	maxFrames = 4000     // of the parser's call stack
)

var errTooDeep = errors.New("nested too deeply")

// A shallowReader fails when it is read from a deep call stack. The parser
// recurses without limit, and a stack overflow cannot be recovered; but it reads
// a kilobyte at a time, so this stops it early.
type shallowReader struct{ text *strings.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if r.text.Size() > int64(len(p)) && runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.text.Read(p)
}

// parse returns the statements of text and the source that their positions
// refer to. After an error it returns those before it, which bash would run.
func (c *checker) parse(text string) (statements []*syntax.Stmt, source string) {
	// Bash drops NUL, and reads a carriage return or a stray byte as a letter;
	// the parser takes one for a space and rejects the other.
	source = strings.ReplaceAll(text, "\x00", "")
	source = strings.ToValidUTF8(strings.ReplaceAll(source, "\r", "\ufffd"), "\ufffd")
	for {
		c.addWork(len(source))
		if c.tooComplex() {
			break
		}
		var failure error
		statements = nil
		// No break: after an error the iterator yields again, even if told to stop.
		for statement, err := range c.parser.StmtsSeq(shallowReader{strings.NewReader(source)}) {
			if failure = err; err == nil {
				statements = append(statements, statement)
			}
		}
		if errors.Is(failure, errTooDeep) {
			c.flag(ruleTooComplex)
		} else if failure != nil {
			c.flag(ruleUnparsable)
			c.denyFragments(source)
		} else if mended := c.endComments(source, statements); mended != source {
			source = mended
			continue
		}
		return statements, source
	}
	return nil, source
}

// endComments blanks the backslash at the end of any comment. The parser joins
// the next line to the command before such a comment; bash runs it separately.
func (c *checker) endComments(source string, statements []*syntax.Stmt) string {
	var inWord []bool
	var mended []byte
	offset := 0
	for line := range strings.Lines(source) {
		start := offset
		offset += len(line)
		if !strings.HasSuffix(line, "\\\n") || !strings.Contains(line, "#") {
			continue
		}
		if mended == nil {
			inWord, mended = c.literalBytes(len(source), statements), []byte(source)
		}
		for i := start; i < offset; i++ {
			if source[i] == '#' && !inWord[i] && (i == 0 || strings.IndexByte(" \t\n;&|()`", source[i-1]) >= 0) {
				mended[offset-2] = ' '
			}
		}
	}
	if mended == nil {
		return source
	}
	return string(mended)
}

// literalBytes marks the bytes of the source that are the text of a word. The
// tree does not keep every comment, so they are found by elimination.
func (c *checker) literalBytes(size int, statements []*syntax.Stmt) []bool {
	defer c.leave(c.enter())
	marks := make([]bool, size)
	syntax.Walk(&syntax.File{Stmts: statements}, func(node syntax.Node) bool {
		switch node.(type) {
		case nil:
			c.depth--
			return true
		case *syntax.Lit, *syntax.SglQuoted:
			for i := int(node.Pos().Offset()); i < min(int(node.End().Offset()), size); i++ {
				marks[i] = true
			}
		}
		c.depth++
		c.addWork(1)
		return !c.tooComplex()
	})
	return marks
}

// addWork accounts for n bytes of work, which may make the command too complex to check.
func (c *checker) addWork(n int) {
	c.work += n
	c.flagIf(c.work > maxWork || c.depth > maxDepth, ruleTooComplex)
}

func (c *checker) tooComplex() bool { return c.found[ruleTooComplex] }
