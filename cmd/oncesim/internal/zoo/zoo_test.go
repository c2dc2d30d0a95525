package zoo

import (
	"go/parser"
	"go/token"
	"os"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/cmd/oncesim/internal/mutate"
)

func checkout(t *testing.T) *Checkout {
	t.Helper()
	c, err := FindCheckout(".")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func mustParse(t *testing.T, what string, files map[string][]byte) {
	t.Helper()
	for name, source := range files {
		if _, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution); err != nil {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestEveryPatchStillApplies(t *testing.T) {
	c := checkout(t)
	bugs, err := c.Bugs()
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../../../../docs/zoo.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, bug := range bugs {
		files, err := bug.patch.apply(c.tree)
		if err != nil {
			t.Errorf("%v\nMake the same mistake in today's code, and replace the patch's diff with what git diff prints.", err)
		}
		mustParse(t, bug.Name, files)
		if bug.Area == "" || !strings.HasSuffix(bug.Mechanism, ".") || bug.Synthetic == strings.HasPrefix(bug.Reference, "https://") {
			t.Errorf("%s needs an area, a mechanism, and either a reference or the label synthetic: %+v", bug.Name, bug)
		}
		if !strings.Contains(string(page), bug.Name) {
			t.Errorf("docs/zoo.md does not list %s", bug.Name)
		}
	}
}

func TestTheMutantsOfASampleAreWovenIntoValidSource(t *testing.T) {
	c := checkout(t)
	sample, err := c.Mutants(1, 1000)
	if err != nil || len(sample) != 1000 {
		t.Fatalf("got %d mutants, %v", len(sample), err)
	}
	var sites []mutate.Site
	for _, m := range sample {
		sites = append(sites, m.site)
	}
	files, err := mutate.Weave(c.tree, sites)
	if err != nil {
		t.Fatal(err)
	}
	mustParse(t, "the sample", files)
}

func TestAMissCountsAsTheSlowestSearch(t *testing.T) {
	found := func(seconds float64) Search { return Search{Found: true, CPUSeconds: seconds} }
	missed := Search{CPUSeconds: 5}
	if got := median([]Search{missed, found(9), found(1), missed, found(2)}); got != found(9) {
		t.Errorf("with two misses in five, got %+v", got)
	}
	if got := median([]Search{missed, found(9), missed}); got.Found {
		t.Errorf("with two misses in three, got %+v", got)
	}
}
