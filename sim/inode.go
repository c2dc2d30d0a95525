package sim

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
)

const (
	sectorSize = 512
	nowhere    = math.MaxInt
)

// inode is a file twice over: as reads see it, and as a power cut leaves it
// at worst. Flushes lead from the second to the first.
type inode struct {
	id          uint64
	durableName string
	cache       []byte
	platter     []byte
	// stale says that a failed sync left cache and platter different for good.
	stale  bool
	rotted bool

	buffers  *fileBuffers
	handles  int
	unlinked bool // so that it takes up no space
	deleted  bool // durably, so that no power cut brings it back

	dirty    []span // sectors written since the last flush began
	cut      int    // the least size truncated to since then
	lowest   int    // the least offset written since then
	sizes    []int  // the sizes it has grown through since then
	flushing []*flush

	lastSynced int  // where the writes of the latest sync begin
	torn       bool // a power cut has lost some of what was written after them
}

// span is the bytes from start up to end.
type span struct{ start, end int }

// flush is a copy of what was dirty when a sync began, so that later writes
// gain nothing from that sync.
type flush struct {
	cut, lowest, size int
	sizes             []int
	spans             []span
	data              []byte
	done, failed      bool
}

func (f *inode) write(p []byte, offset int) {
	if len(p) == 0 {
		return
	}
	f.unshareFrom(offset)
	end := offset + len(p)
	if end > len(f.cache) {
		f.reserve(end)
		clear(f.cache[len(f.cache):max(offset, len(f.cache))])
		f.cache, f.sizes = f.cache[:end], append(f.sizes, end)
	}
	copy(f.cache[offset:], p)
	f.lowest = min(f.lowest, offset)
	s := span{offset / sectorSize * sectorSize, (end + sectorSize - 1) / sectorSize * sectorSize}
	if n := len(f.dirty) - 1; n >= 0 && s.start <= f.dirty[n].end && f.dirty[n].start <= s.end {
		f.dirty[n] = span{min(s.start, f.dirty[n].start), max(s.end, f.dirty[n].end)}
	} else {
		f.dirty = append(f.dirty, s)
	}
}

// shared reports whether platter is a view of cache, as is enough for a file
// that only grows.
func (f *inode) shared() bool {
	return len(f.platter) > 0 && len(f.cache) > 0 && &f.platter[0] == &f.cache[0]
}

// reserve gives cache the capacity for size bytes.
func (f *inode) reserve(size int) {
	if size <= cap(f.cache) {
		return
	}
	larger := append(f.buffers.take(size), f.cache...)
	if f.shared() {
		f.platter = slices.Clip(larger[:len(f.platter)])
	}
	f.buffers.give(f.cache)
	f.cache = larger
}

// releaseIfUnreachable recycles the contents once nothing can read them again.
func (f *inode) releaseIfUnreachable() {
	if f.deleted && f.handles == 0 && len(f.flushing) == 0 {
		f.buffers.give(f.cache)
		f.cache, f.platter = nil, nil
	}
}

// unshareFrom lets either copy be changed at and after offset.
func (f *inode) unshareFrom(offset int) {
	if offset < len(f.platter) && f.shared() {
		f.platter = slices.Clone(f.platter)
	}
}

func (f *inode) truncate(size int) {
	f.unshareFrom(size)
	if size < len(f.cache) {
		f.cut = min(f.cut, size)
	}
	f.reserve(size)
	f.cache = resize(f.cache, size)
}

// stableSize is the length of the durable bytes that no truncation threatens.
func (f *inode) stableSize() int {
	size := min(len(f.platter), len(f.cache), f.cut)
	for _, x := range f.flushing {
		size = min(size, x.cut)
	}
	return size
}

// beginFlush moves the dirty sectors into x, and reuses its storage.
func (f *inode) beginFlush(x *flush) {
	x.sizes, f.sizes = f.sizes, x.sizes[:0]
	*x = flush{cut: f.cut, lowest: f.lowest, size: len(f.cache), sizes: x.sizes, spans: x.spans[:0], data: x.data[:0]}
	for _, s := range f.dirty {
		if s.end = min(s.end, len(f.cache)); s.start < s.end {
			x.spans = append(x.spans, s)
			x.data = append(x.data, f.cache[s.start:s.end]...)
		}
	}
	f.dirty, f.cut, f.lowest = f.dirty[:0], nowhere, nowhere
	f.flushing = append(f.flushing, x)
}

// finishFlush stores x, after the flushes that began before it.
func (f *inode) finishFlush(x *flush) {
	n, lowest := slices.Index(f.flushing, x)+1, nowhere
	storesAll := n == len(f.flushing) && len(f.dirty) == 0 && f.cut == nowhere && x.size == len(f.cache) && !f.stale
	if storesAll {
		f.platter = slices.Clip(f.cache)
	}
	for _, x := range f.flushing[:n] {
		if !storesAll {
			f.store(x)
		}
		x.done, lowest = true, min(lowest, x.lowest)
	}
	if lowest != nowhere {
		f.lastSynced, f.torn = lowest, false
	}
	f.flushing = slices.Delete(f.flushing, 0, n)
}

func (f *inode) store(x *flush) {
	f.unshareFrom(0)
	f.platter = resize(resize(f.platter, min(x.cut, len(f.platter))), x.size)
	data := x.data
	for _, s := range x.spans {
		data = data[copy(f.platter[s.start:s.end], data):]
	}
}

// failFlushes stores part of each flush under way, and forgets the rest.
func (f *inode) failFlushes(random *rand.Rand) {
	for _, x := range f.flushing {
		if !f.tear(x, random) {
			f.cut = min(f.cut, x.cut) // metadata is journalled, so the next sync retries it
		}
		x.done, x.failed, f.stale = true, true, true
	}
	if f.cut < len(f.cache) {
		f.dirty = append(f.dirty, span{f.cut / sectorSize * sectorSize, len(f.cache)})
	}
	f.flushing = nil
}

func (f *inode) powerOff(random *rand.Rand) {
	if len(f.dirty) > 0 || f.cut != nowhere || len(f.cache) != len(f.platter) {
		f.beginFlush(&flush{})
	}
	for _, x := range f.flushing {
		f.tear(x, random)
	}
	f.flushing = nil
	f.torn = f.torn || !bytes.Equal(f.cache, f.platter)
	f.cache, f.stale = f.platter, false
	f.platter = slices.Clip(f.platter)
}

// tear stores any subset of a flush's sectors and changes of size, and reports
// whether its truncation was among them. Sectors that the size covers but that
// were never stored read as zeros.
func (f *inode) tear(x *flush, random *rand.Rand) (truncated bool) {
	f.unshareFrom(0)
	if truncated = x.cut < len(f.platter) && random.IntN(2) == 0; truncated {
		f.platter = f.platter[:x.cut]
	}
	if old := len(f.platter); x.size > old {
		size := x.size
		switch style := random.IntN(5); {
		case style == 0:
			size = old
		case style == 1:
			size = (old + random.IntN(x.size-old)) / sectorSize * sectorSize
		case style == 2 && len(x.sizes) > 0:
			size = min(size, x.sizes[random.IntN(len(x.sizes))])
		}
		f.platter = resize(f.platter, max(old, size))
	}
	keep, data := survival(random, (len(x.data)+sectorSize-1)/sectorSize), x.data
	for _, s := range x.spans {
		for at := s.start; at < s.end; at += sectorSize {
			n := min(sectorSize, s.end-at)
			if keep() && at < len(f.platter) {
				copy(f.platter[at:], data[:n])
			}
			data = data[n:]
		}
	}
	return truncated
}

// resize cuts b, or extends it with zeros.
func resize(b []byte, size int) []byte {
	old := len(b)
	switch {
	case size <= old:
		return b[:size]
	case size > cap(b):
		return append(make([]byte, 0, max(size, 2*cap(b), sectorSize)), b...)[:size]
	}
	b = b[:size]
	clear(b[old:])
	return b
}
