// Package loopback reserves TCP ports for servers that tests start as
// processes. It imports nothing of ours.
package loopback

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// BlockSize is how many consecutive ports Reserve grants.
const BlockSize = 15

// Blocks lie below the range that the kernel gives to outgoing connections,
// which could otherwise take the port of a server that is down for a moment.
const (
	firstPort = 20000
	blocks    = 700
)

// Reserve returns the first of BlockSize free ports. The port after them stays
// bound until the test ends, which keeps other tests, in any process, out.
func Reserve(tb testing.TB) int {
	tb.Helper()
	for _, block := range rand.Perm(blocks) {
		base := firstPort + block*(BlockSize+1)
		guard, err := net.Listen("tcp", Address(base+BlockSize))
		if err != nil {
			continue
		}
		if free(base) {
			tb.Cleanup(func() { _ = guard.Close() })
			return base
		}
		_ = guard.Close()
	}
	tb.Fatalf("no %d consecutive loopback ports are free from %d up", BlockSize+1, firstPort)
	return 0
}

// Address returns the loopback address of a port.
func Address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func free(base int) bool {
	for port := base; port < base+BlockSize; port++ {
		listener, err := net.Listen("tcp", Address(port))
		if err != nil {
			return false
		}
		_ = listener.Close()
	}
	return true
}
