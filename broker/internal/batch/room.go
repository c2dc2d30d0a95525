package batch

import "sync"

// Room is the memory in which one batch after another is opened and rewritten.
// The zero value grows as needed.
type Room struct{ expanded, rewritten []byte }

// sharedRoomBytes bounds a room that is kept for others, since each processor may keep one.
const sharedRoomBytes = 8 << 20

var rooms = sync.Pool{New: func() any { return new(Room) }}

// BorrowRoom returns a room that has likely grown already. No result depends on that.
func BorrowRoom() *Room { return rooms.Get().(*Room) }

// Return gives up the room, and all that was opened in it. It reports false of
// one that is too large to share, which stays the caller's.
func (r *Room) Return() bool {
	if cap(r.expanded)+cap(r.rewritten) > sharedRoomBytes {
		return false
	}
	rooms.Put(r)
	return true
}
