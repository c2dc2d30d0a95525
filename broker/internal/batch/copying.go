package batch

// Go cannot interrupt a copy, or the clearing that append does, and a garbage
// collection that starts meanwhile stops every thread until it ends. Records can
// come to tens of megabytes, so they are moved with these.

const pieceBytes = 256 << 10

// withRoom is slices.Grow, to exactly that size if it must allocate.
func withRoom(p []byte, more int) []byte {
	if more <= cap(p)-len(p) {
		return p
	}
	return appendInPieces(make([]byte, 0, len(p)+more), p)
}

func appendInPieces(dst, p []byte) []byte {
	for len(p) > pieceBytes {
		dst, p = appendPiece(dst, p[:pieceBytes]), p[pieceBytes:]
	}
	return append(dst, p...)
}

// appendPiece is a real call, because that is where a goroutine can be stopped.
//
//go:noinline
func appendPiece(dst, piece []byte) []byte { return append(dst, piece...) }
