package broker_test

import (
	"fmt"
	"time"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/sim"
)

func Example() {
	world := sim.New(1, sim.Config{})
	defer world.Close()
	machine := world.Machine("node-1")
	node, err := broker.Start(machine.Start().Host(), broker.Config{NodeID: 1, Nodes: []string{machine.Address(9092)}})
	if err != nil {
		panic(err)
	}
	world.RunUntil(time.Second)

	status := node.Status()
	fmt.Println("serving:", status.Serving, "controller:", status.Metadata.Leader)
	// Output: serving: true controller: 1
}
