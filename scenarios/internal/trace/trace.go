// Package trace makes a run readable: it decodes the Kafka requests and replies
// that the tap finds, and lays them out with the simulator's and the broker's
// events, as text or as the timeline of a report. It may import checker, faults,
// model, sim and the tap.
package trace

import (
	"time"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
)

// lateAfter is the delay from which a message's arrival is worth a mention.
const lateAfter = 250 * time.Millisecond

// late reports a message that was long on its way, or whose sender has given up the connection.
func late(m *tap.Message) bool { return m.Abandoned || m.Arrived-m.Sent >= lateAfter }

func sender(m *tap.Message) string   { return m.Conn.Sender(m.Dir).Machine().Name() }
func receiver(m *tap.Message) string { return m.Conn.Receiver(m.Dir).Machine().Name() }
