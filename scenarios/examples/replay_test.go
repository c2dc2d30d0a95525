//go:build oncesim_seeded

package examples_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/oncesim/oncesim/scenarios"
)

var processes = flag.Int("processes", 3, "how many fresh processes run each seed of TestFreshProcessesAgree")

func TestFreshProcessesAgree(t *testing.T) {
	seeds, err := scenarios.ParseSeeds(cmp.Or(os.Getenv("ONCESIM_SEED"), os.Getenv("ONCESIM_SEEDS"), "1..3"))
	if err != nil {
		t.Fatal(err)
	}
	conditions := []string{"GOMAXPROCS=2", "GOMAXPROCS=1", "GOGC=50", "GOMAXPROCS=8", "GOGC=off"}
	digest, seedOf := regexp.MustCompile(`digest=\w+`), map[string]uint64{}
	for seed := range seeds.All() {
		digests := map[string]int{}
		for i := range *processes {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestCorrect$", "-test.v")
			child.Env = append(os.Environ(), fmt.Sprint("ONCESIM_SEED=", seed), "ONCESIM_SELFCHECK=off", conditions[i%len(conditions)])
			output, err := child.CombinedOutput()
			found := string(digest.Find(output))
			if err != nil || found == "" {
				t.Fatalf("seed %d: %v\n%s", seed, err, output)
			}
			if other, taken := seedOf[found]; taken && other != seed {
				t.Errorf("seeds %d and %d both gave %s", other, seed, found)
			}
			seedOf[found] = seed
			digests[found]++
		}
		if t.Logf("seed %d: %v", seed, digests); len(digests) != 1 {
			t.Errorf("seed %d gave %d digests", seed, len(digests))
		}
	}
}
