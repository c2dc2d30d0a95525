package sim_test

import (
	"bytes"
	"testing"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

// scribble overwrites whatever memory the world has recycled, from another machine.
func scribble(w *sim.World) {
	do(w, w.Machine("scribbler"), func(h host.Host) {
		for size := sector; size <= 8*sector; size *= 2 {
			for range 4 {
				must(must(h.Disk().Create("x")).WriteAt(fill('x', size), 0))
			}
		}
	})
}

func TestMemoryIsNotRecycledWhileAPowerCutCanBringItBack(t *testing.T) {
	for name, work := range map[string]func(host.Host){
		"removed":  func(h host.Host) { ok(h.Disk().Remove("f")) },
		"replaced": func(h host.Host) { must(h.Disk().Create("f")).Close() },
		"renamed over": func(h host.Host) {
			createDurable(h, "other", nil).Close()
			ok(h.Disk().Rename("other", "f"))
		},
		"renamed and back": func(h host.Host) {
			ok(h.Disk().Rename("f", "f"))
			ok(h.Disk().Rename("f", "g"))
			ok(h.Disk().SyncDir())
			ok(h.Disk().Rename("g", "f"))
		},
		"removed during a sync": func(h host.Host) {
			h.Go("remove", func() { ok(h.Disk().Remove("f")) })
			ok(h.Disk().SyncDir())
		},
		"grown":    func(h host.Host) { must(must(h.Disk().Open("f")).WriteAt(fill('n', 3*sector), sector)) },
		"extended": func(h host.Host) { ok(must(h.Disk().Open("f")).Truncate(4 * sector)) },
	} {
		survivals := 0
		for seed := range uint64(20) {
			w := newWorld(t, seed, steady)
			m := w.Machine("a")
			do(w, m, func(h host.Host) {
				createDurable(h, "f", fill('o', sector)).Close()
				work(h)
			})
			scribble(w)
			m.PowerOff()
			scribble(w)
			if got := m.Disk().Contents("f"); bytes.HasPrefix(got, fill('o', sector)) {
				survivals++
			} else if len(got) > 0 {
				t.Fatalf("%s, seed %d: the file starts with %.8q", name, seed, got)
			}
		}
		if survivals == 0 {
			t.Errorf("%s: the old contents never came back", name)
		}
	}
}

func TestMemoryIsNotRecycledWhileAHandleCanReadIt(t *testing.T) {
	w := newWorld(t, 1, steady)
	var last host.File
	do(w, w.Machine("a"), func(h host.Host) {
		first := createDurable(h, "f", fill('o', sector))
		last = must(h.Disk().Open("f"))
		ok(h.Disk().Remove("f"))
		ok(h.Disk().SyncDir())
		first.Close()
		first.Close()
	})
	scribble(w)
	got := make([]byte, sector)
	if _, err := last.ReadAt(got, 0); err != nil || !bytes.Equal(got, fill('o', sector)) {
		t.Errorf("read %.8q, %v", got, err)
	}
}

func TestRecycledMemoryReadsAsZeros(t *testing.T) {
	w := newWorld(t, 1, steady)
	m := w.Machine("a")
	do(w, m, func(h host.Host) {
		createDurable(h, "a", fill('o', sector)).Close()
		createDurable(h, "b", fill('o', sector)).Close()
		ok(h.Disk().Remove("a"))
		ok(h.Disk().Remove("b"))
		ok(h.Disk().SyncDir())
		must(must(h.Disk().Create("hole")).WriteAt([]byte{0}, sector-1))
		ok(must(h.Disk().Create("extended")).Truncate(sector))
	})
	for _, name := range []string{"hole", "extended"} {
		if got := m.Disk().Contents(name); !bytes.Equal(got, fill(0, sector)) {
			t.Errorf("%s starts with %.8q", name, got)
		}
	}
}
