package tests

import (
	"errors"
	"flag"
	"testing"

	"github.com/hermbox/hermbox/internal/conformance"
	"github.com/hermbox/hermbox/internal/testing/testenv"
	"github.com/hermbox/hermbox/runtime"
)

// conform runs the whole suite.
func conform(t *testing.T, rt *runtime.Runtime, backend string) {
	runCases(t, rt, backend, conformance.Cases())
}

// conformOrSample is for a backend whose transport another has passed the suite on. Unless the
// tests are thorough, it runs a few cases of each kind.
func conformOrSample(t *testing.T, rt *runtime.Runtime, backend string) {
	cases := conformance.Cases()
	if !testenv.Thorough() {
		cases = everyNth(cases, 8)
	}
	runCases(t, rt, backend, cases)
}

var everyCase = flag.Bool("conformance.all", false, "run the whole suite on each fake cloud, and on the Go scaffold")

// conformInPart is for a fake cloud, whose transport has passed the whole suite on this same machine. In thorough
// runs the clouds share the suite out: this one takes the given third.
func conformInPart(t *testing.T, rt *runtime.Runtime, backend string, third int) {
	switch {
	case *everyCase:
		conform(t, rt, backend)
	case testenv.Thorough():
		runCases(t, rt, backend, everyNth(conformance.Cases()[third:], 3))
	default:
		conformOrSample(t, rt, backend)
	}
}

func everyNth[T any](all []T, n int) (sample []T) {
	for i := 0; i < len(all); i += n {
		sample = append(sample, all[i])
	}
	return sample
}

func runCases(t *testing.T, rt *runtime.Runtime, backend string, cases []conformance.Case) {
	// A case closes its sessions, and the last to close would stop the others' sandbox.
	if _, err := rt.Session("anchor").Exec(t.Context(), runtime.Command{Backend: backend}); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			t.Parallel()
			if err := c.Run(t.Context(), rt, backend); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestLocalConforms(t *testing.T) {
	t.Parallel()
	conform(t, testenv.NewUser(t).Open(), "local")
}

func TestJailConforms(t *testing.T) {
	t.Parallel()
	testenv.NeedJail(t)
	conform(t, testenv.NewUser(t).Open(), "jail")
}

// keepsItsLifecycle is for a backend with a sandbox to stop and destroy. A sample leaves it out.
func keepsItsLifecycle(t *testing.T, rt *runtime.Runtime, backend string) {
	if !testenv.Thorough() {
		t.Skip("it makes a dozen sandboxes; set HERMBOX_TEST_THOROUGH=1")
	}
	for _, c := range conformance.LifecycleCases() {
		if err := c.Run(t.Context(), rt, backend); err != nil && !errors.Is(err, conformance.ErrNotApplicable) {
			t.Errorf("%s: %v", c.Name, err)
		}
	}
}
