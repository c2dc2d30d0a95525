package datadir

import "slices"

// keptScratchBytes is the largest buffer that a Dir keeps for reuse.
const keptScratchBytes = 4 << 20

// Borrow returns a buffer of size bytes, with any contents. The files of a
// node share these, so that an idle partition holds none.
func (d *Dir) Borrow(size int) []byte {
	var buf []byte
	if n := len(d.scratch); n > 0 {
		buf, d.scratch = d.scratch[n-1], d.scratch[:n-1]
	}
	return slices.Grow(buf, size)[:size]
}

// Return gives back what Borrow lent.
func (d *Dir) Return(buf []byte) {
	if cap(buf) <= keptScratchBytes {
		d.scratch = append(d.scratch, buf[:0])
	}
}
