package datadir

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

func TestASealedFileOutlivesAnyOneBadBit(t *testing.T) {
	for _, contents := range []string{"x", "even", "three"} {
		file := seal([]byte(contents), 2)
		for bit := range 8 * len(file) {
			damaged := slices.Clone(file)
			damaged[bit/8] ^= 1 << (bit % 8)
			got, err := unseal("f", damaged)
			if err != nil || string(got.Contents) != contents || got.Damage == nil || HasSpareCopy(damaged) {
				t.Fatalf("bit %d of %q gave %+v, %v", bit, contents, got, err)
			}
		}
	}
}

func TestTheLastCopyIsReadOrFoundDamaged(t *testing.T) {
	file := seal([]byte("contents"), 1)
	if got, err := unseal("f", file); err != nil || string(got.Contents) != "contents" || !got.OneCopy {
		t.Errorf("got %+v, %v", got, err)
	}
	file[versionSize] ^= 1
	if _, err := unseal("f", file); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

// A build that took another's files for damaged would give them up, and start afresh.
func TestBuildsRefuseNewerFilesWithoutCallingThemDamaged(t *testing.T) {
	file := seal([]byte("contents"), 2)
	versioned, intact := cutChecksum(file, 0)
	if !intact || binary.BigEndian.Uint16(versioned) == 1 {
		t.Error("the first release would not refuse this file")
	}
	binary.BigEndian.PutUint16(versioned, FormatVersion+1)
	newer := binary.BigEndian.AppendUint32(versioned, Checksum(0, versioned))
	if _, err := unseal("f", newer); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a newer file gave %v", err)
	}
}
