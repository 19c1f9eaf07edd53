package media_test

import (
	"fmt"

	"github.com/hermbox/hermbox/runtime/media"
)

func ExampleParse() {
	text, paths := media.Parse("Here is the chart.\nMEDIA:/workspace/chart.png\n", nil)
	fmt.Print(text)
	fmt.Println(paths)
	// Output:
	// Here is the chart.
	// [/workspace/chart.png]
}

// A model's answer arrives in pieces, and a tag may span two of them.
func ExampleParser() {
	var parser media.Parser
	for _, piece := range []string{"Done.\nMED", "IA:/workspace/report.pdf\nAnything", " else?"} {
		text, paths := parser.Feed(piece)
		fmt.Printf("%q %v\n", text, paths)
	}
	text, paths := parser.Flush()
	fmt.Printf("%q %v\n", text, paths)
	// Output:
	// "Done.\n" []
	// "" [/workspace/report.pdf]
	// "" []
	// "Anything else?" []
}
