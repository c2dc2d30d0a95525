package sim_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

const sector = 512

func fill(b byte, n int) []byte { return bytes.Repeat([]byte{b}, n) }

func createDurable(h host.Host, name string, contents []byte) host.File {
	f := must(h.Disk().Create(name))
	must(f.WriteAt(contents, 0))
	ok(f.Sync())
	ok(h.Disk().SyncDir())
	return f
}

// afterPowerOff collects, over many seeds, what a power cut leaves of work.
// The cut comes at a probe, or else when all is done.
func afterPowerOff(t *testing.T, work func(host.Host, *sim.Disk), describe func(*sim.Disk) string) string {
	outcomes := map[string]bool{}
	for seed := range uint64(600) {
		w := newWorld(t, seed, steady)
		m := w.Machine("a")
		w.Hooks.Probe = func(sim.ProbeHit) time.Duration { m.PowerOff(); return 0 }
		do(w, m, func(h host.Host) { work(h, m.Disk()) })
		m.PowerOff()
		outcomes[describe(m.Disk())] = true
		w.Close()
	}
	return fmt.Sprintf("%q", slices.Sorted(maps.Keys(outcomes)))
}

// sectorsOfF shows the first byte of each sector, and a dot for a zero.
func sectorsOfF(d *sim.Disk) (s string) {
	for chunk := range slices.Chunk(d.Contents("f"), sector) {
		s += string(max(chunk[0], '.'))
	}
	return s
}

func TestPowerOffReachesEverySubsetOfSectors(t *testing.T) {
	got := afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		must(createDurable(h, "f", fill('o', 2*sector)).WriteAt(fill('n', 3*sector), sector))
	}, sectorsOfF)
	equal(t, "outcomes", got, `["on" "on." "on.." "on.n" "onn" "onn." "onnn" "oo" "oo." "oo.." "oo.n" "oon" "oon." "oonn"]`)
}

func TestSyncCoversOnlyEarlierWrites(t *testing.T) {
	got := afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		f := createDurable(h, "f", fill('a', sector))
		must(f.WriteAt(fill('b', sector), 0))
		h.After(ms, func() { must(f.WriteAt(fill('c', sector), 0)) })
		ok(f.Sync())
	}, sectorsOfF)
	equal(t, "outcomes", got, `["b" "c"]`)
}

func TestASyncDoesNotFinishALaterOne(t *testing.T) {
	got := afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		f := createDurable(h, "f", fill('a', sector))
		must(f.WriteAt(fill('b', sector), 0))
		h.Go("later", func() {
			h.Sleep(ms)
			must(f.WriteAt(fill('c', sector), 0))
			ok(f.Sync())
		})
		ok(f.Sync())
		h.Probe("power-off")
	}, sectorsOfF)
	equal(t, "outcomes", got, `["b" "c"]`)
}

func TestTruncatedBytesStayGone(t *testing.T) {
	got := afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		f := createDurable(h, "f", fill('a', 3*sector))
		ok(f.Truncate(sector))
		must(f.WriteAt(fill('b', sector), 2*sector))
		ok(f.Sync())
	}, sectorsOfF)
	equal(t, "outcomes", got, `["a.b"]`)
}

func TestAFailedSyncIsNotMadeGoodByTheNext(t *testing.T) {
	got := afterPowerOff(t, func(h host.Host, d *sim.Disk) {
		f := createDurable(h, "f", fill('a', sector))
		must(f.WriteAt(fill('b', sector), sector))
		d.Fail(3*ms, sim.Syncs)
		equal(t, "EIO", errors.Is(f.Sync(), syscall.EIO), true)
		must(f.WriteAt(fill('c', sector), 2*sector))
		ok(f.Sync())
		equal(t, "page cache", sectorsOfF(d), "abc")
	}, sectorsOfF)
	equal(t, "outcomes", got, `["a.c" "abc"]`)
}

func TestPowerOffReachesEverySubsetOfNameChanges(t *testing.T) {
	describe := func(d *sim.Disk) (s string) {
		for _, name := range d.Names() {
			s += name + "=" + string(d.Contents(name)) + " "
		}
		return s
	}
	got := afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		createDurable(h, "a", []byte("old"))
		createDurable(h, "z", nil)
		f := must(h.Disk().Create("t"))
		must(f.WriteAt([]byte("new"), 0))
		ok(f.Sync())
		ok(h.Disk().Rename("t", "a"))
		ok(h.Disk().Remove("z"))
	}, describe)
	equal(t, "replacing", got, `["a=new " "a=new z= " "a=old " "a=old t=new " "a=old t=new z= " "a=old z= "]`)

	got = afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		createDurable(h, "a", []byte("old"))
		ok(h.Disk().Rename("a", "b"))
		must(h.Disk().Create("a"))
	}, describe)
	equal(t, "moving aside", got, `["a= b=old " "a=old " "b=old "]`)

	got = afterPowerOff(t, func(h host.Host, _ *sim.Disk) {
		must(h.Disk().Create("a"))
		h.After(ms, func() { must(h.Disk().Create("b")) })
		ok(h.Disk().SyncDir())
	}, describe)
	equal(t, "creating during a sync", got, `["a= " "a= b= "]`)
}

// The model keeps every version of the file since the last one known durable.
// Each byte left by a power cut must come from one of them.
func TestPowerOffKeepsWhatWasSyncedAndInventsNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := sim.New(rapid.Uint64().Draw(t, "seed"), sim.Config{})
		defer w.Close()
		m := w.Machine("a")
		var f host.File
		do(w, m, func(h host.Host) { f = createDurable(h, "f", nil) })
		versions, durable := [][]byte{nil}, 0
		current := func() []byte { return versions[len(versions)-1] }
		resized := func(size int) []byte { return append(slices.Clone(current()), make([]byte, size)...)[:size] }
		restart := func() { f = must(m.Start().Host().Disk().Open("f")) }
		t.Repeat(map[string]func(*rapid.T){
			"write": func(t *rapid.T) {
				at := max(0, len(current())-rapid.IntRange(-100, 2000).Draw(t, "back"))
				data := fill(byte(1+len(versions)%255), rapid.IntRange(1, 1200).Draw(t, "size"))
				must(f.WriteAt(data, int64(at)))
				versions = append(versions, resized(max(len(current()), at+len(data))))
				copy(current()[at:], data)
			},
			"truncate": func(t *rapid.T) {
				size := max(0, len(current())-rapid.IntRange(-600, 2000).Draw(t, "cut"))
				ok(f.Truncate(int64(size)))
				versions = append(versions, resized(size))
			},
			"start a sync": func(*rapid.T) {
				started := false
				m.Process().Host().Go("sync", func() {
					version := len(versions) - 1
					started = true
					ok(f.Sync())
					durable = max(durable, version)
				})
				for !started {
					w.Step()
				}
			},
			"wait": func(*rapid.T) { w.RunUntil(w.Now() + ms) },
			"kill": func(*rapid.T) { m.Kill(); restart() },
			"power off": func(t *rapid.T) {
				m.PowerOff()
				got, possible := m.Disk().Contents("f"), versions[durable:]
				bySize := func(a, b []byte) int { return len(a) - len(b) }
				if len(got) < len(slices.MinFunc(possible, bySize)) || len(got) > len(slices.MaxFunc(possible, bySize)) {
					t.Fatalf("impossible size %d", len(got))
				}
				for i, b := range got {
					if !slices.ContainsFunc(possible, func(v []byte) bool { return i < len(v) && v[i] == b || i >= len(v) && b == 0 }) {
						t.Fatalf("impossible byte %d at %d", b, i)
					}
				}
				versions, durable = [][]byte{got}, 0
				restart()
			},
			"": func(t *rapid.T) {
				if !m.Up() || !bytes.Equal(m.Disk().Contents("f"), current()) {
					t.Fatal("the file does not read back")
				}
			},
		})
	})
}

func TestDiskFaultsLastTheirDuration(t *testing.T) {
	w := newWorld(t, 1, steady)
	m := w.Machine("a")
	d := m.Disk()
	do(w, m, func(h host.Host) {
		f, buf := createDurable(h, "f", fill('a', 10)), fill('b', 100)
		d.Fill(time.Second)
		must(f.WriteAt(buf[:10], 0))
		n, err := f.WriteAt(buf, 10)
		equal(t, "short write", n < 100 && errors.Is(err, syscall.ENOSPC) && must(f.Size()) == int64(10+n), true)
		_, err = h.Disk().Create("g")
		equal(t, "create when full", errors.Is(err, syscall.ENOSPC), true)
		h.Sleep(time.Second)

		d.Fail(time.Second, sim.Reads)
		must(f.WriteAt(buf, 10))
		_, err = f.ReadAt(buf, 0)
		equal(t, "failing read", errors.Is(err, syscall.EIO), true)
		d.Fail(time.Hour, sim.Writes)
		h.Sleep(time.Second)
		must(f.ReadAt(buf, 0))
		_, err = f.WriteAt(buf, 0)
		equal(t, "failing write", errors.Is(err, syscall.EIO), true)
		d.Heal()
		must(f.WriteAt(buf, 0))

		d.Slow(ms, time.Second)
		start := h.Now()
		ok(f.Sync())
		equal(t, "slow sync", h.Now()-start > 500*ms, true)
		start = h.Now()
		ok(f.Sync())
		equal(t, "usual sync", h.Now()-start, 2*ms)
	})
	d.Wipe()
	equal(t, "up after a wipe", m.Up(), false)
	m.PowerOff()
	equal(t, "files after a wipe", len(d.Names()), 0)
}

func TestRotHitsOnlyWhatItMay(t *testing.T) {
	isLog := func(name string) bool { return name == "log" }
	for want, options := range map[string]sim.RotOptions{
		"[log:0 log:1 log:2 other:0]": {},
		"[log:0 log:1 log:2]":         {Only: isLog},
		"[log:0 log:2]":               {Fresh: true, Allow: func(_ string, at int64) bool { return at != 1 }},
		"[log:1 other:0]":             {Allow: func(name string, at int64) bool { return !isLog(name) || at == 1 }},
		"[]":                          {Only: func(name string) bool { return name == "empty" }},
	} {
		hit := map[string]bool{}
		for seed := range uint64(60) {
			w := newWorld(t, seed, steady)
			m := w.Machine("a")
			do(w, m, func(h host.Host) {
				createDurable(h, "empty", nil)
				createDurable(h, "other", []byte("x"))
				f := createDurable(h, "log", []byte("xx"))
				must(f.WriteAt([]byte("x"), 2))
				ok(f.Sync())
				must(f.WriteAt([]byte("x"), 3))
			})
			if name, offset, rotted := m.Disk().Rot(options); rotted {
				hit[fmt.Sprint(name, ":", offset)] = true
				equal(t, "damaged now", m.Disk().Contents(name)[offset] != 'x', true)
				m.PowerOff()
				equal(t, "damaged for good", m.Disk().Contents(name)[offset] != 'x', true)
			}
		}
		equal(t, "bytes hit", fmt.Sprint(slices.Sorted(maps.Keys(hit))), want)
	}
}

func TestRotSparesATailOnlyOnceAPowerCutHasTornIt(t *testing.T) {
	tornRuns := 0
	for seed := range uint64(40) {
		w := newWorld(t, seed, steady)
		m := w.Machine("a")
		do(w, m, func(h host.Host) { must(createDurable(h, "log", []byte("x")).WriteAt([]byte("y"), 1)) })
		if seed%2 == 0 {
			m.PowerOff()
		}
		torn := string(m.Disk().Contents("log")) != "xy"
		_, _, rotted := m.Disk().Rot(sim.RotOptions{SpareTail: func(string) bool { return true }})
		equal(t, "spared", !rotted, torn)
		equal(t, "known to be damaged", m.Disk().Rotted("log"), rotted)
		if torn {
			tornRuns++
		}
	}
	equal(t, "some runs were torn", tornRuns > 0, true)
}

func TestDeletingMakesRoomOnADiskOfLimitedSize(t *testing.T) {
	w := newWorld(t, 1, steady)
	m := w.Machine("a")
	m.Disk().SetCapacity(10)
	do(w, m, func(h host.Host) {
		free := func() int64 {
			free, _, err := h.Disk().(host.SpaceMeter).Space()
			ok(err)
			return free
		}
		createDurable(h, "old", []byte("123456"))
		f := createDurable(h, "new", nil)
		n, err := f.WriteAt([]byte("123456"), 0)
		equal(t, "a write that does not fit", fmt.Sprint(n, errors.Is(err, syscall.ENOSPC), free()), "4 true 0")
		ok(h.Disk().Rename("new", "old"))
		equal(t, "free after replacing a file", free(), 6)
		m.Disk().Squeeze(time.Second, 1)
		ok(f.Truncate(2))
		equal(t, "free while squeezed", free(), 3)
		h.Sleep(time.Second)
		equal(t, "free afterwards", free(), 8)
	})
}
