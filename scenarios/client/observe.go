package client

import "github.com/twmb/franz-go/pkg/kmsg"

// RecordsOf decodes a batch that another client sent.
func RecordsOf(batch *kmsg.RecordBatch) ([]Record, error) { return appendRecords(nil, batch) }

// VisibleRecords is what any consumer must make of one partition's part of a
// response to a fetch at an offset: the records, and the offset to fetch next.
func VisibleRecords(p *kmsg.FetchResponseTopicPartition, from int64) (records []Record, next int64, err error) {
	s, err := scanBatches(p.RecordBatches, from, p.AbortedTransactions)
	return s.records, s.next, err
}
