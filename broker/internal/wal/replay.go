package wal

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// Visitor is shown what a log holds, in order.
type Visitor interface {
	// Records is given the records of an intact frame.
	Records(records []byte) error
	// Lost is given the summary of a frame that was synced and is now damaged.
	Lost(summary []byte, damage error) error
}

// Replay reads the files from first on, and reports whether the log ended in a
// torn write.
//
// Nothing is written after a frame until it is synced, and its receipt is
// written before anyone is told of that. So a bad frame with anything after it
// was once whole, and is damage; a bad frame at the very end is a torn write.
// With syncs off that reasoning fails, and the log just ends at its first bad frame.
func Replay(dir *datadir.Dir, first uint64, synced bool, visitor Visitor) (torn bool, err error) {
	numbers, err := dir.Numbered(fileKind)
	if err != nil {
		return false, err
	}
	last := first
	if len(numbers) > 0 {
		last = max(last, numbers[len(numbers)-1])
	}
	var badEnd error
	for number := first; number <= last; number++ {
		name := dir.NumberedName(fileKind, number)
		file, err := datadir.ReadAll(dir.Disk(), name)
		switch {
		case err != nil:
		case badEnd == nil:
			badEnd, err = replayFile(name, contents{file, saltOf(name)}, synced, visitor)
		case synced && len(file) > 0:
			err = badEnd
		}
		if err != nil {
			return false, err
		}
	}
	return badEnd != nil, nil
}

// replayFile returns as badEnd a bad frame that nothing in the file follows.
func replayFile(name string, file contents, synced bool, visitor Visitor) (badEnd, err error) {
	for offset := 0; offset < len(file.bytes); {
		records, next, intact := file.recordsAt(offset)
		if intact {
			if offset == 0 {
				file.assertFollowed(offset)
			}
			err = visitor.Records(records)
		} else {
			damage := fmt.Errorf("%w: bad frame in %s at byte %d", datadir.ErrDamaged, name, offset)
			if !synced {
				return damage, nil
			}
			if !file.wasSynced(offset) {
				file.assertTorn(offset)
				return damage, nil
			}
			summary, after, summarized := file.receiptFor(offset)
			if !summarized {
				return nil, damage
			}
			next, err = after, visitor.Lost(summary, damage)
		}
		if err != nil {
			return nil, fmt.Errorf("%s at byte %d: %w", name, offset, err)
		}
		offset = next
	}
	return nil, nil
}

// SummaryAt returns the summary of the frame that holds a byte of an intact
// file, if the frame has a receipt.
func SummaryAt(name string, file []byte, at int) ([]byte, bool) {
	c := contents{file, saltOf(name)}
	for offset := 0; offset < len(file); {
		_, next, ok := c.recordsAt(offset)
		if !ok {
			break
		}
		if at < next {
			summary, _, ok := c.receiptFor(offset)
			return summary, ok
		}
		offset = next
	}
	return nil, false
}
