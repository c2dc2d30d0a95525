package campaign_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

func ExampleRun() {
	campaign.ServeIfWorker() // first thing in main

	dir, err := os.MkdirTemp("", "campaign")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	report, err := campaign.Run(context.Background(), campaign.Options{
		Dir: dir, Scenarios: []string{"append"}, Seeds: &scenarios.Seeds{First: 1, Last: 2},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Runs, report.Verdict)
	// Output: 2 ok
}
