package txn

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/assert"
	"github.com/oncesim/oncesim/sim/host"
)

// Marker tells a partition how a transaction ended.
type Marker struct {
	Producer
	CoordinatorEpoch int32
	Commit, TV2      bool
}

// delivery is the markers of one prepared transaction on their way.
type delivery struct {
	*Coordinator
	marker Marker
	due    []Partition
	// superseded is set when a partition has seen a later coordinator or epoch.
	superseded bool
	// answers counts the calls of the current round that have ended.
	answers int
}

// destination is the partitions that one node leads.
type destination struct {
	node       int32
	partitions []Partition
}

func (c *Coordinator) startMarkers(s *slot) {
	e := s.entry
	assert.That(e.Prepared(), "markers are sent only for a logged decision")
	d := &delivery{Coordinator: c, marker: Marker{e.Producer, c.config.Epoch, e.State == PrepareCommit, e.TV2}, due: slices.Clone(e.Partitions)}
	c.host.Go("markers", func() {
		if !d.deliver() {
			return
		}
		assert.That(len(d.due) == 0 && s.entry == e, "a decision stands until every partition has its marker")
		c.host.ProbeStall(probeCompleting)
		for c.change(s.id, nil, completed(e)) != nil {
			if !c.pause(c.config.Backoff) {
				return
			}
		}
		c.host.Probe(probeCompleted)
	})
}

// deliver sends markers until every partition has one, and reports false if
// that is now another coordinator's job.
func (d *delivery) deliver() bool {
	for !d.closed {
		if destinations := d.route(); len(destinations) > 0 {
			// One node goes first, which gives scripts a moment with some markers
			// written and the rest not sent.
			d.send(destinations[0])
			if len(destinations) > 1 {
				d.host.ProbeStall(probeBetweenMarkers)
				d.sendAll(destinations[1:])
			}
			d.assertRoundOver(destinations)
		}
		if len(d.due) == 0 {
			return true
		}
		if d.superseded || !d.pause(d.config.Backoff) {
			break
		}
		d.host.Probe(probeMarkerResent)
	}
	return false
}

func (d *delivery) route() (destinations []destination) {
	gone := map[Partition]bool{}
	for _, p := range d.due {
		node, deleted := d.cluster.Leader(p)
		if deleted {
			gone[p] = true
		} else if node != 0 {
			i := slices.IndexFunc(destinations, func(to destination) bool { return to.node == node })
			if i < 0 {
				i, destinations = len(destinations), append(destinations, destination{node: node})
			}
			destinations[i].partitions = append(destinations[i].partitions, p)
		}
	}
	d.settle(gone)
	return destinations
}

func (d *delivery) sendAll(destinations []destination) {
	running, self := len(destinations)-1, d.host.Self()
	waiting := false
	for _, to := range destinations[1:] {
		d.host.Go("markers", func() {
			d.send(to)
			if running--; running == 0 && waiting {
				self.Wake()
			}
		})
	}
	d.send(destinations[0])
	for waiting = true; running > 0; {
		d.host.Park(host.Forever)
	}
}

func (d *delivery) send(to destination) {
	if d.closed {
		return
	}
	written := map[Partition]bool{}
	for i, err := range d.cluster.WriteMarker(to.node, d.marker, to.partitions) {
		switch err {
		case nil:
			written[to.partitions[i]] = true
		case kerr.InvalidProducerEpoch, kerr.TransactionCoordinatorFenced:
			d.superseded = true
		}
	}
	d.settle(written)
	d.observeAnswered()
}

func (d *delivery) settle(done map[Partition]bool) {
	d.due = slices.DeleteFunc(d.due, func(p Partition) bool { return done[p] })
}
