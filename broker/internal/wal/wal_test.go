package wal

import (
	"bytes"
	"errors"
	"slices"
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
			log.Summary().Byte(record[0])
			sizeAt[log.RequestSync()] = len(appended)
			h.Sleep(700 * time.Microsecond)
		}
	})
	world.RunUntil(d)
	return appended, durable
}

// shown is what Replay showed.
type shown struct{ records, summaries []byte }

func (s *shown) Records(records []byte) error {
	s.records = append(s.records, records...)
	return nil
}

func (s *shown) Lost(summary []byte, _ error) error {
	s.summaries = append(s.summaries, summary...)
	return nil
}

func replayAll(disk host.Disk) (s shown, torn bool, err error) {
	torn, err = Replay(must(datadir.Open(disk, 1)), 1, true, &s)
	return s, torn, err
}

func TestPowerCutKeepsWhatWasDurable(t *testing.T) {
	tornRuns := 0
	for seed := range uint64(200) {
		world := sim.New(seed, sim.Config{})
		m := world.Machine("node")
		appended, durable := writeUntil(world, m.Start().Host(), 20*time.Millisecond)
		m.PowerOff()
		got, torn, err := replayAll(m.Start().Host().Disk())
		if err != nil || len(got.records) < durable || !bytes.HasPrefix(appended, got.records) || got.summaries != nil {
			t.Fatalf("seed %d: replayed %d bytes of %d durable, %v", seed, len(got.records), durable, err)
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

func TestEveryDurableRecordIsReplayedOrReportedLost(t *testing.T) {
	lossyRuns := 0
	for seed := range uint64(400) {
		world := sim.New(seed, sim.Config{})
		m := world.Machine("node")
		appended, durable := writeUntil(world, m.Start().Host(), 20*time.Millisecond)
		if seed%4 == 0 {
			m.PowerOff()
		}
		m.Kill()
		name, offset, _ := m.Disk().Rot(sim.RotOptions{SpareTail: IsFile, Fresh: seed%3 == 0})
		got, _, err := replayAll(m.Start().Host().Disk())
		world.Close()
		if errors.Is(err, datadir.ErrDamaged) && seed%4 == 0 {
			continue
		}
		// Each record repeats a byte of its own, which is also its summary.
		for _, record := range slices.Compact(appended[:durable]) {
			if err != nil || slices.Contains(got.records, record) == slices.Contains(got.summaries, record) {
				t.Fatalf("seed %d: after rot in %s at %d, record %d is unaccounted for: %v", seed, name, offset, record, err)
			}
		}
		if got.summaries != nil {
			lossyRuns++
		}
	}
	if lossyRuns == 0 {
		t.Error("no frame was ever lost")
	}
}

func TestAnIdleLogSyncsItsLastReceipt(t *testing.T) {
	for seed := range uint64(20) {
		world := sim.New(seed, sim.Config{})
		m := world.Machine("node")
		h := m.Start().Host()
		log := must(New(h, must(datadir.Open(h.Disk(), 1)), true, func() {}))
		log.Roll()
		log.Records().Text("record")
		log.Summary().Byte(7)
		log.RequestSync()
		h.Go("wal", func() { panic(log.Run()) })
		world.RunUntil(2 * receiptDelay)
		m.PowerOff()
		m.Disk().Rot(sim.RotOptions{Allow: func(_ string, offset int64) bool { return offset < headerSize }})
		got, torn, err := replayAll(m.Start().Host().Disk())
		if err != nil || torn || !bytes.Equal(got.summaries, []byte{7}) {
			t.Errorf("seed %d: got %v, torn: %v, %v", seed, got, torn, err)
		}
		world.Close()
	}
}

func FuzzReplay(f *testing.F) {
	const name = "00000000000001-wal-000000000001"
	frame := append(make([]byte, headerSize), "records"...)
	sealFrame(frame, kindBare, saltOf(name), 0)
	f.Add(frame)
	f.Add(append(frame, frame[:10]...))
	f.Fuzz(func(t *testing.T, contents []byte) {
		world := sim.New(1, sim.Config{})
		defer world.Close()
		disk := world.Machine("node").Start().Host().Disk()
		must(must(disk.Create(name)).WriteAt(contents, 0))
		got, _, err := replayAll(disk)
		if err != nil && !errors.Is(err, datadir.ErrDamaged) || len(got.records) > len(contents) {
			t.Errorf("replayed %d bytes of %d: %v", len(got.records), len(contents), err)
		}
	})
}
