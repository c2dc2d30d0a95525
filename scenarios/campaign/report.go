package campaign

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios"
)

// Report is the result of a campaign. The findings, the coverage and the rest
// are in its text and its JSON, which docs/campaigns.md describes.
type Report struct {
	// Verdict is the worst of any run. It is undecided for want of Finished, too.
	Verdict  checker.Verdict
	Finished bool
	// Runs counts all runs, and FailedRuns those with a violation.
	Runs, FailedRuns int
	// Problems are what [Suite.Merge] found wrong with its folders.
	Problems []string

	summary summary
}

// String gives the report as a terminal shows it.
func (r *Report) String() string { return r.summary.String() }

// MarshalJSON gives what the folder's summary.json holds.
func (r Report) MarshalJSON() ([]byte, error) { return json.Marshal(r.summary) }

func (f *folder) writeReports(suite scenarios.Suite, s *state) (*Report, error) {
	for _, found := range s.Findings {
		gone := func(name string) bool {
			_, err := os.Stat(filepath.Join(f.path(found.Dir), name))
			return errors.Is(err, fs.ErrNotExist)
		}
		found.HasReport = found.HasReport && !gone(scenarios.ReportFile)
		if !found.Studied || gone(scenarios.ScriptFile) {
			if err := found.writeBareFolder(f.path(found.Dir)); err != nil {
				return nil, err
			}
		}
	}
	r := s.summary(suite, f.dir)
	for name, write := range map[string]func(io.Writer) error{
		jsonFile: r.writeJSON, markdownFile: r.writeMarkdown, junitFile: r.writeJUnit, indexFile: r.writeIndex,
	} {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			return nil, err
		}
		if err := replaceFile(f.path(name), content.Bytes()); err != nil {
			return nil, err
		}
	}
	return &Report{Verdict: r.Verdict, Finished: r.Finished, Runs: r.Runs, FailedRuns: r.FailedRuns, Problems: r.Problems, summary: *r}, nil
}

// writeBareFolder saves the script alone.
func (f *finding) writeBareFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, scenarios.ScriptFile), []byte(cmp.Or(f.ScriptText, f.Script)), 0o666)
}
