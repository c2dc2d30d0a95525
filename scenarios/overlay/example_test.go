package overlay_test

import (
	"context"
	"log"
	"os"

	"github.com/oncesim/oncesim/scenarios/overlay"
)

func ExampleGoTest() {
	cmd, err := overlay.GoTest(context.Background(), []string{"-run", "TestPipeline", "./..."})
	if err != nil {
		log.Fatal(err)
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		log.Fatal(err)
	}
}
