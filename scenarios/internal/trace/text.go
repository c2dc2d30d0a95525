package trace

import (
	"bufio"
	"fmt"
	"io"
	"strings"

	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// Text writes a line for each event: its time, its number, its machine, and
// what happened.
type Text struct {
	world *sim.World
	out   *bufio.Writer
	describer
}

// NewText returns a trace that is written to out.
func NewText(world *sim.World, out io.Writer) *Text {
	return &Text{world: world, out: bufio.NewWriter(out), describer: describer{}}
}

// Listener is what feeds the trace.
func (t *Text) Listener() tap.Listener {
	return tap.Listener{Event: t.event, Sent: t.sent, Arrived: t.arrived}
}

// Flush writes what is buffered, and returns the first error of any write.
func (t *Text) Flush() error { return t.out.Flush() }

func (t *Text) line(machine, format string, args ...any) {
	fmt.Fprintf(t.out, "%11.6fs %7d  %-10s %s\n", t.world.Now().Seconds(), t.world.Events(), machine, fmt.Sprintf(format, args...))
}

// event writes an event of the simulator, the injector or a process.
func (t *Text) event(e sim.TraceEvent) {
	switch e.Event {
	case "block", "unblock":
		// One fault blocks dozens of links, and has its own line.
	case "fault":
		t.line("FAULT", "%s  [%s]", attr(e, "line"), attr(e, "strikes"))
	case "fault-over":
		t.line("FAULT", "over: %s", attr(e, "line"))
	case "probe":
		t.line(e.Machine, "probe %s %s", attr(e, "name"), attr(e, "count"))
	default:
		var b strings.Builder
		for i := 0; i+1 < len(e.Attrs); i += 2 {
			fmt.Fprintf(&b, " %v=%s", e.Attrs[i], plain(fmt.Sprint(e.Attrs[i+1])))
		}
		t.line(e.Machine, "%s%s", e.Event, b.String())
	}
}

// sent writes a request or a reply, with its connection and correlation id.
func (t *Text) sent(m *tap.Message) {
	what := m.Name()
	if m.Dir == sim.Reply {
		what = "reply " + what
	}
	t.line(sender(m), "-> %s  %s #%d.%d  %s", receiver(m), what, m.Conn.ID, m.Correlation, t.describe(m))
}

// arrived writes the arrival of a message that was held up.
func (t *Text) arrived(m *tap.Message) {
	if !late(m) {
		return
	}
	note := ""
	if m.Abandoned {
		note = ", on an abandoned connection"
	}
	t.line(receiver(m), "<- %s  LATE %s %s #%d.%d  after %.3fs%s",
		sender(m), m.Dir, m.Name(), m.Conn.ID, m.Correlation, (m.Arrived - m.Sent).Seconds(), note)
}

func attr(e sim.TraceEvent, key string) string {
	for i := 0; i+1 < len(e.Attrs); i += 2 {
		if e.Attrs[i] == key {
			return fmt.Sprint(e.Attrs[i+1])
		}
	}
	return ""
}
