package batch

import (
	"errors"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Rules is what a topic demands of a batch. A limit of zero is no limit.
type Rules struct {
	// RequireKeys refuses null keys, as a compacted topic does.
	RequireKeys bool
	// MaxBytes bounds the batch as it was sent.
	MaxBytes int
	// MaxDecompressedBytes bounds what compressed records expand to.
	MaxDecompressedBytes int
	// Times, if set, bounds the records' timestamps.
	Times *Window
	// Blame, if set, is told of each record that is wrong, by its place in the batch.
	Blame func(index int32, reason string)
}

// Window is the times around Now, in milliseconds. Before and After may be as large as math.MaxInt64.
type Window struct{ Now, Before, After int64 }

func (w *Window) excludes(timestamp int64) bool {
	const none = -1
	if w == nil || timestamp == none {
		return false
	}
	// The distance between two int64s always fits a uint64.
	if timestamp > w.Now {
		return uint64(timestamp-w.Now) > uint64(w.After)
	}
	return uint64(w.Now-timestamp) > uint64(w.Before)
}

// Validate checks the bytes that a Produce request holds for one partition.
// The result aliases them, unless the header's greatest timestamp was wrong:
// like Kafka, Validate corrects that, in a copy.
func Validate(records []byte, rules Rules, open Opener) (Batch, *kerr.Error) {
	if len(records) == 0 || len(records) > magicAt && records[magicAt] != magic {
		return nil, kerr.InvalidRecord
	}
	b, rest, ok := Cut(records)
	switch {
	case !ok:
		return nil, kerr.CorruptMessage
	case len(rest) > 0:
		return nil, kerr.InvalidRecord
	case rules.MaxBytes > 0 && len(b) > rules.MaxBytes:
		return nil, kerr.MessageTooLarge
	case uint32(b.int32(crcAt)) != b.checksum():
		return nil, kerr.CorruptMessage
	}
	if refusal := validateHeader(b); refusal != nil {
		return nil, refusal
	}
	newest, refusal := validateRecords(b, rules, open)
	if refusal != nil {
		return nil, refusal
	}
	if newest != b.MaxTimestamp() {
		b = slices.Clone(b)
		b.setInt64(maxTimestampAt, newest)
		b.seal()
	}
	return b, nil
}

func validateHeader(b Batch) *kerr.Error {
	_, hasHorizon := b.DeleteHorizon()
	idempotent := b.ProducerID() >= 0
	switch {
	case b.Codec() > Zstd:
		return kerr.UnsupportedCompressionType
	case b.HasLogAppendTime():
		return kerr.InvalidTimestamp
	case b.IsControl(), hasHorizon, // Only the broker writes these.
		b.BaseOffset() != 0,
		b.Count() <= 0,
		b.LastOffset() != int64(b.Count()-1),
		idempotent && (b.BaseSequence() < 0 || b.ProducerEpoch() < 0),
		!idempotent && b.IsTransactional():
		return kerr.InvalidRecord
	}
	return nil
}

func validateRecords(b Batch, rules Rules, open Opener) (newest int64, refusal *kerr.Error) {
	limit := rules.MaxDecompressedBytes
	if limit <= 0 {
		limit = math.MaxInt32
	}
	newest = -1
	next := int64(0)
	err := open(b, limit, func(o Opened) error {
		return o.Each(func(r Record) {
			if code, reason := rules.objection(r, next); code != nil {
				if refusal != kerr.InvalidTimestamp { // as in Kafka, this one prevails
					refusal = code
				}
				if rules.Blame != nil {
					rules.Blame(int32(next), reason)
				}
			}
			next, newest = next+1, max(newest, r.Timestamp)
		})
	})
	switch {
	case errors.Is(err, ErrTooLarge):
		return 0, kerr.MessageTooLarge
	case err != nil:
		return 0, kerr.InvalidRecord
	}
	return newest, refusal
}

// objection says what is wrong with the record at an index of its batch, if anything.
func (rules Rules) objection(r Record, index int64) (*kerr.Error, string) {
	switch {
	case r.Key == nil && rules.RequireKeys:
		return kerr.InvalidRecord, "a compacted topic takes no record without a key"
	case rules.Times.excludes(r.Timestamp):
		return kerr.InvalidTimestamp, "the timestamp is beyond message.timestamp.before.max.ms or after.max.ms"
	case r.Offset != index:
		return kerr.InvalidRecord, "the record's offset delta is not its place in the batch"
	}
	return nil, ""
}
