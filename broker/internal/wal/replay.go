package wal

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// Replay passes visit the payload of each frame in the files from first on. It
// reports whether the log ended in a torn write.
//
// A frame is begun only after the one before it is synced. So a bad frame with
// another after it was once whole, and is damage; a bad last frame is taken for
// a torn write. With syncs off that reasoning fails, and the log just ends at
// its first bad frame.
func Replay(dir *datadir.Dir, first uint64, synced bool, visit func(payload []byte) error) (torn bool, err error) {
	numbers, err := dir.Numbered(fileKind)
	if err != nil {
		return false, err
	}
	last := first
	if len(numbers) > 0 {
		last = max(last, numbers[len(numbers)-1])
	}
	var tornAt string
	for number := first; number <= last; number++ {
		name := dir.NumberedName(fileKind, number)
		file, err := datadir.ReadAll(dir.Disk(), name)
		if err != nil {
			return false, err
		}
		salt, offset := saltOf(name), 0
		for tornAt == "" && offset < len(file) {
			payload, ok := payloadAt(file, salt, offset)
			if !ok {
				break
			}
			if err := visit(payload); err != nil {
				return false, fmt.Errorf("%s at byte %d: %w", name, offset, err)
			}
			offset += headerSize + len(payload)
		}
		followed := tornAt != "" && len(file) > 0
		if tornAt == "" && offset < len(file) {
			tornAt = fmt.Sprintf("%s at byte %d", name, offset)
			followed = hasHeaderAfter(file, salt, offset)
		}
		if followed && synced {
			return false, fmt.Errorf("%w: bad frame in %s", datadir.ErrDamaged, tornAt)
		}
	}
	return tornAt != "", nil
}
