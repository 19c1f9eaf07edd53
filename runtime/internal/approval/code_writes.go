package approval

import "strings"

const (
	// writingNames replace the file that is their first argument.
	writingNames = "writeFile writeFileSync createWriteStream file_put_contents to_csv to_json to_parquet to_pickle"
	// writingMethods replace the file of the path that they are called on.
	writingMethods = "write_text write_bytes"

	// maxCallText bounds how far past each name the arguments are looked for.
	maxCallText = 256
)

// followWrites notes the files that inline code overwrites, where it spells out their names.
func (c *checker) followWrites(code string) {
	values := map[string]string{} // of the variables that are set to a string or a path
	var latestPath, previous string
	for m := range mentions(code) {
		after := m.after[:min(len(m.after), maxCallText)]
		file := ""
		switch {
		case m.name == "Path":
			latestPath = firstArgument(after, values)
		case oneOf(m.name, writingMethods) && strings.HasSuffix(m.before, ")."):
			file = latestPath
		case oneOf(m.name, writingMethods):
			file = values[previous]
		case oneOf(m.name, writingNames), oneOf(m.name, "open openSync fopen") && opensToWrite(after):
			file = firstArgument(after, values)
		default:
			if value, assigns := strings.CutPrefix(strings.TrimLeft(after, " "), "="); assigns {
				value = strings.TrimPrefix(strings.TrimPrefix(strings.TrimLeft(value, " "), "pathlib."), "Path")
				values[m.name] = firstArgument(value, nil)
			}
		}
		c.lose(Loss{Kind: LoseFile, Follow: true}, file)
		previous = m.name
	}
}

// firstArgument returns that of a call, or "" if it is neither a plain string nor one of the variables.
func firstArgument(after string, values map[string]string) string {
	if literal, ok := soleLiteral(after); ok {
		return literal
	}
	if end := strings.IndexAny(after, ",)"); end >= 0 {
		return values[strings.Trim(after[:end], "($ ")]
	}
	return ""
}

// opensToWrite reports whether a call's second argument is a mode that empties the file.
func opensToWrite(after string) bool {
	arguments, _, _ := strings.Cut(after, ")")
	_, mode, _ := strings.Cut(arguments, ",")
	mode = strings.TrimPrefix(strings.TrimLeft(mode, " "), "mode=")
	return strings.HasPrefix(mode, `"w`) || strings.HasPrefix(mode, "'w")
}
