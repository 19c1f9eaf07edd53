package tests

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// fileOperations take two paths and a word. Most fail on some trees, which does no harm.
var fileOperations = []string{
	"echo WORD >ONE", "echo WORD >ONE", "echo WORD >>ONE", ": >ONE", "head -c 70000 /dev/zero >ONE",
	"truncate -s 3 ONE", "ln -sfT nowhere ONE",
	"mkdir -p ONE", "mkdir -p ONE TWO", "mkdir -p ONE && echo WORD >ONE/a", "rm -rf ONE", "rm -f ONE", "rmdir ONE",
	"mv -T ONE TWO", "mv ONE TWO", "mv -T ONE spare; mv -T TWO ONE; mv -T spare TWO", "cp -RT ONE TWO",
	"rm -rf ONE; mkdir ONE", "rm -rf ONE; echo WORD >ONE", "ln -sfT TWO ONE", "ln -sfT ~+/../outside ONE",
	"[ -f ONE ] && chmod 755 ONE", "[ -f ONE ] && chmod 400 ONE", "[ -d ONE ] && chmod 750 ONE", "sed -i s/w/WORD/ ONE",
	"ln -fT ONE TWO", "ln -T ONE link && echo WORD >>link; rm -f link",
	// The size and the time stay as they were.
	"[ -f ONE ] && touch -r ONE ~/time && printf X 1<>ONE && touch -r ~/time ONE",
}

func randomOperations(random *rand.Rand) string {
	names := []string{"a", "b", "src", "'with space'", `$'\xff\n'`, "./-n"}
	path := func() string {
		parts := make([]string, 1+random.IntN(5)/2)
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	var script string
	for range 1 + random.IntN(8) {
		fill := strings.NewReplacer("ONE", path(), "TWO", path(), "WORD", fmt.Sprint("w", random.IntN(10)))
		script += fill.Replace(fileOperations[random.IntN(len(fileOperations))]) + "\n"
	}
	return script + "true"
}

func TestUndoReturnsEveryTreeOfARandomHistory(t *testing.T) {
	t.Parallel()
	seeds := uint64(2)
	if testenv.Thorough() {
		seeds = 12
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			u, random := newUndoUser(t), rand.New(rand.NewPCG(seed, 18))
			if seed%2 == 1 {
				u.person("rm -rf .git")
			}
			u.Write(u.Home+"/outside/a", "no link leads an undo here")
			outside := wholeTree(t, u.Home+"/outside")
			trees := []map[string]string{wholeTree(t, u.Project)}
			undo := func() {
				u.undoes(runtime.ChangeQuery{Session: "agent"})
				trees = trees[:len(trees)-1]
				wantWholeTree(t, u.Project, trees[len(trees)-1], "after an undo")
			}
			for i := 0; i < 40 && !t.Failed(); i++ {
				script := randomOperations(random)
				t.Log(script)
				result, tree := u.does("agent", script), wholeTree(t, u.Project)
				if differs := !maps.Equal(tree, trees[len(trees)-1]); differs != (result.Changed != nil) {
					t.Fatalf("the tree differs: %v; the result has %+v", differs, result.Changed)
				} else if !differs {
					continue
				}
				trees = append(trees, tree)
				switch random.IntN(8) {
				case 0:
					undo()
				case 1:
					undo()
					u.undoes(runtime.ChangeQuery{Session: "agent", Redo: true})
					wantWholeTree(t, u.Project, tree, "after a redo")
					trees = append(trees, tree)
				}
			}
			if len(trees) < 5 {
				t.Errorf("only %d commands changed anything", len(trees))
			}
			for len(trees) > 1 && !t.Failed() {
				undo()
			}
			wantWholeTree(t, u.Home+"/outside", outside, "outside")
			u.cannotUndo(runtime.ChangeQuery{}, "no command has a change left")
		})
	}
}
