//go:build synctests

package apptest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/campaign"
)

func TestACampaignOutlivesPanicsAndSpins(t *testing.T) {
	fmt.Println("what a test prints is no part of a worker's answers")
	app := copier(same)
	app.AtLeastOnce = true
	app.Settings = []string{"fault-kinds=none", "work-seconds=2", "replace-after-ms=0"}
	copying := app.Main
	// Seeds draw two or three instances, and two to four partitions.
	app.Main = func(ctx context.Context, in *Instance) error {
		if in.Name == "worker-3" {
			go panic("no third instance was expected")
		}
		return copying(ctx, in)
	}
	dir := t.TempDir()
	options := campaign.Options{
		Dir: dir, Seeds: &scenarios.Seeds{First: 1, Last: 8}, Jobs: 2, SkipShrinking: true,
		Limits: campaign.Limits{Spin: time.Second},
	}
	spinning := app
	spinning.Main = func(context.Context, *Instance) error {
		go spinForEver()
		return nil
	}

	panicked, err := app.test(t).Search(options)
	options.Dir, options.Seeds, options.SkipReplay = t.TempDir(), &scenarios.Seeds{First: 1, Last: 1}, true
	spun, spinErr := spinning.test(t).Search(options)
	if err != nil || spinErr != nil {
		t.Fatal(err, spinErr)
	}
	if panicked.Runs != 8 || panicked.FailedRuns == 0 || panicked.FailedRuns == 8 {
		t.Errorf("expected some of 8 runs to fail:\n%s", panicked)
	}
	scripts, _ := filepath.Glob(filepath.Join(dir, "findings", "*", scenarios.ScriptFile))
	junit, _ := os.ReadFile(filepath.Join(dir, "junit.xml"))
	if len(scripts) != 1 || !strings.Contains(string(junit), "no third instance") {
		t.Errorf("expected one finding with its script, found %v and\n%s", scripts, junit)
	}
	if text := panicked.String(); !strings.Contains(text, "ONCESIM_SCRIPT="+dir) {
		t.Errorf("expected a command to replay it:\n%s", text)
	}
	if text := spun.String(); !strings.Contains(text, "spin") || !strings.Contains(text, "spinForEver") {
		t.Errorf("expected a spin, and its place:\n%s", text)
	}
}

//go:noinline
func spinForEver() {
	for turns := 0; turns >= 0; turns = (turns + 1) % 2 {
	}
}
