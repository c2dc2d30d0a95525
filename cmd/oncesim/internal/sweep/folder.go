package sweep

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/oncesim/oncesim/scenarios"
)

// Folder is where under out to save a run. It spares a folder that holds another
// script, which its user may have edited, or a history or report without one.
func Folder(out string, result *scenarios.Result) string {
	first := filepath.Join(out, fmt.Sprintf("%s-%d", result.Scenario, result.Seed))
	script := result.Script.String()
	dir := first
	for n := 2; isTaken(dir, script); n++ {
		dir = fmt.Sprintf("%s.%d", first, n)
	}
	return dir
}

func isTaken(dir, script string) bool {
	if old, _ := os.ReadFile(filepath.Join(dir, scenarios.ScriptFile)); string(old) == script {
		return false
	}
	return slices.ContainsFunc([]string{scenarios.ScriptFile, scenarios.HistoryFile, scenarios.ReportFile}, func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	})
}
