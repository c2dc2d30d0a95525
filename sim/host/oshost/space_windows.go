package oshost

import "golang.org/x/sys/windows"

// Space is part of host.SpaceMeter.
func (d *folder) Space() (free, total int64, err error) {
	if err := d.check("statfs"); err != nil {
		return 0, 0, err
	}
	path, err := windows.UTF16PtrFromString(d.root.Name())
	if err != nil {
		return 0, 0, err
	}
	var available, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &available, &size, nil)
	return int64(available), int64(size), err
}
