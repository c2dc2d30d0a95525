package cluster

import (
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/broker"
)

// ledger is one partition as if nothing were ever trimmed or compacted.
type ledger struct {
	name      string
	partition broker.TopicPartition
	end       int64
	// open has the unfinished transactions, by producer id.
	open map[int64]*openTransaction
	// cleaned says that some replica has compacted it, whatever its policy is now.
	cleaned bool

	// The rest is kept only of a topic that has been compacted from its first record on.
	wasPlain bool
	records  []*ledgerRecord // by offset
	keys     map[string]*ledgerKey

	// looked is the last comparison with the partition's coordinator.
	looked struct {
		term uint64
		end  int64
		at   time.Duration
	}
}

type openTransaction struct {
	epoch   int16
	records []*ledgerRecord
}

type ledgerRecord struct {
	offset int64
	// key is nil if it is null.
	key *ledgerKey
	// value is a hash of the value, and rest one of the key, headers and timestamp.
	value, rest          uint64
	tombstone, undecided bool
}

type ledgerKey struct {
	text string
	// latest is the committed record with the highest offset, or nil.
	latest *ledgerRecord
	// deletedAt is the offset of the last committed tombstone, or -1.
	deletedAt int64
}

func newLedger() ledger {
	return ledger{open: map[int64]*openTransaction{}, keys: map[string]*ledgerKey{}}
}

func summarize(r broker.ObservedRecord) ledgerRecord {
	rest := xxhash.Sum64(r.Key) + 3*xxhash.Sum64(r.Headers) + uint64(r.Timestamp)
	return ledgerRecord{offset: r.Offset, value: xxhash.Sum64(r.Value), rest: rest, tombstone: r.Value == nil}
}

func (w *watcher) eachRecord(r broker.ObservedReplica, b broker.ObservedBatch, visit func(broker.ObservedRecord)) {
	if err := b.Peek(math.MaxInt32, visit); err != nil {
		w.fail("A stored batch can be read.",
			"node %d stored a bad batch at offset %d of %s: %v", r.Node, b.BaseOffset(), r.Name, err)
	}
}

func (w *watcher) Stored(r broker.ObservedReplica, p broker.ObservedPartition, b broker.ObservedBatch) {
	g := w.group(r.Group)
	l := &g.ledger
	if b.BaseOffset() < l.end {
		return // another replica was first, and Reached compares the two
	}
	l.name, l.partition = r.Name, broker.TopicPartition{Topic: p.Topic, Partition: p.Index}
	l.end, l.wasPlain = b.LastOffset()+1, l.wasPlain || !p.Compacted
	if b.IsTransactional() && !g.dropped {
		w.judgeTransactional(l, b)
	}
	if b.IsControl() {
		commit, _ := b.Marker()
		l.endTransaction(b.ProducerID(), commit)
		return
	}
	var transaction *openTransaction
	if b.IsTransactional() {
		transaction = l.begin(b.ProducerID())
		transaction.epoch = b.ProducerEpoch()
	}
	if l.wasPlain {
		return
	}
	w.eachRecord(r, b, func(record broker.ObservedRecord) {
		l.add(record, transaction)
		if p.Topic == transactionTopic {
			w.logTransaction(record)
		}
	})
}

func (l *ledger) begin(producerID int64) *openTransaction {
	if l.open[producerID] == nil {
		l.open[producerID] = &openTransaction{}
	}
	return l.open[producerID]
}

func (l *ledger) add(record broker.ObservedRecord, transaction *openTransaction) {
	r := new(summarize(record))
	l.records = append(l.records, r)
	if record.Key != nil {
		if l.keys[string(record.Key)] == nil {
			key := &ledgerKey{text: string(record.Key), deletedAt: -1}
			l.keys[key.text] = key
		}
		r.key = l.keys[string(record.Key)]
	}
	if transaction == nil {
		r.commit()
		return
	}
	r.undecided = true
	transaction.records = append(transaction.records, r)
}

func (l *ledger) endTransaction(producerID int64, commit bool) {
	for _, r := range l.begin(producerID).records {
		r.undecided = false
		if commit {
			r.commit()
		}
	}
	delete(l.open, producerID)
}

func (r *ledgerRecord) commit() {
	key := r.key
	if key == nil {
		return
	}
	if key.latest == nil || key.latest.offset < r.offset {
		key.latest = r
	}
	if r.tombstone {
		key.deletedAt = max(key.deletedAt, r.offset)
	}
}

// needed is true of a record that no compaction may remove.
func (r *ledgerRecord) needed() bool {
	return r.undecided || r.key != nil && r.key.latest == r && !r.tombstone
}

func (w *watcher) Compacted(r broker.ObservedReplica, from, to int64, kept iter.Seq[broker.ObservedBatch]) {
	l := &w.group(r.Group).ledger
	l.cleaned = true
	if l.wasPlain || from >= to {
		return
	}
	position := func(offset int64) int {
		return sort.Search(len(l.records), func(i int) bool { return l.records[i].offset >= offset })
	}
	written := l.records[position(from):position(to)]
	// passOver takes the records before an offset as removed.
	passOver := func(offset int64) {
		for ; len(written) > 0 && written[0].offset < offset; written = written[1:] {
			if written[0].needed() {
				w.fail("Compaction keeps each key's latest committed value, and all that is undecided.",
					"node %d compacted away offset %d of %s", r.Node, written[0].offset, r.Name)
			}
		}
	}
	visit := func(record broker.ObservedRecord) {
		if record.Offset < from {
			return
		}
		passOver(record.Offset)
		if len(written) == 0 || !written[0].equals(summarize(record)) {
			w.fail("Compaction changes no record that it keeps.",
				"after compaction, node %d has another record at offset %d of %s", r.Node, record.Offset, r.Name)
			return
		}
		written = written[1:]
	}
	for b := range kept {
		if !b.IsControl() {
			w.eachRecord(r, b, visit)
		}
	}
	passOver(to)
}

func (r *ledgerRecord) equals(other ledgerRecord) bool {
	return r.offset == other.offset && r.value == other.value && r.rest == other.rest && r.tombstone == other.tombstone
}

// heldKey is a key's committed record, or the one that is pending for a producer.
type heldKey struct {
	key        string
	pendingFor int64
}

// replayed is what a coordinator should hold, with a hash of each value.
func (l *ledger) replayed() map[heldKey]uint64 {
	state := map[heldKey]uint64{}
	for text, key := range l.keys {
		if key.latest != nil && !key.latest.tombstone && inKafkaFormat(text) {
			state[heldKey{text, -1}] = key.latest.value
		}
	}
	for producerID, transaction := range l.open {
		for _, r := range transaction.records {
			if r.offset > r.key.deletedAt {
				state[heldKey{r.key.text, producerID}] = r.value
			}
		}
	}
	return state
}

// inKafkaFormat goes by the version that starts a coordinator's key.
func inKafkaFormat(key string) bool { return key < "\x00\x03" }

func (w *watcher) Coordinates(r broker.ObservedReplica, term uint64, end int64, state broker.ObservedCoordinator) {
	const period = 500 * time.Millisecond
	l := &w.group(r.Group).ledger
	due := term != l.looked.term || end != l.looked.end && w.now() >= l.looked.at+period
	if !due || end != l.end || l.wasPlain {
		return
	}
	l.looked.term, l.looked.end, l.looked.at = term, end, w.now()
	want := l.replayed()
	var differing []string
	for held := range state.Held() {
		key := heldKey{string(held.Key), held.PendingFor}
		if value, logged := want[key]; !held.Changing && (!logged || value != xxhash.Sum64(held.Value)) {
			differing = append(differing, key.key)
		}
		delete(want, key)
	}
	for key := range want {
		differing = append(differing, key.key)
	}
	if len(differing) > 0 {
		w.fail("A coordinator's live state equals a replay of its log.",
			"the coordinator of %s on node %d differs from its log up to offset %d, in the key %q",
			r.Name, r.Node, end, slices.Min(differing))
	}
}
