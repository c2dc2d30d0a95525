package model

// LogEnd is the state of the log model: the least that the end of a partition
// can be. Markers and unacknowledged appends may have taken it further.
type LogEnd int64

// A Span is the offsets [Start, End) that an acknowledged append took. A read
// of the high watermark is the empty span there.
type Span struct {
	Start, End int64
	// After is the end of the nearest span below this one. That span must
	// come first anyway, and saying so spares a search.
	After int64
}

// Take places a span at or beyond the end of the log.
func (e LogEnd) Take(s Span) (LogEnd, bool) {
	return LogEnd(s.End), s.After <= int64(e) && int64(e) <= s.Start
}
