package serve

import (
	"errors"
	"strings"
)

var errDamaged = errors.New("found its data damaged, and was told to stop at that")

// stopsOnDamage ends a node at the probes that precede every repair and rebuild.
type stopsOnDamage struct{ leveledHost }

func (h stopsOnDamage) Probe(name string) {
	if strings.HasSuffix(name, ".damage-found") {
		h.Exit(errDamaged)
	}
}

func (h stopsOnDamage) ProbeStall(name string) { h.Probe(name) }
