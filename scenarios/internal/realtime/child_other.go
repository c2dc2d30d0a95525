//go:build !linux

package realtime

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
