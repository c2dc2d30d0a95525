package faults_test

import (
	"fmt"
	"strings"

	"github.com/oncesim/oncesim/faults"
)

func ExampleParse() {
	script, err := faults.Parse("example.sim", strings.NewReader(`
		version 1
		seed 7
		on txn.prepared: kill coordinator for 2000ms
	`))
	if err != nil {
		fmt.Println(err)
		return
	}
	script.Set("nodes", "5")
	fmt.Print(script)
	// Output:
	// version 1
	// scenario pipeline
	// seed 7
	// set nodes 5
	//
	// on txn.prepared 1: kill coordinator for 2s
}
