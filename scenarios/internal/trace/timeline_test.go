package trace_test

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/gotest"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
	"github.com/oncesim/oncesim/sim"
)

// watched is a run with its timeline.
type watched struct {
	*scenarios.Result
	events []checker.Event
	// tags has the tag of a record in each Produce, by the request's number. The timeline never reads those.
	tags map[string]string
}

func watch(t *testing.T, seed uint64, settings ...faults.Setting) watched {
	settings = append(settings, faults.Setting{Name: "transactions", Value: "40"})
	script, err := scenarios.Generate("pipeline", seed, settings...)
	if err != nil {
		t.Fatal(err)
	}
	w, timeline := watched{tags: map[string]string{}}, trace.NewTimeline()
	var world *sim.World
	w.Result, err = scenarios.Run(script, scenarios.Options{Listen: func(running *sim.World) []tap.Listener {
		world = running
		return []tap.Listener{timeline.Listener(), {Sent: w.noteTag}}
	}})
	if err != nil {
		t.Fatal(err)
	}
	w.events = timeline.Events(w.History, world.Now(), w.Outcomes)
	return w
}

func (w watched) noteTag(m *tap.Message) {
	if m.Dir != sim.Request || m.Key != kmsg.Produce.Int16() {
		return
	}
	request, _ := m.ReadRequest()
	var batch kmsg.RecordBatch
	data := request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records
	// A batch that was garbled on purpose has a false tag.
	const afterCRC = 21
	table := crc32.MakeTable(crc32.Castagnoli)
	if batch.ReadFrom(data) != nil || uint32(batch.CRC) != crc32.Checksum(data[afterCRC:], table) {
		return
	}
	if records, err := client.RecordsOf(&batch); err == nil && len(records) > 0 {
		w.tags[fmt.Sprintf("#%d.%d", m.Conn.ID, m.Correlation)] = records[0].Tag
	}
}

func TestEventsBelongToTheirTransactions(t *testing.T) {
	seeds, err := gotest.Seeds("the test's seeds", "1..2")
	if err != nil {
		t.Fatal(err)
	}
	for seed := range seeds.All() {
		version := fmt.Sprint(1 + seed%2)
		t.Run(fmt.Sprintf("seed %d, version %s", seed, version), func(t *testing.T) {
			w := watch(t, seed, faults.Setting{Name: "txn-version", Value: version})
			w.checkProduces(t)
			w.checkMarkers(t)
		})
	}
}

// checkProduces demands that a Produce is of the transaction that sent its records.
func (w watched) checkProduces(t *testing.T) {
	senders := map[string]checker.TxnID{}
	for _, op := range w.History.Ops {
		if op.Kind == model.Send && op.Txn != 0 {
			senders[op.Records[0].Tag] = checker.TxnID{Client: op.Client, Number: op.Txn}
		}
	}
	checked := 0
	for _, e := range w.events {
		number, _, _ := strings.Cut(e.Detail, " ")
		want, transactional := senders[w.tags[number]]
		if e.Kind != checker.RequestEvent || !transactional {
			continue
		}
		checked++
		if !slices.Equal(e.Txns, []checker.TxnID{want}) {
			t.Errorf("%s at %v is of %v, but has records of %v", number, e.Start, e.Txns, want)
		}
	}
	if checked == 0 {
		t.Error("no Produce was checked")
	}
}

// checkMarkers demands of a committed transaction a commit marker wherever it wrote, and no other; and of one that
// was aborted, no commit marker.
func (w watched) checkMarkers(t *testing.T) {
	written, markers := map[checker.TxnID][]string{}, map[checker.TxnID][]string{}
	for _, e := range w.events {
		if e.Kind != checker.MarkerEvent || strings.Contains(e.Label, "__consumer_offsets") {
			continue
		}
		for _, txn := range e.Txns {
			markers[txn] = append(markers[txn], e.Label)
		}
	}
	set := func(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }
	for _, op := range w.History.Ops {
		txn := checker.TxnID{Client: op.Client, Number: op.Txn}
		switch {
		case op.Outcome != model.OK:
		case op.Kind == model.Send:
			written[txn] = append(written[txn], fmt.Sprintf("commit %s/%d", op.Topic, op.Partition))
		case op.Kind == model.Commit && !slices.Equal(set(markers[txn]), set(written[txn])):
			t.Errorf("%v has the markers %q, want %q", txn, set(markers[txn]), set(written[txn]))
		case op.Kind == model.Abort && strings.Contains(strings.Join(markers[txn], " "), "commit "):
			t.Errorf("%v was aborted, but has the markers %q", txn, markers[txn])
		}
	}
}

func TestOwnCrashesAndUnfiredFaultsAreEvents(t *testing.T) {
	w := watch(t, 2, faults.Setting{Name: "guarantee", Value: "at-least-once"},
		faults.Setting{Name: "crash-percent", Value: "30"})
	crashes, unfired := 0, 0
	for _, e := range w.events {
		switch {
		case e.Kind == checker.FaultEvent && e.Label == "crash" && strings.HasPrefix(e.Lane, "worker-"):
			crashes++
		case e.Kind == checker.UnfiredEvent:
			unfired++
		}
	}
	if crashes == 0 || unfired == 0 || unfired != len(w.Unfired) {
		t.Errorf("%d crashes and %d of %d unfired faults are events", crashes, unfired, len(w.Unfired))
	}
}
