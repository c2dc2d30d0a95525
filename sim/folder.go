package sim

import (
	"io"
	"io/fs"
	"strings"
	"syscall"

	"github.com/oncesim/oncesim/sim/host"
)

// maxFileSize keeps a wild offset from claiming the real machine's memory.
const maxFileSize = 1 << 30

// Digest details of disk operations that have no offset.
const (
	recordName = 1<<63 + iota
	recordTruncate
)

// folder is a process's access to its machine's disk.
type folder Process

func pathError(op, name string, err error) error { return &fs.PathError{Op: op, Path: name, Err: err} }

// checkWrite returns the reason why the folder cannot take a change to name.
func (p *folder) checkWrite(op, name string) error {
	switch d := p.machine.Disk(); {
	case p.dead:
		return errProcessEnded
	case name == "" || name == "." || name == ".." || strings.ContainsAny(name, `/\`):
		return pathError(op, name, fs.ErrInvalid)
	case d.within(d.writesFail):
		return pathError(op, name, syscall.EIO)
	}
	return nil
}

func (p *folder) Create(name string) (host.File, error) {
	if err := p.checkWrite("create", name); err != nil {
		return nil, err
	}
	d := p.machine.Disk()
	if d.free() == 0 {
		return nil, pathError("create", name, syscall.ENOSPC)
	}
	d.inodes++
	f := &inode{id: uint64(p.machine.index+1)<<40 | d.inodes, cut: nowhere, lowest: nowhere, buffers: &p.world.fileBuffers}
	d.setName(f, name)
	return p.handle(f, name), nil
}

func (p *folder) handle(f *inode, name string) *file {
	p.openFiles++
	f.handles++
	return &file{process: (*Process)(p), disk: p.machine.disk, inode: f, name: name}
}

func (p *folder) Open(name string) (host.File, error) {
	if p.dead {
		return nil, errProcessEnded
	}
	f := p.machine.Disk().files[name]
	if f == nil {
		return nil, pathError("open", name, fs.ErrNotExist)
	}
	return p.handle(f, name), nil
}

func (p *folder) List() ([]string, error) {
	if p.dead {
		return nil, errProcessEnded
	}
	return p.machine.Disk().Names(), nil
}

func (p *folder) Rename(from, to string) error {
	if err := p.checkWrite("rename", to); err != nil {
		return err
	}
	return p.move("rename", from, to)
}

func (p *folder) Remove(name string) error {
	if err := p.checkWrite("remove", name); err != nil {
		return err
	}
	return p.move("remove", name, "")
}

func (p *folder) move(op, from, to string) error {
	d := p.machine.Disk()
	f := d.files[from]
	if f == nil {
		return pathError(op, from, fs.ErrNotExist)
	}
	delete(d.files, from)
	d.setName(f, to)
	return nil
}

func (p *folder) SyncDir() error {
	t, d := (*Process)(p).running(), p.machine.Disk()
	target := d.settled + len(d.changes)
	d.awaitSync(t)
	if d.within(d.syncsFail) {
		return pathError("sync", ".", syscall.EIO)
	}
	for ; d.settled < target; d.settled++ {
		d.settle(d.changes[0])
		d.changes[0] = nameChange{}
		d.changes = d.changes[1:]
	}
	return nil
}

// file is an open handle.
type file struct {
	process *Process
	disk    *Disk
	inode   *inode
	name    string
	closed  bool
}

func (f *file) check(op string, offset int64, failing bool) error {
	switch {
	case f.process.dead:
		return errProcessEnded
	case f.closed:
		return pathError(op, f.name, fs.ErrClosed)
	case offset < 0:
		return pathError(op, f.name, fs.ErrInvalid)
	case failing:
		return pathError(op, f.name, syscall.EIO)
	}
	return nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.check("read", offset, f.disk.within(f.disk.readsFail)); err != nil {
		return 0, err
	}
	cache := f.inode.cache
	if n := copy(p, cache[min(offset, int64(len(cache))):]); n < len(p) {
		return n, io.EOF
	}
	return len(p), nil
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	d := f.disk
	err := f.check("write", offset, d.within(d.writesFail))
	if err != nil {
		return 0, err
	}
	if offset > maxFileSize-int64(len(p)) {
		return 0, pathError("write", f.name, syscall.EFBIG)
	}
	size := len(f.inode.cache)
	if growth := offset + int64(len(p)-size); len(p) > 0 && growth > d.free() {
		fits := max(size+int(d.free()-offset), 0)
		if d.within(d.fullUntil) {
			fits += d.random.IntN(len(p) - fits)
		}
		p, err = p[:fits], pathError("write", f.name, syscall.ENOSPC)
	}
	f.inode.write(p, int(offset))
	d.resized(f.inode, size)
	f.process.world.record(f.inode.id, uint64(offset), p)
	return len(p), err
}

func (f *file) Truncate(size int64) error {
	if err := f.check("truncate", size, f.disk.within(f.disk.writesFail)); err != nil {
		return err
	}
	if size > maxFileSize {
		return pathError("truncate", f.name, syscall.EFBIG)
	}
	before := len(f.inode.cache)
	f.inode.truncate(int(size))
	f.disk.resized(f.inode, before)
	f.process.world.record(f.inode.id, recordTruncate+uint64(size), nil)
	return nil
}

func (f *file) Size() (int64, error) {
	if err := f.check("stat", 0, false); err != nil {
		return 0, err
	}
	return int64(len(f.inode.cache)), nil
}

func (f *file) Sync() error {
	t, d := f.process.running(), f.disk
	if err := f.check("sync", 0, false); err != nil {
		return err
	}
	var x *flush
	if n := len(d.spare); n > 0 {
		x, d.spare = d.spare[n-1], d.spare[:n-1]
	} else {
		x = &flush{}
	}
	f.inode.beginFlush(x)
	d.awaitSync(t)
	switch {
	case x.done: // by a sync that began later and ended sooner
	case d.within(d.syncsFail):
		f.inode.failFlushes(d.random)
	default:
		f.inode.finishFlush(x)
		d.lastSynced = f.inode
	}
	d.spare = append(d.spare, x)
	if x.failed {
		return pathError("sync", f.name, syscall.EIO)
	}
	return nil
}

func (f *file) Close() {
	if !f.closed {
		f.closed = true
		f.process.openFiles--
		f.inode.handles--
		f.inode.releaseIfUnreachable()
	}
}

// OpenFiles counts the files that the process has opened and not closed.
func (p *Process) OpenFiles() int { return p.openFiles }
