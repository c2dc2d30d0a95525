package verify_test

import (
	"context"
	"fmt"
	"os"

	"github.com/oncesim/oncesim/broker/serve"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/verify"
)

// Any Kafka-compatible cluster will do. This one is a node of our own.
func Example() {
	dir, err := os.MkdirTemp("", "cluster")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()

	script := &faults.Script{Scenario: "append"}
	script.Set("work-seconds", "1")
	err = serve.Run(ctx, serve.Options{Dir: dir, Nodes: 1, Listen: freeAddress()}, func(addresses []string) {
		defer stop()
		result, err := verify.Run(ctx, script, verify.Options{Bootstrap: addresses})
		if err != nil {
			panic(err)
		}
		fmt.Println(result.Verdict)
	})
	if err != nil {
		panic(err)
	}
	// Output: ok
}
