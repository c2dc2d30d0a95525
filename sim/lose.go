package sim

import "slices"

// Durable lists, in sorted order, the files whose names no power cut can change.
func (d *Disk) Durable() []string {
	return slices.DeleteFunc(d.Names(), func(name string) bool {
		f := d.files[name]
		pending := slices.ContainsFunc(d.changes, func(c nameChange) bool { return c.file == f || c.name == name })
		return pending || d.durable[name] != f
	})
}

// Lose takes one of the Durable files away for good, as the repair of a file system may.
func (d *Disk) Lose(name string) {
	d.unlink(d.files[name])
	delete(d.files, name)
	delete(d.durable, name)
	d.machine.trace("disk-lose", "file", name)
}
