//go:build oncesim_seeded

package seeded_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

var garbage []byte

// Each of these has an outcome that an ordinary runtime leaves to chance. Eight
// goroutines run it at once.
var races = map[string]func(log io.Writer, id int, mu *sync.Mutex){
	"start": func(log io.Writer, id int, _ *sync.Mutex) { fmt.Fprint(log, id) },
	"yield": func(log io.Writer, id int, _ *sync.Mutex) {
		for range 20 {
			runtime.Gosched()
			fmt.Fprint(log, id)
		}
	},
	"timers": func(log io.Writer, id int, _ *sync.Mutex) {
		for range 20 {
			time.AfterFunc(time.Millisecond, func() { fmt.Fprint(log, -id) })
			time.AfterFunc(time.Millisecond, func() {}).Stop()
			time.Sleep(2 * time.Millisecond)
			fmt.Fprint(log, id)
		}
	},
	"select": func(log io.Writer, _ int, _ *sync.Mutex) {
		ready := make(chan int)
		close(ready)
		for range 20 {
			select {
			case <-ready:
				fmt.Fprint(log, "a")
			case <-ready:
				fmt.Fprint(log, "b")
			}
		}
	},
	"maps": func(log io.Writer, _ int, _ *sync.Mutex) {
		m := map[string]bool{}
		for i := range 100 {
			m[fmt.Sprint(i)] = true
		}
		for key := range m {
			fmt.Fprint(log, key)
		}
	},
	"contexts": func(log io.Writer, _ int, _ *sync.Mutex) {
		parent, cancel := context.WithCancel(context.Background())
		for i := range 30 {
			context.AfterFunc(parent, func() { fmt.Fprint(log, i) })
		}
		cancel()
		time.Sleep(time.Millisecond)
	},
	"rand": func(log io.Writer, _ int, _ *sync.Mutex) { fmt.Fprint(log, rand.Uint64()) },
	"mutex": func(log io.Writer, id int, mu *sync.Mutex) {
		for range 10 {
			mu.Lock()
			time.Sleep(time.Millisecond)
			fmt.Fprint(log, id)
			mu.Unlock()
		}
	},
	"coroutines": func(log io.Writer, id int, _ *sync.Mutex) {
		next, stop := iter.Pull(func(yield func(int) bool) {
			for yield(id) {
				time.Sleep(time.Millisecond)
			}
		})
		defer stop()
		for range 10 {
			n, _ := next()
			fmt.Fprint(log, n)
		}
	},
	"garbage": func(log io.Writer, id int, _ *sync.Mutex) {
		for range 10 {
			for range 20 {
				garbage = make([]byte, 64<<10)
				fmt.Fprint(log, id)
			}
			time.Sleep(time.Millisecond)
		}
	},
	"locked thread": func(log io.Writer, id int, _ *sync.Mutex) {
		runtime.LockOSThread()
		time.Sleep(time.Millisecond)
		fmt.Fprint(log, id)
	},
}

// outcome has no lock around its log, so that two goroutines at once would show.
func outcome(t *testing.T, race string, seed uint64) uint64 {
	log := fnv.New64a()
	seeded.NextBubble(seed)
	synctest.Test(t, func(*testing.T) {
		var all sync.WaitGroup
		var mu sync.Mutex
		for id := range 8 {
			all.Go(func() { races[race](log, id, &mu) })
		}
		all.Wait()
	})
	return log.Sum64()
}

func TestTheSeedDecidesEveryRace(t *testing.T) {
	for race := range races {
		want := outcome(t, race, 1)
		for range 10 {
			if outcome(t, race, 1) != want {
				t.Errorf("%s: one seed gave two outcomes", race)
			}
		}
		if outcome(t, race, 2) == want {
			t.Errorf("%s: two seeds gave one outcome", race)
		}
	}
}

func TestFreshProcessesAgree(t *testing.T) {
	outcomes := map[string]uint64{}
	for race := range races {
		outcomes[race] = outcome(t, race, 7)
	}
	want := fmt.Sprint(outcomes)
	if os.Getenv("SEEDED_TEST_CHILD") != "" {
		fmt.Println(want)
		return
	}
	for _, env := range []string{"GOMAXPROCS=1", "GOMAXPROCS=8", "GOGC=1", "GOGC=off"} {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "SEEDED_TEST_CHILD=1", env)
		if got, err := child.CombinedOutput(); err != nil || !strings.Contains(string(got), want) {
			t.Errorf("with %s: %v\n got %s\nwant %s", env, err, got, want)
		}
	}
}

func TestAPanicGoesToTheCatcherOfItsAncestor(t *testing.T) {
	caught := map[string]any{}
	seeded.NextBubble(1)
	synctest.Test(t, func(*testing.T) {
		for name, start := range map[string]func(func()){
			"own":   func(fn func()) { fn() },
			"child": func(fn func()) { go fn() },
			"timer": func(fn func()) { time.AfterFunc(time.Second, fn) },
		} {
			go func() {
				seeded.CatchPanics(func(value any) { caught[name] = value })
				start(func() { panic(name) })
			}()
		}
		time.Sleep(time.Minute)
	})
	if got, want := fmt.Sprint(caught), "map[child:child own:own timer:timer]"; got != want {
		t.Errorf("caught %s, expected %s", got, want)
	}
}
