package zoo_test

import (
	"fmt"
	"log"

	"github.com/oncesim/oncesim/faults/zoo"
)

// Each of these bugs can be given to [zoo.Checkout.Hunt].
func ExampleCheckout_Bugs() {
	checkout, err := zoo.FindCheckout(".")
	if err != nil {
		log.Fatal(err)
	}
	bugs, err := checkout.Bugs()
	if err != nil {
		log.Fatal(err)
	}
	for _, bug := range bugs {
		if bug.Area == "acls" {
			fmt.Println(bug.Name, bug.Reference)
		}
	}
	// Output: kafka-13649 https://issues.apache.org/jira/browse/KAFKA-13649
}
