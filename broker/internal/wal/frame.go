package wal

import (
	"bytes"
	"encoding/binary"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// A frame is one write, followed by one sync. Its header is the magic, the
// payload's length and checksum, and a checksum of those three.
const (
	magic      = "\xf3WAL"
	headerSize = 16
)

// headerSum ties a header to its file and offset, so that neither stale blocks
// nor a client's record that looks like a frame can pass for one.
func headerSum(header []byte, fileSalt uint32, offset int64) uint32 {
	return datadir.Checksum(fileSalt^uint32(offset), header[:headerSize-4])
}

func saltOf(name string) uint32 { return datadir.Checksum(0, []byte(name)) }

// sealFrame fills in the header at the front of frame.
func sealFrame(frame []byte, fileSalt uint32, offset int64) {
	copy(frame, magic)
	binary.BigEndian.PutUint32(frame[4:], uint32(len(frame)-headerSize))
	binary.BigEndian.PutUint32(frame[8:], datadir.Checksum(0, frame[headerSize:]))
	binary.BigEndian.PutUint32(frame[12:], headerSum(frame, fileSalt, offset))
}

func hasHeaderAt(file []byte, fileSalt uint32, offset int) bool {
	rest := file[offset:]
	return len(rest) >= headerSize && string(rest[:len(magic)]) == magic &&
		binary.BigEndian.Uint32(rest[12:]) == headerSum(rest, fileSalt, int64(offset))
}

// payloadAt returns the payload of the frame at offset, if that is intact.
func payloadAt(file []byte, fileSalt uint32, offset int) ([]byte, bool) {
	if !hasHeaderAt(file, fileSalt, offset) {
		return nil, false
	}
	header, rest := file[offset:], file[offset+headerSize:]
	size := int64(binary.BigEndian.Uint32(header[4:]))
	if size > int64(len(rest)) {
		return nil, false
	}
	return rest[:size], binary.BigEndian.Uint32(header[8:]) == datadir.Checksum(0, rest[:size])
}

// hasHeaderAfter reports whether a frame was begun anywhere past offset.
func hasHeaderAfter(file []byte, fileSalt uint32, offset int) bool {
	for offset++; offset < len(file); offset++ {
		skip := bytes.Index(file[offset:], []byte(magic))
		if skip < 0 {
			return false
		}
		if offset += skip; hasHeaderAt(file, fileSalt, offset) {
			return true
		}
	}
	return false
}
