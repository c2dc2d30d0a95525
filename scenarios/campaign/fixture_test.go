package campaign

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// version1 is a folder that a campaign wrote in version 1 of the format, less
// its pages and history. It must stay readable: do not write it again.
const version1 = "testdata/version1"

func TestFolderOfVersion1Merges(t *testing.T) {
	var saved summary
	decoder := json.NewDecoder(strings.NewReader(read(t, filepath.Join(version1, jsonFile))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&saved); err != nil {
		t.Fatal(err)
	}
	merged := mustMerge(t, version1)
	if merged.Runs != 3 || len(merged.Findings) != 1 || len(merged.Problems) > 0 || merged.Probes["txn.prepared"] != 3 {
		t.Fatal(merged)
	}
	saved.Findings[0].HasReport = false // the fixture has no pages
	if merged.figures != saved.figures || !reflect.DeepEqual(merged.Findings, saved.Findings) {
		t.Errorf("got:\n%s\nsaved:\n%s", merged, &saved)
	}
	// Its run is free to change with the simulator, but the script must still run.
	script, err := faults.ParseFile(filepath.Join(merged.Dir, merged.Findings[0].Dir, scenarios.ScriptFile))
	if err == nil {
		_, err = scenarios.Run(script, scenarios.Options{})
	}
	if err != nil {
		t.Error(err)
	}
}

func TestFolderOfVersion1IsKeptByANewCampaign(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(version1)); err != nil {
		t.Fatal(err)
	}
	if report := mustRun(t, small(dir, 1)); report.Runs != 1 {
		t.Error(report)
	}
	if kept := mustMerge(t, filepath.Join(dir, earlierDir, "1")); kept.Runs != 3 || len(kept.Findings) != 1 {
		t.Error(kept)
	}
}
