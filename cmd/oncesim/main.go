// Command oncesim simulates a Kafka-protocol cluster under faults, and checks
// exactly-once processing.
package main

import (
	"github.com/oncesim/oncesim/cmd/oncesim/cli"
	"github.com/oncesim/oncesim/scenarios"
)

func main() { cli.Main(scenarios.Suite{}) }
