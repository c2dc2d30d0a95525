package partlog

import "github.com/oncesim/oncesim/broker/internal/assert"

// assertSound holds between calls. It takes a step for each segment.
func (l *Log) assertSound() {
	assert.That(0 <= l.start && l.start <= l.end, "a log starts before it ends")
	var next int64
	for _, s := range l.segments {
		assert.That(next <= s.Base && s.Base < s.Next, "segments are in order, and none is empty")
		assert.That(0 < s.Bytes && s.Bytes <= s.file.Size(), "a segment's file holds its batches")
		assert.That(s == l.Active() || !s.file.IsOpen(), "only the active segment stays open")
		next = s.Next
	}
	assert.That(next <= l.end, "no segment reaches past the end of the log")
	if s := l.Active(); s != nil {
		assert.That(s.Next == l.end && s.Bytes == s.file.Size(), "the active segment ends where the log does")
	}
	assert.That(len(l.loaded) <= len(l.segments), "only a segment of the log has its footer in memory")
}

// assertDescribes checks a footer before it is written.
func (f *footer) assertDescribes(s *Segment) {
	assert.That(len(f.chunks) > 0 && f.chunks[0].offset == s.Base, "an index starts with its segment")
	last, newest := chunk{offset: -1, position: -1}, int64(-1)
	for _, c := range f.chunks {
		assert.That(c.offset > last.offset && c.position > last.position, "an index rises")
		last, newest = c, max(newest, c.maxTimestamp)
	}
	assert.That(last.offset < s.Next && last.position < s.Bytes, "an index ends within its segment")
	assert.That(newest == s.MaxTimestamp, "a segment and its index agree on the greatest timestamp")
	marker, first := s.Base-1, Never
	for _, a := range f.aborted {
		assert.That(a.MarkerOffset > marker && a.MarkerOffset < s.Next, "aborts are listed in their markers' order")
		assert.That(a.FirstOffset < a.MarkerOffset, "an aborted transaction begins before its marker")
		marker, first = a.MarkerOffset, min(first, a.FirstOffset)
	}
	assert.That(first == s.firstAborted, "a segment knows where its earliest aborted transaction began")
}

// assertWindow checks the chunks that a scan is about to read at once.
func assertWindow(chunks []chunk, window int64) {
	span := chunks[len(chunks)-1].position - chunks[0].position
	assert.That(span == 0 || span < window, "a scan reads one window at a time")
}

// assertFew bounds what a search by time copies: the batches at the two ends, and one between.
func (s *Search) assertFew() { assert.That(len(s.batches) <= 3, "a search by time opens few batches") }

// HoldsFileOpen reports whether the log has a descriptor, which is that of its active segment.
func (l *Log) HoldsFileOpen() bool { return l.active != nil && l.Active().file.IsOpen() }
