package datadir

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/oncesim/oncesim/sim/host"
)

// ErrDamaged marks the loss or corruption of bytes that had been synced.
var ErrDamaged = errors.New("damaged data")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum extends the CRC-32C sum with p.
func Checksum(sum uint32, p []byte) uint32 { return crc32.Update(sum, castagnoli, p) }

// FileID names a data file on one node.
type FileID uint64

// FileRef is a data file's first Size bytes, which never change.
type FileRef struct {
	ID   FileID
	Size int64
	Sum  uint32
}

// Image is a state machine at one moment: all that a checkpoint or a snapshot
// needs of it. State refers to files by their position in Files, never by id,
// because a node that receives the image stores them under ids of its own.
type Image struct {
	State []byte
	Files []FileRef
}

// File is an append-only data file. Its owner never syncs or removes it: a
// checkpoint syncs what an Image lists, and recovery removes the rest.
type File struct {
	dir    *Dir
	ref    FileRef
	handle host.File
	name   string // once Name has built it
}

// Ref describes the file as it is now.
func (f *File) Ref() FileRef { return f.ref }

// Size is the number of bytes appended.
func (f *File) Size() int64 { return f.ref.Size }

// Append adds p at the end.
func (f *File) Append(p []byte) error {
	err := f.open()
	if errors.Is(err, ErrDamaged) {
		// The replica goes on until it is repaired. The lost bytes read as zeros, and fail their checksums.
		f.handle, err = f.dir.disk.Create(f.Name())
	}
	if err != nil {
		return err
	}
	if _, err := f.handle.WriteAt(p, f.ref.Size); err != nil {
		return fmt.Errorf("writing %s: %w", f.Name(), err)
	}
	f.ref.Size += int64(len(p))
	f.ref.Sum = Checksum(f.ref.Sum, p)
	return nil
}

// ReadAt fills p. A file that is too short for it is damaged.
func (f *File) ReadAt(p []byte, offset int64) error {
	if err := f.open(); err != nil {
		return err
	}
	n, err := f.handle.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return fmt.Errorf("%w: %s ends before byte %d", ErrDamaged, f.Name(), offset+int64(len(p)))
	}
	return fmt.Errorf("reading %s: %w", f.Name(), err)
}

// Stream passes the file to visit in pieces of up to chunk bytes, and checks
// its checksum before it passes the last. visit may wait, if the file is pinned.
func (f *File) Stream(chunk int, visit func([]byte) error) error {
	buf := f.dir.Borrow(int(min(int64(chunk), f.ref.Size)))
	defer f.dir.Return(buf)
	var sum uint32
	for offset := int64(0); offset < f.ref.Size; {
		piece := buf[:min(int64(len(buf)), f.ref.Size-offset)]
		if err := f.ReadAt(piece, offset); err != nil {
			return err
		}
		offset += int64(len(piece))
		if sum = Checksum(sum, piece); offset == f.ref.Size && sum != f.ref.Sum {
			return fmt.Errorf("%w: %s fails its checksum", ErrDamaged, f.Name())
		}
		if err := visit(piece); err != nil {
			return err
		}
	}
	return nil
}

// Name is the file's name on disk.
func (f *File) Name() string {
	if f.name == "" {
		f.name = f.dir.DataName(f.ref.ID)
	}
	return f.name
}

// IsOpen reports whether the file holds a descriptor.
func (f *File) IsOpen() bool { return f.handle != nil }

// Close releases the descriptor. The next read or append opens it again.
func (f *File) Close() {
	if f.handle != nil {
		f.handle.Close()
		f.handle = nil
	}
}

// Retire gives the file up. It stays on disk until a checkpoint that no longer
// lists it is durable, so replacing files is safe against a crash at any point.
func (f *File) Retire() {
	f.Close()
	f.dir.Retire(f.ref.ID)
}

func (f *File) open() (err error) {
	if f.handle == nil {
		f.handle, err = openExisting(f.dir.disk, f.Name())
	}
	return err
}
