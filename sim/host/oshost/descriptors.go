package oshost

import (
	"errors"
	"os"
	"slices"
	"syscall"
)

// keptDescriptors is how many of a folder's open files hold a descriptor. The
// others get one again when they are next used, so the system's limit on open
// files is none on a host's.
const keptDescriptors = 32

// descriptor returns the file's, and opens it again if it was given up.
func (f *file) descriptor(op string) (*os.File, error) {
	if err := f.check(op); err != nil {
		return nil, err
	}
	if f.os == nil {
		if err := f.acquire(0); err != nil {
			return nil, err
		}
	}
	f.folder.uses++
	f.lastUse = f.folder.uses
	return f.os, nil
}

func (f *file) acquire(flags int) error {
	d := f.folder
	if len(d.holders) >= keptDescriptors {
		d.freeDescriptor()
	}
	err := d.withDescriptor(func() (err error) {
		f.os, err = d.root.OpenFile(f.name, os.O_RDWR|flags, 0o600)
		return err
	})
	if err == nil {
		f.lastUse = d.uses
		d.holders = append(d.holders, f)
	}
	return err
}

// withDescriptor runs a call that needs a new descriptor. If sockets have taken
// the last, it gives up those of idle files.
func (d *folder) withDescriptor(call func() error) error {
	for {
		err := call()
		if !errors.Is(err, syscall.EMFILE) || !d.freeDescriptor() {
			return err
		}
	}
}

// freeDescriptor closes the one that has been idle longest, if any can be spared.
func (d *folder) freeDescriptor() bool {
	var idlest *file
	for _, f := range d.holders {
		spare := f.syncing == 0 && !f.nameless
		if spare && (idlest == nil || f.lastUse < idlest.lastUse) {
			idlest = f
		}
	}
	if idlest != nil {
		idlest.dropDescriptor()
	}
	return idlest != nil
}

func (f *file) dropDescriptor() {
	if f.os == nil {
		return
	}
	_ = f.os.Close() // only Sync promises anything about the contents
	f.os = nil
	f.folder.holders = slices.DeleteFunc(f.folder.holders, func(other *file) bool { return other == f })
}

// unname comes before a name is removed or given to another file. Its open
// files could not be opened again, so they keep a descriptor from now on.
func (d *folder) unname(name string) error {
	for _, f := range d.named[name] {
		if f.os == nil {
			if err := f.acquire(0); err != nil {
				return err
			}
		}
		f.nameless = true
	}
	delete(d.named, name)
	return nil
}
