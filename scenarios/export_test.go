package scenarios

import (
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
)

// CountEntries runs a script, and also returns how many raft entries it made.
func CountEntries(script *faults.Script) (*Result, int, error) {
	r, err := Suite{}.start(script, Options{})
	if err != nil {
		return nil, 0, err
	}
	r.run(0)
	return r.result(), r.cluster.(*cluster.Simulated).Entries(), r.close()
}
