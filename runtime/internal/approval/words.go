package approval

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// unknown stands for text that only exists when the command runs. It is a
	// private-use character, so it survives being parsed again in a nested script.
	unknown = "\ue000"

	// fieldBreak stands where an expansion is split. No argument can contain it.
	fieldBreak = "\x00"
)

// A quoting lists the characters that a backslash escapes in some context.
type quoting string

const (
	quotingNone    quoting = "all"
	quotingDouble  quoting = "$`\\\""
	quotingHeredoc quoting = "$`\\"
	quotingLiteral quoting = ""
)

// fields returns the arguments that words expand to.
func (c *checker) fields(words ...*syntax.Word) []string {
	fields := make([]string, 0, len(words))
	for _, word := range words {
		c.expandBraces(nil, c.splitBraces(word), func(parts []syntax.WordPart) {
			text := c.render(parts, quotingNone)
			switch {
			case strings.Contains(text, fieldBreak):
				fields = append(fields, strings.FieldsFunc(text, func(r rune) bool { return r == 0 })...)
			case text != "" || slices.ContainsFunc(parts, isQuoted):
				fields = append(fields, text)
			}
		})
	}
	return fields
}

// joined returns the text of a word that bash does not split.
func (c *checker) joined(word *syntax.Word, q quoting) string {
	if word == nil {
		return ""
	}
	return strings.ReplaceAll(c.render(word.Parts, q), fieldBreak, " ")
}

func isQuoted(part syntax.WordPart) bool {
	switch part.(type) {
	case *syntax.SglQuoted, *syntax.DblQuoted:
		return true
	}
	return false
}

func (c *checker) splitBraces(word *syntax.Word) []syntax.WordPart {
	braces := 0
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			braces += strings.Count(literal.Value, "{")
		}
	}
	c.flagIf(braces > maxBraces, ruleTooComplex)
	if braces == 0 {
		return word.Parts
	}
	c.addWork(braces * len(word.Parts))
	if c.tooComplex() {
		return word.Parts
	}
	split := *word
	syntax.SplitBraces(&split)
	return split.Parts
}

// expandBraces yields done followed by each alternative of rest.
func (c *checker) expandBraces(done, rest []syntax.WordPart, yield func([]syntax.WordPart)) {
	c.addWork(wordCost * (1 + len(done) + len(rest)))
	if c.tooComplex() {
		return
	}
	for i, part := range rest {
		if brace, ok := part.(*syntax.BraceExp); ok {
			for _, choice := range alternatives(brace) {
				c.expandBraces(slices.Concat(done, rest[:i]), slices.Concat(choice.Parts, rest[i+1:]), yield)
				if c.found[ruleTooComplex] {
					break
				}
			}
			return
		}
	}
	if done != nil {
		rest = slices.Concat(done, rest)
	}
	yield(rest)
}

// alternatives lets its two ends stand for a range of numbers, which can be
// long and cannot spell a name.
func alternatives(brace *syntax.BraceExp) []*syntax.Word {
	if !brace.Sequence {
		return brace.Elems
	}
	from, to := brace.Elems[0].Lit()[0], brace.Elems[1].Lit()[0]
	if from < 'A' {
		return brace.Elems[:2]
	}
	var letters []*syntax.Word
	for letter := min(from, to); letter <= max(from, to); letter++ {
		letters = append(letters, &syntax.Word{Parts: []syntax.WordPart{&syntax.Lit{Value: string(letter)}}})
	}
	if from > to {
		slices.Reverse(letters)
	}
	return letters
}

// render removes quotes and expands what can be known without running anything.
func (c *checker) render(parts []syntax.WordPart, q quoting) string {
	var text strings.Builder
	for _, part := range parts {
		piece := unknown
		switch part := part.(type) {
		case *syntax.Lit:
			piece = unquote(part.Value, q)
			if q == quotingNone && text.Len() == 0 && strings.HasPrefix(part.Value, "~") {
				piece = c.expandTilde(piece)
			}
		case *syntax.SglQuoted:
			if piece = part.Value; part.Dollar {
				piece, _, _ = strings.Cut(unescape(piece), "\x00")
			}
		case *syntax.DblQuoted:
			piece = c.render(part.Parts, quotingDouble)
		case *syntax.ParamExp:
			piece = c.parameter(part, q)
		case *syntax.ProcSubst:
			piece = "/dev/fd/" + unknown
			if output := c.outputs[part]; isUnknown(output) {
				piece = "/dev/fd/" + output
			}
		case *syntax.CmdSubst:
			piece = split(cmp.Or(c.outputs[part], unknown), q)
		}
		c.addWork(len(piece))
		if c.tooComplex() {
			return unknown
		}
		if len(parts) == 1 {
			return piece
		}
		text.WriteString(piece)
	}
	return text.String()
}

func (c *checker) expandTilde(word string) string {
	if !strings.HasPrefix(word, "~") {
		return word
	}
	user, _, _ := strings.Cut(word[1:], "/")
	rest := word[1+len(user):]
	switch user {
	case "":
		return c.home + rest
	case "root":
		return "/root" + rest
	case "+", "-":
		return unknown + rest
	}
	return "/home/" + user + rest
}

func unquote(literal string, q quoting) string {
	if !strings.Contains(literal, `\`) {
		return literal
	}
	var text strings.Builder
	for i := 0; i < len(literal); i++ {
		if literal[i] == '\\' && i+1 < len(literal) &&
			(q == quotingNone || strings.IndexByte(string(q), literal[i+1]) >= 0) {
			i++
		}
		text.WriteByte(literal[i])
	}
	return text.String()
}

// unescape decodes the backslash escapes of $'...' and printf.
func unescape(s string) string {
	const letters, meanings = `abeEfnrtv\'"?`, "\a\b\x1b\x1b\f\n\r\t\v\\'\"?"
	var text strings.Builder
	for {
		before, after, _ := strings.Cut(s, `\`)
		text.WriteString(before)
		if after == "" {
			return text.String()
		}
		if i := strings.IndexByte(letters, after[0]); i >= 0 {
			text.WriteByte(meanings[i])
			s = after[1:]
			continue
		}
		var decoded string
		decoded, s = cutNumericEscape(after)
		text.WriteString(decoded)
	}
}

func cutNumericEscape(s string) (decoded, rest string) {
	digits, base, width := s, 8, 3
	if i := strings.IndexByte("xuU", s[0]); i >= 0 {
		digits, base, width = s[1:], 16, 2<<i
	}
	for n := min(width, len(digits)); n > 0; n-- {
		if value, err := strconv.ParseUint(digits[:n], base, 31); err == nil {
			if width <= 3 {
				return string([]byte{byte(value)}), digits[n:]
			}
			return string(rune(value)), digits[n:]
		}
	}
	if s[0] == 'c' || strings.HasPrefix(s, "x{") { // rare forms that bash does decode
		return unknown, s[1:]
	}
	return `\`, s
}
