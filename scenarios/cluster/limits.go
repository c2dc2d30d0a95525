package cluster

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim"
)

// limitSettings are a node's processor, memory and connections. A run is far too
// small to meet the real limits, so a seed that has a heavy client draws small
// ones. Other seeds vary only how often long work pauses.
func limitSettings() []workload.Setting {
	limit := func(name, help string, least, most, usual int, against string, small int) workload.Setting {
		text := strconv.Itoa(usual)
		return workload.Setting{
			Name: name, Help: help, Min: least, Max: most, Before: text, Simplest: text,
			Draw: func(_ *rand.Rand, v workload.Values) string {
				if v["heavy-client"] == against && isSmall(v) {
					return strconv.Itoa(small)
				}
				return text
			},
		}
	}
	slice := strconv.Itoa(256 << 10)
	return []workload.Setting{
		limit("work-us-per-kib", "the time that a node takes over a KiB of long work",
			1, 1000, 5, "compressed", 1000),
		limit("memory-bytes", "a node's budget for large requests and unsent responses",
			256<<10, math.MaxInt32, 96<<20, "unread", 384<<10),
		limit("max-connections", "client connections to each node",
			64, math.MaxInt32, 4096, "hang-ups", 128),
		{Name: "backlog-bytes", Help: "log beyond checkpoint-bytes at which writers wait; 0 is a sixth of memory-bytes",
			Min: 0, Max: math.MaxInt32, Before: "0", Simplest: "0",
			Draw: func(r *rand.Rand, v workload.Values) string {
				if r.IntN(4) == 0 && isSmall(v) {
					return workload.Among(1, 500, 2000)(r, v)
				}
				return "0"
			}},
		{Name: "work-slice-bytes", Help: "how much data a node works through before its other tasks get a turn",
			Min: 256, Max: 256 << 10, Before: slice, Simplest: slice,
			Draw: func(r *rand.Rand, v workload.Values) string {
				if v.Int("work-us-per-kib") > 5 || r.IntN(3) == 0 && isSmall(v) {
					return workload.Among(512, 2048, 8192)(r, v)
				}
				return slice
			}},
	}
}

// isSmall is false of a workload that was set larger than any seed makes it,
// which small limits would hold up.
func isSmall(v workload.Values) bool {
	return v.IntOr("txn-records", 0) == 0 && v.Int(workload.Size) <= 200 &&
		v.IntOr("workers", 0) <= 3 && v.IntOr("readers", 0) <= 2 && v.IntOr("partitions", 0) <= 4
}

// judgeUnsent fails a node that holds more for clients that do not read than
// its budget allows. It counts what is in the sockets, and not what the node says.
func (c *Simulated) judgeUnsent(conn *sim.Conn, dir sim.Direction, _ []byte) {
	if dir != sim.Reply || conn.Queued(dir) == 0 {
		return
	}
	node := conn.Server.Machine()
	if c.members[node] == nil || c.members[conn.Client.Machine()] != nil {
		return
	}
	c.backedUp = slices.DeleteFunc(c.backedUp, func(other *sim.Conn) bool {
		return other == conn || other.Queued(dir) == 0
	})
	// The newest response and one other may each be larger than the whole budget.
	var unsent, largest int
	for _, other := range c.backedUp {
		if other.Server == conn.Server {
			unsent += other.Queued(dir)
			largest = max(largest, other.Queued(dir))
		}
	}
	c.backedUp = append(c.backedUp, conn)
	if budget := c.config.MemoryBytes; unsent-largest > budget {
		c.env.Runner.Fail(checker.Violation{
			Check: "assertions", Kind: checker.Assertion,
			Summary: fmt.Sprintf("%s holds %d bytes of unsent responses, and its budget is %d",
				node.Name(), unsent, budget),
			Promise: "Clients that do not read cannot take a node past its memory budget.",
		}, "over the memory budget")
	}
}
