//go:build linux || darwin || freebsd

package oshost

import "syscall"

// Space is part of host.SpaceMeter.
func (d *folder) Space() (free, total int64, err error) {
	if err := d.check("statfs"); err != nil {
		return 0, 0, err
	}
	var stat syscall.Statfs_t
	err = syscall.Statfs(d.root.Name(), &stat)
	return bytesIn(stat.Bavail, stat.Bsize), bytesIn(stat.Blocks, stat.Bsize), err
}

// bytesIn takes whichever types a system gives those fields.
func bytesIn[B, S int32 | uint32 | int64 | uint64](blocks B, size S) int64 {
	return int64(blocks) * int64(size)
}
