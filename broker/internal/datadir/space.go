package datadir

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"

	"github.com/oncesim/oncesim/sim/host"
)

// ReserveName is a file that only takes up space. A node gives it up when its
// disk is full, and so has room to recover and to delete a topic.
const ReserveName = "reserve"

// Room says how much a node can still store.
type Room int

// From most to least.
const (
	// Ample is room for everything.
	Ample Room = iota
	// Low is no room for new records. Work that was begun can finish.
	Low
	// Full is room only for the commands that free space.
	Full
)

// Each of these is free space, in multiples of the reserve's size.
const (
	releaseBelow = 2
	fullBelow    = 4
	lowBelow     = 8
	growFrom     = 10
)

const (
	// diskShare keeps the reserve, and the limits that follow from it, in proportion to a small disk.
	diskShare = 64
	// growthStep is the most that the reserve grows by at a time.
	growthStep = 1 << 20
)

// Space watches the free space of a node's disk, and keeps the reserve.
type Space struct {
	disk   host.Disk
	random *rand.Rand
	most   int64

	// unit is the size that the reserve should have. It is 0 if the disk does not tell its space.
	unit, free int64
	// reserved is the reserve's size, or -1 until that is known.
	reserved int64
}

// NewSpace returns a Space whose reserve takes up to most bytes.
func NewSpace(h host.Host, most int64) *Space {
	return &Space{disk: h.Disk(), random: h.Rand(), most: most, reserved: -1}
}

// Measure asks the disk for its free space, and gives up the reserve if little is left.
func (s *Space) Measure() {
	s.unit = 0
	meter, ok := s.disk.(host.SpaceMeter)
	if !ok {
		return
	}
	free, total, err := meter.Space()
	if err != nil {
		return
	}
	s.free, s.unit = free, min(s.most, total/diskShare)
	if s.free < releaseBelow*s.unit && s.reserved != 0 {
		s.release()
	}
}

// Room is what the last Measure leaves once some more bytes are written.
func (s *Space) Room(more int64) Room {
	switch left := s.free - more; {
	case s.unit == 0 || left >= lowBelow*s.unit:
		return Ample
	case left >= fullBelow*s.unit:
		return Low
	}
	return Full
}

// release tries again at the next Measure if it fails.
func (s *Space) release() {
	if Remove(s.disk, ReserveName) == nil {
		s.reserved = 0
	}
}

// GrowReserve takes a step toward the reserve's full size, if there is room. A
// failure stops nothing, since the node works without one.
func (s *Space) GrowReserve() {
	if s.unit == 0 || s.reserved >= s.unit || s.free < growFrom*s.unit {
		return
	}
	f, err := openExisting(s.disk, ReserveName)
	if errors.Is(err, ErrDamaged) {
		f, err = s.disk.Create(ReserveName)
	}
	if err != nil {
		return
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return
	}
	// Zeros would take no space on a disk that compresses.
	var filler []byte
	for int64(len(filler)) < min(growthStep, s.unit-size) {
		filler = binary.BigEndian.AppendUint64(filler, s.random.Uint64())
	}
	written, _ := f.WriteAt(filler, size)
	s.reserved = size + int64(written)
}
