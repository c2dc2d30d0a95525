package scenarios

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/oncesim/oncesim/checker"
)

// The files of a saved run.
const (
	ScriptFile  = "script.sim"
	HistoryFile = "history.jsonl"
	ReportFile  = "report.html"
)

// Save writes the run's script, history and report into dir, which it creates,
// and sets r.Dir. A file that fails does not keep the others from being written.
func (r *Result) Save(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	replay := cmp.Or(r.Replay, r.suite.ReplayCommand(filepath.Join(dir, ScriptFile)))
	save := func(name string, write func(io.Writer) error) {
		var content bytes.Buffer
		path := filepath.Join(dir, name)
		if writeErr := write(&content); writeErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", path, writeErr))
		} else {
			err = errors.Join(err, os.WriteFile(path, content.Bytes(), 0o666))
		}
	}
	save(ScriptFile, func(w io.Writer) error { _, err := io.WriteString(w, r.Script.String()); return err })
	save(HistoryFile, r.History.Encode)
	save(ReportFile, func(w io.Writer) error { return r.writeReport(w, replay) })
	if err == nil {
		r.Dir = dir
	}
	return err
}

func (r *Result) writeReport(w io.Writer, replay string) error {
	run := checker.Run{
		Title: fmt.Sprintf("%s, seed %d", r.Scenario, r.Seed), Replay: replay, Script: r.Script.String(), Events: r.timeline,
		Log: r.Log,
		Facts: []string{
			"digest " + r.Digest, "build " + Build(), fmt.Sprintf("%d events in %.1f simulated seconds", r.Events, r.SimSeconds),
		},
	}
	if r.Title != "" {
		run.Title, run.Facts = r.Title, []string{"build " + Build()}
	}
	if r.repeatable {
		again, err := r.suite.start(r.Script, Options{Timeline: true})
		if err != nil {
			return err
		}
		defer again.close()
		again.run(0)
		run.Events = again.timeline.Events(r.History, again.world.Now(), r.Outcomes)
		if digest := fmt.Sprintf("%016x", again.world.Digest()); digest != r.Digest {
			run.Facts = append(run.Facts, "not deterministic: the timeline is of a replay with digest "+digest)
		}
	}
	return checker.WriteReport(w, r.History, &r.Result, run)
}

// ReplayCommand is the shell command that runs a script file.
func (s Suite) ReplayCommand(file string) string {
	if s.Replay != nil {
		return s.Replay(file)
	}
	return s.CommandName() + " run " + ShellWord(file)
}
