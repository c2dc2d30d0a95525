package worker

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/tap"
	"github.com/oncesim/oncesim/sim"
)

// trail is a run's trace, and beside it what the trace leaves out: every write
// to a connection, and the digest after every event that changed it. Two runs
// that differ at all have trails that differ.
type trail struct {
	trace  bytes.Buffer
	extra  []string
	digest uint64
}

func (t *trail) note(world *sim.World, machine, format string, args ...any) {
	t.extra = append(t.extra, fmt.Sprintf("%11.6fs %7d  %-10s %s", world.Now().Seconds(), world.Events(), machine, fmt.Sprintf(format, args...)))
}

func (t *trail) listener(world *sim.World) tap.Listener {
	return tap.Listener{Write: func(c *sim.Conn, dir sim.Direction, p []byte) {
		from, to := c.Sender(dir).Machine().Name(), c.Receiver(dir).Machine().Name()
		t.note(world, from, "writes %d bytes to %s, hash %016x", len(p), to, xxhash.Sum64(p))
	}}
}

func (t *trail) watch(world *sim.World) {
	if digest := world.Digest(); digest != t.digest {
		t.digest = digest
		t.note(world, "-", "a delivery or a disk write makes the digest %016x", digest)
	}
}

func (t *trail) write(path string, result *scenarios.Result) error {
	type line struct {
		event uint64
		text  string
	}
	var lines []line
	for _, text := range append(strings.Split(strings.TrimRight(t.trace.String(), "\n"), "\n"), t.extra...) {
		lines = append(lines, line{eventOf(text), text})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.event, b.event) })
	var b bytes.Buffer
	for _, l := range lines {
		b.WriteString(l.text + "\n")
	}
	fmt.Fprintf(&b, "%11.6fs %7d  %-10s %s %s\n", result.SimSeconds, result.Events, "-", result, result.Signature)
	return os.WriteFile(path, b.Bytes(), 0o666)
}

// eventOf reads the second column of a line of a trace.
func eventOf(line string) uint64 {
	_, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	number, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	event, _ := strconv.ParseUint(number, 10, 64)
	return event
}

// Difference is where two runs of one script part.
type Difference struct {
	Event uint64
	// Before has the last lines that the runs share, and A and B the next of each.
	Before []string
	A, B   string
}

// CompareTrails returns the first difference between two trail files, or nil.
func CompareTrails(pathA, pathB string) (*Difference, error) {
	const context, longestLine = 3, 16 << 20
	var trails [2]*bufio.Scanner
	for i, path := range []string{pathA, pathB} {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		trails[i] = bufio.NewScanner(file)
		trails[i].Buffer(nil, longestLine)
	}
	var before []string
	// Each trail ends with a line like no other, so one cannot be a prefix of the other.
	for trails[0].Scan() && trails[1].Scan() {
		a, b := trails[0].Text(), trails[1].Text()
		if a != b {
			return &Difference{Event: min(eventOf(a), eventOf(b)), Before: before, A: a, B: b}, nil
		}
		before = append(before[max(len(before)-context+1, 0):], a)
	}
	return nil, errors.Join(trails[0].Err(), trails[1].Err())
}
