package wal

import (
	"bytes"
	"encoding/binary"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// A file is a sequence of frames. A frame's header is the magic, its kind, the
// payload's length and checksum, and a checksum of those four.
const (
	magic      = "\xf3WA"
	headerSize = 16
	// fieldSize is that of a receipt's length, and startSize that of a frame's offset.
	fieldSize = 4
	startSize = 8
)

const (
	// kindRecords is one write, followed by one sync and then by a receipt. Its
	// payload is the records, and the length of the receipt.
	kindRecords = 'F'
	// kindReceipt shows that the frame before it was once whole. Its payload is
	// that frame's offset, and a summary of its records.
	kindReceipt = 'R'
	// kindBare is records with no receipt, as in format 1 and when syncs are off.
	kindBare = 'L'
)

// headerSum ties a header to its file and offset, so that neither stale blocks
// nor a client's record that looks like a frame can pass for one.
func headerSum(header []byte, fileSalt uint32, offset int64) uint32 {
	return datadir.Checksum(fileSalt^uint32(offset), header[:headerSize-4])
}

func saltOf(name string) uint32 { return datadir.Checksum(0, []byte(name)) }

// sealFrame fills in the header at the front of frame.
func sealFrame(frame []byte, kind byte, fileSalt uint32, offset int64) {
	copy(frame, magic)
	frame[len(magic)] = kind
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-headerSize))
	binary.BigEndian.PutUint32(frame[8:], datadir.Checksum(0, frame[headerSize:]))
	binary.BigEndian.PutUint32(frame[12:], headerSum(frame, fileSalt, offset))
}

// assertSealed checks, before a frame is written, that recovery will find its end.
func assertSealed(frame []byte, fileSalt uint32, offset int64) {
	assert.That(string(frame[:len(magic)]) == magic, "a frame starts with the magic")
	assert.That(int(binary.BigEndian.Uint32(frame[4:])) == len(frame)-headerSize, "a frame's header has its length")
	assert.That(binary.BigEndian.Uint32(frame[12:]) == headerSum(frame, fileSalt, offset), "a header fits its place")
}

// assertTorn checks the verdict that the log ends in a torn write at offset. It
// tries every later byte, which is affordable once in a recovery.
func (c contents) assertTorn(offset int) {
	if _, end, ok := c.headerAt(offset); ok {
		assert.That(end >= len(c.bytes), "nothing follows a torn write")
		return
	}
	for later := offset + 1; later < len(c.bytes); later++ {
		_, _, ok := c.headerAt(later)
		assert.That(!ok, "nothing follows a torn write")
	}
}

// assertFollowed tries on an intact frame the search that only damage needs, so
// that every recovery tests it.
func (c contents) assertFollowed(offset int) {
	_, end, _ := c.headerAt(offset)
	if _, _, followed := c.headerAt(end); followed {
		at, found := c.headerAfter(offset)
		assert.That(found && at <= end && c.wasSynced(offset), "the frame after a synced one is found")
	}
}

// contents is a file of the log, read whole.
type contents struct {
	bytes []byte
	salt  uint32
}

// headerAt reads the header at offset, if that is intact. The frame that it
// describes may end beyond the file.
func (c contents) headerAt(offset int) (kind byte, end int, ok bool) {
	rest := c.bytes[offset:]
	if len(rest) < headerSize || string(rest[:len(magic)]) != magic {
		return 0, 0, false
	}
	if binary.BigEndian.Uint32(rest[12:]) != headerSum(rest, c.salt, int64(offset)) {
		return 0, 0, false
	}
	return rest[len(magic)], offset + headerSize + int(binary.BigEndian.Uint32(rest[4:])), true
}

// frameAt reads the frame at offset, if all of it is intact.
func (c contents) frameAt(offset int) (kind byte, payload []byte, ok bool) {
	kind, end, ok := c.headerAt(offset)
	if !ok || end > len(c.bytes) {
		return 0, nil, false
	}
	payload = c.bytes[offset+headerSize : end]
	return kind, payload, binary.BigEndian.Uint32(c.bytes[offset+8:]) == datadir.Checksum(0, payload)
}

// recordsAt reads the records at offset, if they are intact, and says where the
// next ones begin. It steps over their receipt unread, since a power cut may
// have lost that and kept what follows.
func (c contents) recordsAt(offset int) (records []byte, next int, ok bool) {
	kind, payload, ok := c.frameAt(offset)
	next = offset + headerSize + len(payload)
	switch field := len(payload) - fieldSize; {
	case ok && kind == kindBare:
		return payload, next, true
	case ok && kind == kindRecords && field >= 0:
		return payload[:field], next + int(binary.BigEndian.Uint32(payload[field:])), true
	}
	return nil, 0, false
}

// receiptFor reads the receipt for the records at offset, which may be damaged
// themselves, and says where the next ones begin.
func (c contents) receiptFor(offset int) (summary []byte, next int, ok bool) {
	at, ok := c.headerAfter(offset)
	if !ok {
		return nil, 0, false
	}
	kind, payload, ok := c.frameAt(at)
	if !ok || kind != kindReceipt || len(payload) < startSize || binary.BigEndian.Uint64(payload) != uint64(offset) {
		return nil, 0, false
	}
	return payload[startSize:], at + headerSize + len(payload), true
}

// wasSynced reports whether anything was written after the frame at offset.
func (c contents) wasSynced(offset int) bool {
	if _, end, ok := c.headerAt(offset); ok {
		return end < len(c.bytes)
	}
	_, ok := c.headerAfter(offset)
	return ok
}

// headerAfter finds the first intact header past offset.
func (c contents) headerAfter(offset int) (int, bool) {
	for offset++; offset < len(c.bytes); offset++ {
		skip := bytes.Index(c.bytes[offset:], []byte(magic))
		if skip < 0 {
			break
		}
		offset += skip
		assert.That(c.bytes[offset] == magic[0], "the search for a header passes each byte once")
		if _, _, ok := c.headerAt(offset); ok {
			return offset, true
		}
	}
	return 0, false
}
