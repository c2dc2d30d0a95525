package main

import "runtime"

// A run keeps a few megabytes alive and allocates far more, so by default half
// its time goes to the collector. The ballast is never touched, and so takes no
// memory itself, but it lets that much garbage build up between collections.
// Unlike a higher GOGC it adds nothing in proportion to a large history.
const ballastBytes = 56 << 20

// withBallast runs a command, unless that is a server, whose memory matters more,
// or a campaign, whose workers have their own.
func withBallast(args []string, run func() int) int {
	if len(args) == 0 || args[0] != "serve" && args[0] != "campaign" {
		defer runtime.KeepAlive(make([]byte, ballastBytes))
	}
	return run()
}
