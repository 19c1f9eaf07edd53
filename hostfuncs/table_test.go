package hostfuncs

import (
	"os"
	"strings"
	"testing"
)

func TestEveryFunctionIsDocumented(t *testing.T) {
	reference := string(must(os.ReadFile("../docs/abi.md")))
	for _, capability := range Table() {
		for _, function := range capability.Functions {
			if !strings.Contains(reference, "| `"+function.Name+"` |") {
				t.Errorf("docs/abi.md has no row for %s", function.Name)
			}
		}
	}
}
