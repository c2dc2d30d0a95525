package oshost

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oncesim/oncesim/sim/host"
)

var errNoFolder = errors.New("the host was given no folder")

// folder goes through os.Root, which keeps names inside it and, on Windows,
// lets an open file be renamed or removed.
type folder struct {
	host *Host
	root *os.Root
	// named is the open files that have a name, and holders those that have a descriptor.
	named   map[string][]*file
	holders []*file
	uses    uint64
}

func openFolder(h *Host, path string) (*folder, error) {
	d := &folder{host: h, named: map[string][]*file{}}
	if path == "" {
		return d, nil
	}
	err := makeFolder(filepath.Clean(path))
	if err == nil {
		d.root, err = os.OpenRoot(path)
	}
	if err != nil {
		return nil, fmt.Errorf("opening the data folder: %w", err)
	}
	return d, nil
}

// makeFolder is os.MkdirAll made durable: synced files are no use in a folder
// whose own name a power cut can lose.
func makeFolder(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeFolder(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncFolder(os.Open, parent)
}

// close runs after the last task has ended.
func (d *folder) close() {
	for _, f := range d.holders {
		_ = f.os.Close()
	}
	if d.root != nil {
		_ = d.root.Close()
	}
}

func (d *folder) check(op string, names ...string) error {
	switch {
	case d.host.dead.Load():
		return ErrEnded
	case d.root == nil:
		return errNoFolder
	}
	for _, name := range names {
		if name == "" || name == "." || name == ".." || strings.ContainsAny(name, `/\`) {
			return &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
		}
	}
	return nil
}

// Create unlinks any old file first, so that its open handles keep their bytes.
func (d *folder) Create(name string) (host.File, error) {
	if err := d.check("create", name); err != nil {
		return nil, err
	}
	if err := d.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return d.openFile(name, os.O_CREATE|os.O_EXCL)
}

func (d *folder) Open(name string) (host.File, error) {
	if err := d.check("open", name); err != nil {
		return nil, err
	}
	return d.openFile(name, 0)
}

func (d *folder) openFile(name string, flags int) (host.File, error) {
	f := &file{folder: d, name: name}
	if err := f.acquire(flags); err != nil {
		return nil, err
	}
	d.named[name] = append(d.named[name], f)
	return f, nil
}

func (d *folder) List() ([]string, error) {
	if err := d.check("list"); err != nil {
		return nil, err
	}
	var entries []fs.DirEntry
	err := d.withDescriptor(func() (err error) {
		entries, err = fs.ReadDir(d.root.FS(), ".")
		return err
	})
	var names []string
	for _, entry := range entries {
		if !entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func (d *folder) Rename(from, to string) error {
	if err := d.check("rename", from, to); err != nil {
		return err
	}
	if err := d.unname(to); err != nil {
		return err
	}
	if err := d.unname(from); err != nil {
		return err
	}
	return d.root.Rename(from, to)
}

func (d *folder) Remove(name string) error {
	if err := d.check("remove", name); err != nil {
		return err
	}
	if err := d.unname(name); err != nil {
		return err
	}
	return d.root.Remove(name)
}

func (d *folder) SyncDir() error {
	t, err := d.host.running(), d.check("sync")
	if err != nil {
		return err
	}
	return d.withDescriptor(func() (err error) {
		t.outside(func() { err = syncFolder(d.root.Open, ".") })
		return err
	})
}

type file struct {
	folder *folder
	name   string
	// nameless says that name may no longer lead to this file.
	nameless bool
	os       *os.File // nil while the file has no descriptor
	lastUse  uint64
	syncing  int // the descriptor outlives Close until these have returned
	closed   bool
}

func (f *file) check(op string) error {
	if f.closed {
		return &fs.PathError{Op: op, Path: f.name, Err: fs.ErrClosed}
	}
	return f.folder.check(op)
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	handle, err := f.descriptor("read")
	if err != nil {
		return 0, err
	}
	return handle.ReadAt(p, offset)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	handle, err := f.descriptor("write")
	if err != nil {
		return 0, err
	}
	return handle.WriteAt(p, offset)
}

func (f *file) Truncate(size int64) error {
	handle, err := f.descriptor("truncate")
	if err != nil {
		return err
	}
	return handle.Truncate(size)
}

func (f *file) Size() (int64, error) {
	handle, err := f.descriptor("stat")
	if err != nil {
		return 0, err
	}
	info, err := handle.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Sync covers what was written through earlier descriptors too: the system syncs the file.
func (f *file) Sync() error {
	t := f.folder.host.running()
	handle, err := f.descriptor("sync")
	if err != nil {
		return err
	}
	f.syncing++
	t.outside(func() { err = syncData(handle) })
	f.syncing--
	f.release()
	return err
}

func (f *file) Close() {
	d := f.folder
	d.named[f.name] = slices.DeleteFunc(d.named[f.name], func(other *file) bool { return other == f })
	if len(d.named[f.name]) == 0 {
		delete(d.named, f.name)
	}
	f.closed = true
	f.release()
}

func (f *file) release() {
	if f.closed && f.syncing == 0 {
		f.dropDescriptor()
	}
}
