package guest

import (
	"io"

	"github.com/oncesim/oncesim/faults"
)

// Watching says how to watch a run.
type Watching struct {
	// Replay, if set, is the command that repeats the run, which then keeps a
	// timeline for its report.
	Replay string
	Trace  io.Writer
}

// Runner takes package apptest to the simulation in package scenarios, which
// sets it as it loads. So neither has to export anything for the other.
var Runner interface {
	Generate(a *Application, seed uint64, given ...faults.Setting) (*faults.Script, error)
	// Run returns a *scenarios.Result. An error means that the script or the test is bad.
	Run(*Application, *faults.Script, Watching) (any, error)
}
