package sim

import (
	"errors"
	"math"
	"time"
)

// SetCapacity gives the disk a size, which processes can then ask for. Without
// one it holds any amount.
func (d *Disk) SetCapacity(bytes int64) { d.capacity = bytes }

// Used is the size of all files that have a name.
func (d *Disk) Used() int64 { return d.used }

// Fill leaves no free space for a duration, whatever is deleted meanwhile.
// Creating a file fails with ENOSPC, and so does a write that grows one, after
// writing part of its bytes.
func (d *Disk) Fill(duration time.Duration) {
	d.extend(&d.fullUntil, duration)
	d.machine.trace("disk-full", "for", duration)
}

// Squeeze leaves only some bytes free for a duration, as if another program had
// taken the rest. Unlike with Fill, deleting a file makes room.
func (d *Disk) Squeeze(duration time.Duration, free int64) {
	if !d.within(d.squeezedUntil) || d.used+free < d.squeezedTo {
		d.squeezedTo = d.used + free
	}
	d.extend(&d.squeezedUntil, duration)
	d.machine.trace("disk-full", "for", duration, "free", free)
}

func (d *Disk) free() int64 {
	if d.within(d.fullUntil) {
		return 0
	}
	limit := int64(math.MaxInt64)
	if d.capacity > 0 {
		limit = d.capacity
	}
	if d.within(d.squeezedUntil) {
		limit = min(limit, d.squeezedTo)
	}
	return max(limit-d.used, 0)
}

// resized accounts for a file whose size was before.
func (d *Disk) resized(f *inode, before int) {
	if !f.unlinked {
		d.used += int64(len(f.cache) - before)
	}
}

func (d *Disk) unlink(f *inode) {
	f.unlinked = true
	d.used -= int64(len(f.cache))
}

// Space is part of host.SpaceMeter.
func (p *folder) Space() (free, total int64, err error) {
	d := p.machine.Disk()
	if d.capacity == 0 {
		return 0, 0, errors.ErrUnsupported
	}
	return d.free(), d.capacity, nil
}
