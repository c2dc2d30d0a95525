//go:build !linux

package remote

import "syscall"

func childAttributes() *syscall.SysProcAttr { return nil }
