package datadir

import (
	"errors"
	"fmt"
	"strings"
)

// KeepOnly puts the data files back as they were when refs listed them: it
// deletes the others, and cuts off what was appended since. It returns the
// damage of each listed file that is missing or too short.
func (d *Dir) KeepOnly(refs []FileRef) (map[FileID]error, error) {
	listed := make(map[FileID]bool, len(refs))
	damaged := map[FileID]error{}
	for _, ref := range refs {
		listed[ref.ID] = true
		// The id of a missing file must not be given out again.
		d.lastID = max(d.lastID, ref.ID)
		switch err := d.cutBack(ref); {
		case errors.Is(err, ErrDamaged):
			damaged[ref.ID] = err
		case err != nil:
			return nil, err
		}
	}
	ids, err := d.Numbered(dataKind)
	if err != nil {
		return nil, err
	}
	var others []FileID
	for _, id := range ids {
		if !listed[FileID(id)] {
			others = append(others, FileID(id))
		}
	}
	return damaged, d.Remove(others)
}

func (d *Dir) cutBack(ref FileRef) error {
	name := d.DataName(ref.ID)
	handle, err := openExisting(d.disk, name)
	if err != nil {
		return err
	}
	defer handle.Close()
	size, err := handle.Size()
	if err == nil && size > ref.Size {
		err = handle.Truncate(ref.Size)
	}
	if err != nil {
		return fmt.Errorf("restoring %s: %w", name, err)
	}
	if size < ref.Size {
		return fmt.Errorf("%w: %s has %d of its %d bytes", ErrDamaged, name, size, ref.Size)
	}
	return nil
}

// RemoveAll deletes every file of the incarnation.
func (d *Dir) RemoveAll() error {
	names, err := d.disk.List()
	for _, name := range names {
		if d.Holds(name) {
			err = errors.Join(err, Remove(d.disk, name))
		}
	}
	return err
}

// Holds reports whether a file belongs to the incarnation.
func (d *Dir) Holds(name string) bool { return strings.HasPrefix(name, d.prefix) }

// Strays counts the data files that are neither owned nor retired, and so would stay for good.
func (d *Dir) Strays(owned []FileRef) int {
	ids, _ := d.Numbered(dataKind) // a folder that cannot be listed shows none
	strays := make(map[FileID]bool, len(ids))
	for _, id := range ids {
		strays[FileID(id)] = true
	}
	for _, ref := range owned {
		delete(strays, ref.ID)
	}
	for _, id := range d.retired {
		delete(strays, id)
	}
	return len(strays)
}
