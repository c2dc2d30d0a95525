package wal

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// writeUntil logs records of several sectors, with a roll now and then, and
// returns all that it appended and how much of that was reported durable.
func writeUntil(world *sim.World, h host.Host, d time.Duration) (appended []byte, durable int) {
	sizeAt := map[Ticket]int{}
	var log *Log
	log = must(New(h, must(datadir.Open(h.Disk(), 1)), true, func() { durable = max(durable, sizeAt[log.Durable()]) }))
	h.Go("wal", func() { panic(log.Run()) })
	h.Go("writer", func() {
		for i := 0; ; i++ {
			if i%7 == 0 {
				log.Roll()
				log.AwaitRoll()
			}
			record := bytes.Repeat([]byte{byte(i + 1)}, 1+h.Rand().IntN(2000))
			appended, log.Records().Buf = append(appended, record...), append(log.Records().Buf, record...)
			sizeAt[log.RequestSync()] = len(appended)
			h.Sleep(700 * time.Microsecond)
		}
	})
	world.RunUntil(d)
	return appended, durable
}

func replayAll(disk host.Disk) (records []byte, torn bool, err error) {
	torn, err = Replay(must(datadir.Open(disk, 1)), 1, true, func(payload []byte) error {
		records = append(records, payload...)
		return nil
	})
	return records, torn, err
}

func TestPowerCutKeepsWhatWasDurable(t *testing.T) {
	tornRuns := 0
	for seed := range uint64(200) {
		world := sim.New(seed, sim.Config{})
		m := world.Machine("node")
		appended, durable := writeUntil(world, m.Start().Host(), 20*time.Millisecond)
		m.PowerOff()
		records, torn, err := replayAll(m.Start().Host().Disk())
		if err != nil || len(records) < durable || !bytes.HasPrefix(appended, records) {
			t.Fatalf("seed %d: replayed %d bytes of %d durable, %v", seed, len(records), durable, err)
		}
		if torn {
			tornRuns++
		}
		world.Close()
	}
	if tornRuns == 0 {
		t.Error("no write was ever torn")
	}
}

func TestRotBeforeTheLastWriteIsDamage(t *testing.T) {
	for seed := range uint64(200) {
		world := sim.New(seed, sim.Config{})
		m := world.Machine("node")
		writeUntil(world, m.Start().Host(), 20*time.Millisecond)
		m.Kill()
		name, offset, ok := m.Disk().Rot(sim.RotOptions{SpareTail: func(string) bool { return true }})
		if _, _, err := replayAll(m.Start().Host().Disk()); !ok || !errors.Is(err, datadir.ErrDamaged) {
			t.Fatalf("seed %d: rot in %s at %d gave %v", seed, name, offset, err)
		}
		world.Close()
	}
}

func FuzzReplay(f *testing.F) {
	const name = "00000000000001-wal-000000000001"
	frame := append(make([]byte, headerSize), "records"...)
	sealFrame(frame, saltOf(name), 0)
	f.Add(frame)
	f.Add(append(frame, frame[:10]...))
	f.Fuzz(func(t *testing.T, contents []byte) {
		world := sim.New(1, sim.Config{})
		defer world.Close()
		disk := world.Machine("node").Start().Host().Disk()
		must(must(disk.Create(name)).WriteAt(contents, 0))
		records, _, err := replayAll(disk)
		if err != nil && !errors.Is(err, datadir.ErrDamaged) || len(records) > len(contents) {
			t.Errorf("replayed %d bytes of %d: %v", len(records), len(contents), err)
		}
	})
}
