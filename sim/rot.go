package sim

import "slices"

// RotOptions narrows what Rot may damage. Any function may be nil.
type RotOptions struct {
	// Only picks the files that may be damaged.
	Only func(name string) bool
	// SpareTail picks the files in which the writes of the latest sync are
	// left alone, if a power cut has lost something that was written after them.
	SpareTail func(name string) bool
	// Fresh aims near the end of the file that was synced last. A program is
	// most likely to take damage there for a torn write.
	Fresh bool
	// Allow may refuse a byte, and another is then drawn. The first that it allows is damaged.
	Allow func(name string, offset int64) bool
}

// rotDraws is how many bytes Allow is asked about.
const rotDraws = 32

// Rot flips one bit of a durable byte, which reads show at once. It reports
// false if it found no byte that qualifies.
//
// Decay takes far longer than the page cache holds a write, so the file's
// unsynced writes are stored first.
func (d *Disk) Rot(options RotOptions) (name string, offset int64, ok bool) {
	span := func(name string) int {
		if options.Only != nil && !options.Only(name) {
			return 0
		}
		f := d.files[name]
		if options.Fresh && f != d.lastSynced {
			return 0
		}
		if f.torn && options.SpareTail != nil && options.SpareTail(name) {
			return min(f.stableSize(), f.lastSynced)
		}
		return f.stableSize()
	}
	names := slices.DeleteFunc(d.Names(), func(name string) bool { return span(name) == 0 })
	for draws := 0; draws < rotDraws && len(names) > 0; draws++ {
		name = names[d.random.IntN(len(names))]
		end := span(name)
		reach := end
		if options.Fresh {
			reach = min(end, 64<<d.random.IntN(5))
		}
		at := end - 1 - d.random.IntN(reach)
		if options.Allow != nil && !options.Allow(name, int64(at)) {
			continue
		}
		d.RotAt(name, at)
		return name, int64(at), true
	}
	return "", 0, false
}

// RotAt is Rot for a byte that the caller has chosen.
func (d *Disk) RotAt(name string, offset int) {
	f := d.files[name]
	f.cache[offset] ^= 1 << d.random.IntN(8)
	f.platter, f.rotted = slices.Clone(f.cache), true
	d.machine.trace("disk-rot", "file", name, "offset", offset)
}

// Cut takes the end of a file away for good, as the repair of a file system may.
func (d *Disk) Cut(name string, size int) {
	f := d.files[name]
	before := len(f.cache)
	f.truncate(size)
	f.platter = slices.Clone(f.cache)
	d.resized(f, before)
	d.machine.trace("disk-cut", "file", name, "size", size)
}

// Rotted reports whether Rot has damaged the file that now has a name.
func (d *Disk) Rotted(name string) bool {
	f := d.files[name]
	return f != nil && f.rotted
}
