// Package datadir owns the files in a node's folder: their names, the node's
// identity, and the lifetime of data files. It imports only host and codec.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/oncesim/oncesim/sim/host"
)

const dataKind = "data"

// Dir is the files of one incarnation of a node. Their names start with the
// incarnation, so a rebuilt node leaves the damaged ones untouched.
type Dir struct {
	disk    host.Disk
	prefix  string
	lastID  FileID
	synced  map[FileID]int64
	retired []FileID
	scratch [][]byte
}

// Open opens the files of an incarnation.
func Open(disk host.Disk, incarnation uint64) (*Dir, error) {
	d := &Dir{disk: disk, prefix: fmt.Sprintf("%014x-", incarnation), synced: map[FileID]int64{}}
	ids, err := d.Numbered(dataKind)
	if len(ids) > 0 {
		d.lastID = FileID(ids[len(ids)-1])
	}
	return d, err
}

// Disk is the folder underneath.
func (d *Dir) Disk() host.Disk { return d.disk }

// Name is the full name of this incarnation's file of a kind that has one file.
func (d *Dir) Name(kind string) string { return d.prefix + kind }

// NumberedName is the full name of one file of a kind that has many.
func (d *Dir) NumberedName(kind string, number uint64) string {
	const zeros = "000000000000"
	digits := strconv.AppendUint(make([]byte, 0, 20), number, 10)
	return d.prefix + kind + "-" + zeros[min(len(digits), len(zeros)):] + string(digits)
}

// Numbered lists, in rising order, the numbers of the files of a kind.
func (d *Dir) Numbered(kind string) ([]uint64, error) {
	names, err := d.disk.List()
	if err != nil {
		return nil, fmt.Errorf("listing the data folder: %w", err)
	}
	var numbers []uint64
	prefix := d.prefix + kind + "-"
	for _, name := range names {
		if digits, ok := strings.CutPrefix(name, prefix); ok {
			if number, err := strconv.ParseUint(digits, 10, 64); err == nil {
				numbers = append(numbers, number)
			}
		}
	}
	return numbers, nil
}

// openExisting opens a file whose absence is damage.
func openExisting(disk host.Disk, name string) (host.File, error) {
	handle, err := disk.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %s is missing", ErrDamaged, name)
	} else if err != nil {
		return nil, fmt.Errorf("opening %s: %w", name, err)
	}
	return handle, nil
}

// IsDataFile reports whether a name is that of a data file, of any incarnation.
func IsDataFile(name string) bool { return strings.Contains(name, "-"+dataKind+"-") }

// DataName is the full name of a data file.
func (d *Dir) DataName(id FileID) string { return d.NumberedName(dataKind, uint64(id)) }

// Create makes an empty data file.
func (d *Dir) Create() (*File, error) {
	d.lastID++
	f := &File{dir: d, ref: FileRef{ID: d.lastID}}
	var err error
	if f.handle, err = d.disk.Create(f.Name()); err != nil {
		return nil, fmt.Errorf("creating %s: %w", f.Name(), err)
	}
	return f, nil
}

// Adopt takes over a durable file that an Image lists, and cuts off whatever
// was appended after the image was taken. One that is missing or too short is
// adopted all the same: reading it shows the damage, as it does for bad bytes.
func (d *Dir) Adopt(ref FileRef) (*File, error) {
	if err := d.cutBack(ref); err != nil && !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	d.synced[ref.ID] = ref.Size
	return &File{dir: d, ref: ref}, nil
}

// Pin opens a file for reading, and keeps it readable until Close even if its
// owner retires it.
func (d *Dir) Pin(ref FileRef) (*File, error) {
	f := &File{dir: d, ref: ref}
	return f, f.open()
}

// Sync waits until the contents of the listed files are durable. Their names
// are durable after the folder's next SyncDir.
func (d *Dir) Sync(refs []FileRef) error {
	for _, ref := range refs {
		if d.synced[ref.ID] >= ref.Size {
			continue
		}
		f, err := d.Pin(ref)
		if errors.Is(err, ErrDamaged) {
			continue // it is gone, which its next reader finds
		}
		if err != nil {
			return err
		}
		err = f.handle.Sync()
		f.Close()
		if err != nil {
			return fmt.Errorf("syncing %s: %w", f.Name(), err)
		}
		d.synced[ref.ID] = ref.Size
	}
	return nil
}

// IsSynced reports whether a file's contents are durable.
func (d *Dir) IsSynced(ref FileRef) bool { return d.synced[ref.ID] >= ref.Size }

// Retire is File.Retire for a file that is not open.
func (d *Dir) Retire(id FileID) { d.retired = append(d.retired, id) }

// HasRetired reports whether a checkpoint would free files.
func (d *Dir) HasRetired() bool { return len(d.retired) > 0 }

// TakeRetired returns the files retired since the last call. They may be
// removed once images taken at this same moment are durable.
func (d *Dir) TakeRetired() []FileID {
	retired := d.retired
	d.retired = nil
	return retired
}

// RetireAllBut retires the data files that a crash left without an owner.
func (d *Dir) RetireAllBut(owned []FileRef) error {
	keep := make(map[FileID]bool, len(owned))
	for _, ref := range owned {
		keep[ref.ID] = true
	}
	ids, err := d.Numbered(dataKind)
	for _, id := range ids {
		if !keep[FileID(id)] {
			d.Retire(FileID(id))
		}
	}
	return err
}

// Remove deletes retired files.
func (d *Dir) Remove(ids []FileID) error {
	for _, id := range ids {
		delete(d.synced, id)
		if err := Remove(d.disk, d.DataName(id)); err != nil {
			return err
		}
	}
	return nil
}
