package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/oncesim/oncesim/sim/host"
)

// FormatVersion covers the identity, the checkpoint and the write-ahead log.
const FormatVersion = 2

// A sealed file is written whole and replaced atomically: a version, a body, and
// a checksum of both. Every version keeps that shape, so that an older build
// refuses the file and does not take it for damaged.
//
// In version 1 the body is the contents. In version 2 it is two copies of them,
// each with a checksum, because a node that loses such a file loses everything.
// A disk with no room for both gets one.
const (
	versionSize  = 2
	checksumSize = 4
	draftSuffix  = ".next"
)

// Sealed is a sealed file, as it was read.
type Sealed struct {
	Contents []byte
	// Damage is set if one of the copies is bad.
	Damage error
	// OneCopy says that the file should be written again, to have two good copies.
	OneCopy bool
}

func seal(contents []byte, copies int) []byte {
	sealed := make([]byte, 0, versionSize+copies*(len(contents)+checksumSize)+checksumSize)
	sealed = binary.BigEndian.AppendUint16(sealed, FormatVersion)
	sum := Checksum(FormatVersion, contents)
	for range copies {
		sealed = binary.BigEndian.AppendUint32(append(sealed, contents...), sum)
	}
	return binary.BigEndian.AppendUint32(sealed, Checksum(0, sealed))
}

// cutChecksum takes off the checksum at the end of p, and reports whether it is right.
func cutChecksum(p []byte, start uint32) ([]byte, bool) {
	end := len(p) - checksumSize
	if end < 0 {
		return nil, false
	}
	return p[:end], binary.BigEndian.Uint32(p[end:]) == Checksum(start, p[:end])
}

func unseal(name string, sealed []byte) (Sealed, error) {
	damage := fmt.Errorf("%w: %s fails its checksum", ErrDamaged, name)
	versioned, intact := cutChecksum(sealed, 0)
	if len(versioned) < versionSize {
		return Sealed{}, damage
	}
	version, body := binary.BigEndian.Uint16(versioned), versioned[versionSize:]
	if intact && version == 1 {
		return Sealed{Contents: body, OneCopy: true}, nil
	}
	if intact && version != FormatVersion {
		return Sealed{}, fmt.Errorf("%s has format version %d, and this build reads up to version %d",
			name, version, FormatVersion)
	}
	for _, half := range [][]byte{body[:len(body)/2], body[len(body)/2:]} {
		contents, good := cutChecksum(half, FormatVersion)
		switch {
		case good && intact:
			return Sealed{Contents: contents}, nil
		case good:
			return Sealed{Contents: contents, Damage: damage, OneCopy: true}, nil
		}
	}
	if contents, good := cutChecksum(body, FormatVersion); good {
		return Sealed{Contents: contents, OneCopy: true}, nil
	}
	return Sealed{}, damage
}

// HasSpareCopy reports whether a file is a sealed one that would outlive any one bad byte.
func HasSpareCopy(file []byte) bool {
	sealed, err := unseal("", file)
	return err == nil && !sealed.OneCopy
}

// PrepareSealed durably writes a file's next contents beside it.
func PrepareSealed(disk host.Disk, name string, contents []byte) error {
	err := writeDraft(disk, name, seal(contents, 2))
	if errors.Is(err, syscall.ENOSPC) && AbandonSealed(disk, name) == nil {
		return writeDraft(disk, name, seal(contents, 1))
	}
	return err
}

func writeDraft(disk host.Disk, name string, sealed []byte) error {
	f, err := disk.Create(name + draftSuffix)
	if err == nil {
		defer f.Close()
		if _, err = f.WriteAt(sealed, 0); err == nil {
			err = f.Sync()
		}
	}
	if err != nil {
		return fmt.Errorf("writing %s.next: %w", name, err)
	}
	return nil
}

// CommitSealed durably replaces a file by what PrepareSealed wrote.
func CommitSealed(disk host.Disk, name string) error {
	err := disk.Rename(name+draftSuffix, name)
	if err == nil {
		err = disk.SyncDir()
	}
	if err != nil {
		return fmt.Errorf("replacing %s: %w", name, err)
	}
	return nil
}

// AbandonSealed deletes what PrepareSealed wrote, if anything.
func AbandonSealed(disk host.Disk, name string) error { return Remove(disk, name+draftSuffix) }

// ReadSealed reads a sealed file.
func ReadSealed(disk host.Disk, name string) (Sealed, error) {
	sealed, err := ReadAll(disk, name)
	if err != nil {
		return Sealed{}, err
	}
	return unseal(name, sealed)
}

// Remove deletes a file, if it exists.
func Remove(disk host.Disk, name string) error {
	if err := disk.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing %s: %w", name, err)
	}
	return nil
}

// SizeOf measures a file whose absence is damage.
func SizeOf(disk host.Disk, name string) (int64, error) {
	f, err := openExisting(disk, name)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Size()
}

// ReadAll reads the whole of a file whose absence is damage.
func ReadAll(disk host.Disk, name string) ([]byte, error) {
	f, err := openExisting(disk, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err == nil {
		contents := make([]byte, size)
		var n int
		if n, err = f.ReadAt(contents, 0); err == nil || errors.Is(err, io.EOF) {
			return contents[:n], nil
		}
	}
	return nil, fmt.Errorf("reading %s: %w", name, err)
}
