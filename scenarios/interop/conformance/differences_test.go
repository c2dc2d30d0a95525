package conformance

import (
	"math"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// difference is a known way in which our answer is not Kafka's. Its name is a
// row of docs/protocol.md.
type difference struct {
	name string
	// request is a regular expression.
	request string
	// kafka and ours are the words in which the outcomes differ.
	kafka, ours string
	// lasting is set if the brokers' states differ afterwards. That ends the
	// comparison. Otherwise the rest of the outcomes must be equal.
	lasting bool
}

func (d difference) explains(theirs, ours step) bool {
	if theirs.request != ours.request || !regexp.MustCompile(d.request).MatchString(ours.request) {
		return false
	}
	if d.lasting {
		return strings.Contains(theirs.outcome, d.kafka) && strings.Contains(ours.outcome, d.ours)
	}
	return strings.Replace(theirs.outcome, d.kafka, d.ours, 1) == ours.outcome
}

const (
	// Kafka takes any sequence from a producer it does not know, so a second batch
	// can overtake a first that was turned away (KAFKA-15591). We refuse it.
	firstSequence = "First sequence"
	// A group that only ever held offsets, and holds none now, has no record in
	// the log. Kafka keeps it in memory until its next sweep or failover.
	groupWithoutRecords = "A group with nothing left"
	// Kafka checks the writes of many producers in one request to the coordinator,
	// and words every refusal for the version of one of them. Alone, it agrees with us.
	refusalWording = "A write that was not added"
	// Kafka remembers the lowest sequence that ever awaited its check, even if that
	// batch was a duplicate or was refused, and then turns the correct one away.
	staleBatch = "A write after a stale one"
	// Version 1 leaves the epoch alone, so the epoch before it cannot be a retry of
	// that ending. Kafka takes it for one, and reports the later transaction's outcome.
	retryAcrossVersions = "A late EndTxn after a change of version"
	// In Kafka a heartbeat that is fenced for its instance id leaves a trace: when the
	// rightful Streams member returns, it gets its tasks only in the next epoch.
	returnAfterFencing = "A static member that returns"
)

var differences = []difference{
	{name: firstSequence, request: `^Produce .* sequence=[^0].*\(its first\)`, kafka: "NONE", ours: "OUT_OF_ORDER_SEQUENCE_NUMBER", lasting: true},
	{name: staleBatch, request: `^Produce .*\(after a stale one\)`, kafka: "OUT_OF_ORDER_SEQUENCE_NUMBER", ours: "NONE", lasting: true},
	{name: retryAcrossVersions, request: `^EndTxn v5 .*\(after version 1\)`, kafka: "NONE", ours: "PRODUCER_FENCED", lasting: true},
	{name: retryAcrossVersions, request: `^EndTxn v5 .*\(after version 1\)`, kafka: "INVALID_TXN_STATE", ours: "PRODUCER_FENCED", lasting: true},
	{
		name: returnAfterFencing, request: `^StreamsGroupHeartbeat .*\(back after a fenced heartbeat\)`,
		kafka: "assigned=0", ours: "assigned=2", lasting: true,
	},

	{name: groupWithoutRecords, request: `^offsets .*\(never joined\)`, kafka: "-1, group Empty", ours: "-1, group Dead"},
	{name: groupWithoutRecords, request: `^(DeleteGroups|OffsetDelete) .*\(never joined\)`, kafka: "NONE", ours: "GROUP_ID_NOT_FOUND"},
	{name: groupWithoutRecords, request: `OffsetCommit .*\(never joined\)`, kafka: "UNKNOWN_MEMBER_ID", ours: "ILLEGAL_GENERATION"},

	{name: refusalWording, request: `^(Produce v[79]|TxnOffsetCommit v3) `, kafka: "TRANSACTION_ABORTABLE", ours: "INVALID_TXN_STATE"},
	{name: refusalWording, request: `^(Produce v11|TxnOffsetCommit v4) `, kafka: "INVALID_TXN_STATE", ours: "TRANSACTION_ABORTABLE"},
}

// writes follows one producer on one partition, so that a difference is excused
// only where its cause is present.
type writes struct {
	lastOffset int64
	// stale is the lowest sequence of a transactional batch that was not appended,
	// since the last that was.
	stale int32
}

// note takes in an answer, and returns the causes that were present before it.
func (w *writes) note(b kmsg.RecordBatch, answer kmsg.ProduceResponseTopicPartition) (causes string) {
	if w.lastOffset < 0 {
		causes += " (its first)"
	}
	if w.stale < b.FirstSequence {
		causes += " (after a stale one)"
	}
	appended := answer.ErrorCode == 0 && answer.BaseOffset > w.lastOffset
	if appended {
		w.lastOffset = answer.BaseOffset
	}
	if b.Attributes&transactionalBit != 0 {
		if w.stale = min(w.stale, b.FirstSequence); appended {
			w.stale = math.MaxInt32
		}
	}
	return causes
}
