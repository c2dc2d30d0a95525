//go:build oncesim_seeded

package seeded_test

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"iter"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

var (
	garbage  []byte
	channels int
)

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
	"one channel twice": func(log io.Writer, id int, _ *sync.Mutex) {
		for range 20 {
			// The size of a buffer changes the order of the two addresses from run to run, and nothing else.
			channels++
			other, done := make(chan int, channels%3*50), make(chan int, 50)
			time.AfterFunc(time.Millisecond, func() { close(done) })
			select {
			case <-other:
			case <-done:
				fmt.Fprint(log, "a", id)
			case <-done:
				fmt.Fprint(log, "b", id)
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
	"maps of addresses": func(log io.Writer, _ int, _ *sync.Mutex) {
		type named struct {
			name string
			wake chan int
		}
		pointers, structs, anys := map[*int]int{}, map[named]int{}, map[any]int{}
		for i := range 200 {
			pointers[new(i)], structs[named{"a", make(chan int)}], anys[new(i)] = i, i, i
		}
		maps.DeleteFunc(pointers, func(_ *int, i int) bool { return i%3 == 0 })
		for _, values := range []iter.Seq[int]{maps.Values(pointers), maps.Values(structs), maps.Values(anys)} {
			fmt.Fprint(log, slices.Collect(values))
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

// Such a map changes its way of hashing as it grows, which must lose no key.
func TestALargeMapOfAddressesKeepsItsKeys(t *testing.T) {
	keepsKeys(t, func(i int) *int { return &i })
	keepsKeys(t, func(i int) any { return &i })
	keepsKeys(t, func(i int) [2]*int { return [2]*int{&i, nil} })
}

func keepsKeys[K comparable](t *testing.T, newKey func(int) K) {
	direct, reflected := map[K]int{}, map[K]int{}
	var keys []K
	for i := range 3000 {
		keys = append(keys, newKey(i))
		direct[keys[i]] = i
		reflect.ValueOf(reflected).SetMapIndex(reflect.ValueOf(keys[i]), reflect.ValueOf(i))
		if i%3 == 2 {
			delete(direct, keys[i-1])
			delete(reflected, keys[i-1])
		}
	}
	for _, m := range []map[K]int{direct, reflected, maps.Clone(direct)} {
		for i, key := range keys {
			if got, has := m[key]; has != (i%3 != 1) || has && got != i {
				t.Fatalf("%T: key %d has %d, %v", m, i, got, has)
			}
		}
		if ranged := len(slices.Collect(maps.Keys(m))); ranged != 2000 {
			t.Errorf("%T: ranged over %d keys", m, ranged)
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
