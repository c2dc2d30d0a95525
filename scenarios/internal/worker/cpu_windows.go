package worker

import (
	"time"

	"golang.org/x/sys/windows"
)

// CPUTime is what this process has used so far, without its children.
func CPUTime() time.Duration {
	var created, exited, kernel, user windows.Filetime
	if err := windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user); err != nil {
		panic(err)
	}
	span := func(t windows.Filetime) time.Duration {
		return 100 * time.Duration(uint64(t.HighDateTime)<<32|uint64(t.LowDateTime))
	}
	return span(kernel) + span(user)
}
