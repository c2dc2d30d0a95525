// Package wal is the write-ahead log that all of a node's raft groups share, so
// that one write and one sync serve many. It treats records as bytes, and
// imports only host, codec and datadir.
package wal

import (
	"encoding/binary"
	"fmt"
	"strings"
	"time"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/sim/host"
)

const (
	fileKind       = "wal"
	keptBufferSize = 4 << 20
	// receiptDelay is how long a receipt waits for the next frame's sync to cover it.
	receiptDelay = 250 * time.Millisecond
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

	filling draft
	spare   draft
	ticket  Ticket // of the frame being filled
	wanted  Ticket
	durable Ticket
	size    int // bytes in frames since the last Roll

	closing *draft   // the old file's last frame, while a Roll is under way
	number  uint64   // of the file that the frame being filled will go to
	numbers []uint64 // of the files on disk
	file    host.File
	name    string
	salt    uint32
	offset  int64

	receiptUnsynced bool
	work, rolled    host.Signal
}

// draft is a frame of records and its receipt, each with room for what precedes it.
type draft struct{ frame, receipt codec.Writer }

// emptied returns an empty draft in d's buffers.
func (d draft) emptied() draft {
	d.frame.Buf = append(d.frame.Buf[:0], make([]byte, headerSize)...)
	d.receipt.Buf = append(d.receipt.Buf[:0], make([]byte, headerSize+startSize)...)
	return d
}

// New returns a log that calls onDurable whenever Durable rises.
func New(h host.Host, dir *datadir.Dir, sync bool, onDurable func()) (*Log, error) {
	l := &Log{host: h, dir: dir, sync: sync, onDurable: onDurable, ticket: 1}
	l.filling = l.filling.emptied()
	var err error
	l.numbers, err = dir.Numbered(fileKind)
	if len(l.numbers) > 0 {
		l.number = l.numbers[len(l.numbers)-1]
	}
	return l, err
}

// IsFile reports whether a name is that of a file of some log.
func IsFile(name string) bool { return strings.Contains(name, "-"+fileKind+"-") }

// Tidy deletes the files that hold nothing which Replay from first would show:
// those before it, and an empty one that an unfinished Roll left at the end.
func Tidy(dir *datadir.Dir, first uint64) error {
	numbers, err := dir.Numbered(fileKind)
	if err != nil {
		return err
	}
	for i, number := range numbers {
		name := dir.NumberedName(fileKind, number)
		needless := number < first
		if number > first && i == len(numbers)-1 {
			size, err := datadir.SizeOf(dir.Disk(), name)
			if err != nil {
				return err
			}
			needless = size == 0
		}
		if needless {
			if err := datadir.Remove(dir.Disk(), name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Records is where to append. They are written when something requests a sync.
func (l *Log) Records() *codec.Writer { return &l.filling.frame }

// Summary is where to append what should be known of those records if they are
// ever damaged. It is stored apart from them.
func (l *Log) Summary() *codec.Writer { return &l.filling.receipt }

// RequestSync asks for all records so far to be made durable.
func (l *Log) RequestSync() Ticket {
	l.wanted = l.ticket
	l.work.Broadcast()
	return l.wanted
}

// Filling is the ticket of the frame that takes records now.
func (l *Log) Filling() Ticket { return l.ticket }

// Durable is the last ticket that is synced.
func (l *Log) Durable() Ticket { return l.durable }

// Size is the number of bytes appended since the last Roll.
func (l *Log) Size() int { return l.size + len(l.filling.frame.Buf) - headerSize }

// Roll sends later records to a new file, and returns its number. Call
// AwaitRoll before the next Roll.
func (l *Log) Roll() uint64 {
	assert.That(l.closing == nil, "one roll ends before the next begins")
	l.closing = new(l.takeDraft())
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
	assert.That(l.closing == nil && first <= l.number, "old files go only once their successor is durable")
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
			assert.That(l.wanted <= l.ticket, "a sync is asked only for a frame that exists")
			ticket := l.ticket
			err = l.write(l.takeDraft(), ticket)
		case l.receiptUnsynced:
			err = l.syncReceiptIfIdle()
		default:
			l.work.Wait(l.host, host.Forever)
		}
		if err != nil {
			return fmt.Errorf("write-ahead log %s: %w", l.name, err)
		}
	}
}

func (l *Log) takeDraft() draft {
	taken := l.filling
	l.filling, l.spare = l.spare.emptied(), draft{}
	l.ticket++
	l.size += len(taken.frame.Buf)
	return taken
}

func (l *Log) write(d draft, ticket Ticket) error {
	assert.That(l.durable < ticket && ticket < l.ticket, "frames are closed, and then written in order")
	var err error
	if l.sync {
		err = l.writeSynced(&d)
	} else {
		err = l.append(d.frame.Buf, kindBare)
	}
	if err != nil {
		return err
	}
	if cap(d.frame.Buf) <= keptBufferSize {
		l.spare = d
	}
	l.durable = ticket
	l.onDurable()
	return nil
}

// writeSynced leaves the receipt in the page cache, which outlives the process.
// A sync of its own would double the time that every write takes.
func (l *Log) writeSynced(d *draft) error {
	receipt := d.receipt.Buf
	binary.BigEndian.PutUint64(receipt[headerSize:], uint64(l.offset))
	d.frame.Buf = binary.BigEndian.AppendUint32(d.frame.Buf, uint32(len(receipt)))
	if err := l.append(d.frame.Buf, kindRecords); err != nil {
		return err
	}
	if err := l.file.Sync(); err != nil {
		return err
	}
	l.receiptUnsynced = true
	return l.append(receipt, kindReceipt)
}

func (l *Log) append(frame []byte, kind byte) error {
	sealFrame(frame, kind, l.salt, l.offset)
	assertSealed(frame, l.salt, l.offset)
	_, err := l.file.WriteAt(frame, l.offset)
	l.offset += int64(len(frame))
	return err
}

func (l *Log) syncReceiptIfIdle() error {
	if woken := l.work.Wait(l.host, receiptDelay); woken {
		return nil
	}
	l.receiptUnsynced = false
	return l.file.Sync()
}

func (l *Log) finishRoll() (err error) {
	assert.That(len(l.numbers) == 0 || l.numbers[len(l.numbers)-1] < l.number, "a roll starts a new file")
	if l.file != nil {
		if err := l.write(*l.closing, l.ticket-1); err != nil {
			return err
		}
		l.file.Close()
	}
	l.name = l.dir.NumberedName(fileKind, l.number)
	l.salt, l.offset = saltOf(l.name), 0
	l.receiptUnsynced = false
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
