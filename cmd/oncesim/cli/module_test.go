package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// "go install PACKAGE@VERSION" refuses a module with these lines. .ci/run tries the installation itself.
func TestTheModuleCanBeInstalledByVersion(t *testing.T) {
	refused := regexp.MustCompile(`(?m)^\s*(replace|exclude)\b.*`)
	if line := refused.FindString(read(t, "../../../go.mod")); line != "" {
		t.Errorf("go.mod has %q; put replacements into go.work", line)
	}
}

// Go builds nothing in a module that the nearest go.work does not list.
func TestEachModuleHasItsOwnWorkspace(t *testing.T) {
	err := filepath.WalkDir("../../..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" || entry.Name() == "oncesim-out":
			if entry.IsDir() {
				return fs.SkipDir
			}
		case entry.Name() == "go.mod":
			_, err = os.Stat(filepath.Join(filepath.Dir(path), "go.work"))
		}
		return err
	})
	if err != nil {
		t.Errorf("%v; copy the go.work of scenarios/examples/bank", err)
	}
}
