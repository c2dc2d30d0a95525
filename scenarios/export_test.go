package scenarios

import "github.com/oncesim/oncesim/faults"

// CountEntries runs a script, and also returns how many raft entries it made.
func CountEntries(script *faults.Script) (*Result, int, error) {
	s, err := simulate(script, Options{}, 0)
	if err != nil {
		return nil, 0, err
	}
	defer s.world.Close()
	return s.result(), s.cluster.Entries(), nil
}
