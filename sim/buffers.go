package sim

import "math/bits"

// fileBuffers recycles the memory of deleted files. A run makes thousands, and
// fresh memory misses the processor's cache. Buffers are kept by the power of
// two that their capacity reaches.
type fileBuffers [bits.UintSize][][]byte

// take returns an empty buffer with room for size bytes.
func (b *fileBuffers) take(size int) []byte {
	class := bits.Len(uint(max(size, sectorSize) - 1))
	free := b[class]
	if len(free) == 0 {
		return make([]byte, 0, 1<<class)
	}
	b[class] = free[:len(free)-1]
	return free[len(free)-1][:0]
}

func (b *fileBuffers) give(buf []byte) {
	if cap(buf) >= sectorSize {
		class := bits.Len(uint(cap(buf))) - 1
		b[class] = append(b[class], buf)
	}
}
