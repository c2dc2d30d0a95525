// Package wal is the write-ahead log that all of a node's raft groups share, so
// that one write and one sync serve many. It treats records as bytes, and
// imports only host, codec and datadir.
package wal

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	fileKind       = "wal"
	keptBufferSize = 4 << 20
)

// Ticket numbers a frame. Its records are durable once Durable reaches it.
type Ticket uint64

// Log appends records. It never extends a file that an earlier process wrote,
// whose tail may be torn or may have failed to sync: it starts with no file,
// and its first Roll drops what was appended until then.
type Log struct {
	host      host.Host
	dir       *datadir.Dir
	sync      bool
	onDurable func()

	filling codec.Writer
	spare   []byte
	ticket  Ticket // of the frame being filled
	wanted  Ticket
	durable Ticket
	size    int // bytes in frames since the last Roll

	closing []byte   // the old file's last frame, while a Roll is under way
	number  uint64   // of the file that the frame being filled will go to
	numbers []uint64 // of the files on disk
	file    host.File
	name    string
	salt    uint32
	offset  int64

	work, rolled host.Signal
}

// New returns a log that calls onDurable whenever Durable rises.
func New(h host.Host, dir *datadir.Dir, sync bool, onDurable func()) (*Log, error) {
	l := &Log{host: h, dir: dir, sync: sync, onDurable: onDurable, ticket: 1}
	l.filling.Buf = make([]byte, headerSize, 512)
	var err error
	if l.numbers, err = dir.Numbered(fileKind); len(l.numbers) > 0 {
		l.number = l.numbers[len(l.numbers)-1]
	}
	return l, err
}

// Records is where to append. They are written when something requests a sync.
func (l *Log) Records() *codec.Writer { return &l.filling }

// RequestSync asks for all records so far to be made durable.
func (l *Log) RequestSync() Ticket {
	l.wanted = l.ticket
	l.work.Broadcast()
	return l.wanted
}

// Durable is the last ticket that is synced.
func (l *Log) Durable() Ticket { return l.durable }

// Size is the number of bytes appended since the last Roll.
func (l *Log) Size() int { return l.size + len(l.filling.Buf) - headerSize }

// Roll sends later records to a new file, and returns its number. Call
// AwaitRoll before the next Roll.
func (l *Log) Roll() uint64 {
	l.closing = l.takeFrame()
	l.size = 0
	l.number++
	l.work.Broadcast()
	return l.number
}

// AwaitRoll waits until the file that Roll named exists durably.
func (l *Log) AwaitRoll() {
	for l.closing != nil {
		l.rolled.Wait(l.host, host.Forever)
	}
}

// RemoveBefore deletes the files that a durable checkpoint has replaced.
func (l *Log) RemoveBefore(first uint64) error {
	for ; len(l.numbers) > 0 && l.numbers[0] < first; l.numbers = l.numbers[1:] {
		if err := l.dir.Disk().Remove(l.dir.NumberedName(fileKind, l.numbers[0])); err != nil {
			return err
		}
	}
	return nil
}

// Run is the writer task. It returns only a disk error, after which nothing can
// be known of the file's tail.
func (l *Log) Run() error {
	for {
		var err error
		switch {
		case l.closing != nil:
			err = l.finishRoll()
		case l.wanted > l.durable && l.file != nil:
			ticket := l.ticket
			err = l.write(l.takeFrame(), ticket)
		default:
			l.work.Wait(l.host, host.Forever)
		}
		if err != nil {
			return fmt.Errorf("write-ahead log %s: %w", l.name, err)
		}
	}
}

func (l *Log) takeFrame() []byte {
	frame := l.filling.Buf
	l.filling.Buf, l.spare = append(l.spare[:0], make([]byte, headerSize)...), nil
	l.ticket++
	l.size += len(frame)
	return frame
}

func (l *Log) write(frame []byte, ticket Ticket) error {
	sealFrame(frame, l.salt, l.offset)
	if _, err := l.file.WriteAt(frame, l.offset); err != nil {
		return err
	}
	l.offset += int64(len(frame))
	if cap(frame) <= keptBufferSize {
		l.spare = frame
	}
	if l.sync {
		if err := l.file.Sync(); err != nil {
			return err
		}
	}
	l.durable = ticket
	l.onDurable()
	return nil
}

func (l *Log) finishRoll() (err error) {
	if l.file != nil {
		if err := l.write(l.closing, l.ticket-1); err != nil {
			return err
		}
		l.file.Close()
	}
	l.name = l.dir.NumberedName(fileKind, l.number)
	l.salt, l.offset = saltOf(l.name), 0
	if l.file, err = l.dir.Disk().Create(l.name); err != nil {
		return err
	}
	l.numbers = append(l.numbers, l.number)
	if err := l.dir.Disk().SyncDir(); err != nil {
		return err
	}
	l.closing = nil
	l.rolled.Broadcast()
	return nil
}

// CreateFirst makes the empty first file of a new incarnation, and returns its
// number. It is durable after the folder's next SyncDir.
func CreateFirst(dir *datadir.Dir) (uint64, error) {
	const number = 1
	file, err := dir.Disk().Create(dir.NumberedName(fileKind, number))
	if err != nil {
		return 0, fmt.Errorf("creating the write-ahead log: %w", err)
	}
	file.Close()
	return number, nil
}
