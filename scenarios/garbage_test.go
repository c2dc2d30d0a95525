package scenarios_test

import (
	"math"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/oncesim/oncesim/scenarios"
)

func TestTheMemoryLimitGivesWayToALargeRun(t *testing.T) {
	// The settings are the whole process's, so the test has one to itself.
	const inChild = "ONCESIM_TEST_COLLECTOR"
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.timeout", "1m")
		child.Env = append(os.Environ(), inChild+"=1", "GOGC=", "GOMEMLIMIT=")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	limited := func() bool { return debug.SetMemoryLimit(-1) != math.MaxInt64 }
	collectUntil := func(want bool) {
		for limited() != want {
			runtime.GC()
			time.Sleep(time.Millisecond)
		}
	}
	scenarios.CollectSeldom(1)
	if !limited() {
		t.Fatal("a small heap has no limit")
	}
	large := make([]byte, 100<<20)
	collectUntil(false)
	runtime.KeepAlive(large)
	collectUntil(true)
}
