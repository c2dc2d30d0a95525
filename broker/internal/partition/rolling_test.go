package partition

import (
	"strings"
	"testing"
)

func TestFullFilesAreNotCompactedUntilTheirSegmentCloses(t *testing.T) {
	const mebibyte = 1 << 20
	r := newReplica(t, 1, Config{Compact: true, SegmentBytes: 10 * mebibyte})
	record := "k=" + strings.Repeat("v", 3*mebibyte)
	for range 3 {
		r.put(record)
	}
	check(r.Compact(0))
	expect(t, "sealed files and what is cleaned", [2]int64{int64(len(r.log.Sealed())), r.CleanedTo()}, [2]int64{1, 0})
	r.put(record)
	for more := true; more; more = r.Compacting() {
		check(r.Compact(0))
	}
	expect(t, "cleaned once the segment is full", r.CleanedTo(), 3)
}
