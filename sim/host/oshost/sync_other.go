//go:build !linux

package oshost

import "os"

func syncData(f *os.File) error { return f.Sync() }
