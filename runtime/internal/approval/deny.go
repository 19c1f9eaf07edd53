package approval

import "strings"

// A denyGlob is one spelling of an approvals.deny entry, in lower case.
type denyGlob struct{ entry, glob string }

func denyGlobs(entries []string, home string) []denyGlob {
	var globs []denyGlob
	for _, entry := range entries {
		written := strings.ToLower(strings.TrimSpace(entry))
		globs = append(globs, denyGlob{entry, written})

		// Commands are matched without quotes and with the home spelt out.
		expanded := strings.Join(strings.Fields(written), " ")
		for _, pair := range [][2]string{{`"`, ""}, {"'", ""}, {"${home}", home}, {"$home", home}, {"~", home}} {
			expanded = strings.ReplaceAll(expanded, pair[0], strings.ToLower(pair[1]))
		}
		if expanded != written {
			globs = append(globs, denyGlob{entry, expanded})
		}
	}
	return globs
}

// denyCommand matches a simple command, given as its program and arguments.
func (c *checker) denyCommand(program string, args []string) {
	if len(c.deny) == 0 {
		return
	}
	text := program + " " + strings.Join(args, " ")
	c.denyText(text)

	// "git $verb" cannot be cleared of "git push*".
	if known, _, open := strings.Cut(text, unknown); open && known != "" {
		for _, d := range c.deny {
			rest, ok := strings.CutPrefix(d.glob, strings.ToLower(known))
			c.flagIf(ok && rest != "" && rest[0] != '*', ruleMayBeDenied)
		}
	}
}

func (c *checker) denyText(text string) {
	if len(c.deny) == 0 || c.found[ruleDeny] {
		return
	}
	text = strings.ToLower(strings.TrimSpace(text))
	for _, d := range c.deny {
		if MatchGlob(d.glob, text) {
			c.found[ruleDeny], c.deniedBy = true, d.entry
			return
		}
	}
}

// denyFragments is the fallback for text that has no syntax tree.
func (c *checker) denyFragments(text string) {
	isSeparator := func(r rune) bool { return strings.ContainsRune("\n;&|()`", r) }
	for fragment := range strings.FieldsFuncSeq(text, isSeparator) {
		c.denyText(fragment)
	}
}
