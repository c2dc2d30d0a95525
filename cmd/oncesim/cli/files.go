package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

// readScript reads a script file, or for - standard input.
func readScript(cmd *cobra.Command, suite scenarios.Suite, path string) (*faults.Script, error) {
	if path == "-" {
		return suite.Parse("standard input", cmd.InOrStdin())
	}
	script, err := suite.ParseFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return script, err
	}
	_, notSeeds := scenarios.ParseSeeds(path)
	isScenario := slices.ContainsFunc(suite.List().Scenarios, func(s scenarios.ScenarioInfo) bool { return strings.EqualFold(s.Name, path) })
	switch {
	case notSeeds == nil && cmd.Flags().Lookup("seeds") != nil:
		return nil, fmt.Errorf("%w; expected a script file, or --seeds %s", err, path)
	case isScenario && cmd.Flags().Lookup("scenario") != nil:
		return nil, fmt.Errorf("%w; expected a script file, or --scenario %s", err, path)
	}
	return nil, err
}

// checkOut finds an --out that cannot be a folder before there is work to lose.
// It creates nothing.
func checkOut(dir string) error {
	if dir == "" {
		return errors.New("--out: expected a folder, found nothing")
	}
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			break
		} else if err == nil {
			return fmt.Errorf("--out: expected a folder, but %s is a file", path)
		}
	}
	return nil
}
