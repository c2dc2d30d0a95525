package partlog

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// countingDisk knows how many files are open.
type countingDisk struct {
	host.Disk
	open int
}

type countedFile struct {
	host.File
	disk *countingDisk
}

func (d *countingDisk) Create(name string) (host.File, error) { return d.count(d.Disk.Create(name)) }
func (d *countingDisk) Open(name string) (host.File, error)   { return d.count(d.Disk.Open(name)) }
func (f countedFile) Close()                                  { f.disk.open--; f.File.Close() }

func (d *countingDisk) count(f host.File, err error) (host.File, error) {
	if err != nil {
		return nil, err
	}
	d.open++
	return countedFile{f, d}, nil
}

func newLog(t interface{ Cleanup(func()) }) (*Log, *countingDisk) {
	world := sim.New(1, sim.Config{})
	t.Cleanup(world.Close)
	disk := &countingDisk{Disk: world.Machine("node").Start().Host().Disk()}
	return New(must(datadir.Open(disk, 1))), disk
}

func appendRecords(l *Log, size int, timestamps ...int64) batch.Batch {
	var records []batch.Record
	for _, timestamp := range timestamps {
		records = append(records, batch.Record{Timestamp: timestamp, Value: make([]byte, size)})
	}
	b := batch.Build(batch.Producer{ID: -1}, 1, records)
	b.Place(l.End(), int32(l.End()/10))
	check(l.Append(b, 1))
	return b
}

func reopen(l *Log) *Log {
	var w codec.Writer
	files := l.Encode(&w)
	dir := l.dir
	l.RetireAllBut(files)
	return must(Decode(dir, &codec.Reader{Buf: w.Buf}, files))
}

// logMachine compares a log with two slices.
type logMachine struct {
	log     *Log
	disk    *countingDisk
	start   int64
	batches []batch.Batch
	aborted []Aborted
}

func (m *logMachine) offset(t *rapid.T) int64 {
	return rapid.Int64Range(m.start, m.log.End()).Draw(t, "offset")
}

func (m *logMachine) Append(t *rapid.T) {
	for range rapid.IntRange(1, 8).Draw(t, "batches") {
		size := rapid.SampledFrom([]int{0, 700, 3000}).Draw(t, "size")
		timestamps := rapid.SliceOfN(rapid.Int64Range(1, 50), 1, 3).Draw(t, "timestamps")
		m.batches = append(m.batches, appendRecords(m.log, size, timestamps...))
	}
}

func (m *logMachine) Abort(t *rapid.T) {
	a := Aborted{ProducerID: int64(len(m.aborted)), FirstOffset: m.offset(t), MarkerOffset: m.log.End()}
	if a.FirstOffset == a.MarkerOffset {
		t.Skip("the transaction has no data")
	}
	marker := batch.BuildMarker(a.ProducerID, 0, 0, false, 1)
	marker.Place(a.MarkerOffset, 0)
	check(m.log.Append(marker, 0))
	m.batches, m.aborted = append(m.batches, marker), append(m.aborted, a)
	m.log.NoteAborted(a.ProducerID, a.FirstOffset)
}

func (m *logMachine) Roll(*rapid.T)   { check(m.log.Roll()) }
func (m *logMachine) Reopen(*rapid.T) { m.log = reopen(m.log) }

func (m *logMachine) Trim(t *rapid.T) {
	m.start = min(m.offset(t), m.start+8)
	m.log.Trim(m.start)
}

// Replace drops every nth batch of some sealed segments.
func (m *logMachine) Replace(t *rapid.T) {
	sealed := m.log.Sealed()
	if len(sealed) == 0 {
		t.Skip("nothing is sealed")
	}
	from := rapid.IntRange(0, len(sealed)-1).Draw(t, "from")
	to := rapid.IntRange(from+1, len(sealed)).Draw(t, "to")
	n := rapid.Int64Range(1, 4).Draw(t, "n")
	inside := func(offset int64) bool { return sealed[from].Base <= offset && offset < sealed[to-1].Next }
	dropped := func(offset int64) bool { return inside(offset) && offset%n == 0 }
	m.batches = slices.DeleteFunc(m.batches, func(b batch.Batch) bool { return dropped(b.BaseOffset()) })
	m.aborted = slices.DeleteFunc(m.aborted, func(a Aborted) bool { return dropped(a.MarkerOffset) })
	draft := m.log.NewDraft()
	for _, b := range m.batches {
		if !inside(b.BaseOffset()) {
			continue
		}
		draft.Add(b)
		if i := slices.IndexFunc(m.aborted, func(a Aborted) bool { return a.MarkerOffset == b.BaseOffset() }); i >= 0 {
			draft.AddAborted(m.aborted[i])
		}
	}
	check(m.log.Replace(from, to, draft, Leftovers{Never, Never}))
}

func (m *logMachine) Check(t *rapid.T) {
	from, to := m.offset(t), m.log.End()-m.offset(t)+m.start
	maxBytes := rapid.SampledFrom([]int{0, 200, 5000, math.MaxInt32}).Draw(t, "maxBytes")
	var want []byte
	for _, b := range m.batches {
		if from < to && b.LastOffset() >= from && b.BaseOffset() < to {
			if len(want) > 0 && len(want)+len(b) > maxBytes {
				break
			}
			want = append(want, b...)
		}
	}
	if got, _, err := m.log.Read(from, to, maxBytes); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("Read(%d, %d, %d) gave %d bytes and %v, want %d", from, to, maxBytes, len(got), err, len(want))
	}

	aborted := slices.DeleteFunc(slices.Clone(m.aborted), func(a Aborted) bool { return a.MarkerOffset < from || a.FirstOffset >= to })
	if got := must(m.log.Aborted(from, to)); !slices.Equal(got, aborted) {
		t.Fatalf("Aborted(%d, %d) = %v, want %v", from, to, got, aborted)
	}

	timestamp := 51 - rapid.Int64Range(0, 50).Draw(t, "age")
	first, latest := Found{-1, -1, -1}, Found{-1, -1, -1}
	for _, b := range m.batches {
		for _, r := range must(b.Records(0)) {
			if r.Offset < m.start || r.Offset >= to {
				continue
			}
			if first.Offset < 0 && r.Timestamp >= timestamp {
				first = Found{r.Offset, r.Timestamp, b.LeaderEpoch()}
			}
			if r.Timestamp > latest.Timestamp {
				latest = Found{r.Offset, r.Timestamp, b.LeaderEpoch()}
			}
		}
	}
	if got := must(must(m.log.FirstAtOrAfter(timestamp, to)).Finish(batch.OpenNow, 0)); got != first {
		t.Fatalf("FirstAtOrAfter(%d, %d) = %v, want %v", timestamp, to, got, first)
	}
	if got := must(must(m.log.Latest(to)).Finish(batch.OpenNow, 0)); got != latest {
		t.Fatalf("Latest(%d) = %v, want %v", to, got, latest)
	}

	check(m.log.dir.Remove(m.log.dir.TakeRetired()))
	files := len(must(m.disk.List()))
	if files != len(m.log.Segments()) || m.disk.open > 1 || len(m.log.loaded) > m.log.Limits.loadedFooters() {
		t.Fatalf("%d segments have %d files, %d open, and %d footers in memory", len(m.log.Segments()), files, m.disk.open, len(m.log.loaded))
	}
}

func TestLogAgainstSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &logMachine{}
		m.log, m.disk = newLog(t)
		t.Repeat(rapid.StateMachineActions(m))
	})
}

// Kafka's own CRC leaves out a batch's offset, length and leader epoch.
func TestDamageToAnyByteIsDetected(t *testing.T) {
	l, disk := newLog(t)
	appendRecords(l, 3, 1, 2)
	appendRecords(l, 0, 3)
	l.NoteAborted(7, 0)
	check(l.Roll())
	appendRecords(l, 3, 4)
	for _, name := range must(disk.List()) {
		file := must(disk.Open(name))
		flip := func(at int64) {
			var b [1]byte
			must(file.ReadAt(b[:], at))
			b[0] ^= 1 << (at % 8)
			must(file.WriteAt(b[:], at))
		}
		for at := range must(file.Size()) {
			flip(at)
			l = reopen(l)
			if got, _, err := l.Read(2, l.End(), 1<<20); got != nil || !errors.Is(err, datadir.ErrDamaged) {
				t.Fatalf("with byte %d of %s damaged, Read gave %d bytes and %v", at, name, len(got), err)
			}
			flip(at)
		}
	}
	if _, next, err := l.Read(0, l.End(), 1<<20); next != 4 || err != nil {
		t.Errorf("the repaired log reads up to %d, with %v", next, err)
	}
}
