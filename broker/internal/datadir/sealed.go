package datadir

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/oncesim/oncesim/sim/host"
)

// FormatVersion covers the identity, the checkpoint and the write-ahead log.
const FormatVersion = 1

// A sealed file is written whole and replaced atomically: a version, the
// contents, and a checksum of both.
const (
	versionSize  = 2
	checksumSize = 4
)

// PrepareSealed durably writes a file's next contents beside it.
func PrepareSealed(disk host.Disk, name string, contents []byte) error {
	sealed := make([]byte, 0, versionSize+len(contents)+checksumSize)
	sealed = append(binary.BigEndian.AppendUint16(sealed, FormatVersion), contents...)
	sealed = binary.BigEndian.AppendUint32(sealed, Checksum(0, sealed))
	f, err := disk.Create(name + ".next")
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
	err := disk.Rename(name+".next", name)
	if err == nil {
		err = disk.SyncDir()
	}
	if err != nil {
		return fmt.Errorf("replacing %s: %w", name, err)
	}
	return nil
}

// ReadSealed returns a sealed file's contents.
func ReadSealed(disk host.Disk, name string) ([]byte, error) {
	sealed, err := ReadAll(disk, name)
	if err != nil {
		return nil, err
	}
	end := len(sealed) - checksumSize
	if end < versionSize || binary.BigEndian.Uint32(sealed[end:]) != Checksum(0, sealed[:end]) {
		return nil, fmt.Errorf("%w: %s fails its checksum", ErrDamaged, name)
	}
	if version := binary.BigEndian.Uint16(sealed); version != FormatVersion {
		return nil, fmt.Errorf("%s has format version %d, and this build reads version %d", name, version, FormatVersion)
	}
	return sealed[versionSize:end], nil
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
