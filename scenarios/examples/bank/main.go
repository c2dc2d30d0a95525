// Command bank is a suite of a user's own: a scenario, a promise and a fault,
// behind oncesim's command line. docs/extending.md walks through it.
package main

import (
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/cmd/oncesim/cli"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/workload"
)

var suite = scenarios.Suite{
	Command:   "go run .",
	Scenarios: []workload.Scenario{transfers},
	Promises:  []checker.Promise{conservation},
	Faults:    []faults.Spec{veto},
}

func main() { cli.Main(suite) }
