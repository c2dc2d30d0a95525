package scenarios

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/scenarios/internal/trace"
)

// The files of a saved run.
const (
	ScriptFile  = "script.sim"
	HistoryFile = "history.jsonl"
	ReportFile  = "report.html"
)

// Save writes the run's script, history and report into dir, which it creates,
// and sets r.Dir. The report's timeline comes from simulating the script again.
func (r *Result) Save(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	files := []struct {
		name  string
		write func(io.Writer) error
	}{
		{ScriptFile, func(w io.Writer) error { _, err := io.WriteString(w, r.Script.String()); return err }},
		{HistoryFile, r.History.Encode},
		{ReportFile, func(w io.Writer) error { return r.writeReport(w, ReplayCommand(filepath.Join(dir, ScriptFile))) }},
	}
	for _, file := range files {
		var content bytes.Buffer
		if err := file.write(&content); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, file.name), err)
		}
		if err := os.WriteFile(filepath.Join(dir, file.name), content.Bytes(), 0o666); err != nil {
			return err
		}
	}
	r.Dir = dir
	return nil
}

func (r *Result) writeReport(w io.Writer, replay string) error {
	if r.report != nil {
		return r.report(w)
	}
	p, err := prepare(r.Script)
	if err != nil {
		return err
	}
	s, timeline := newSimulation(p), trace.NewTimeline()
	defer s.world.Close()
	s.listeners = append(s.listeners, timeline.Listener())
	s.run(0)
	run := r.forReport(r.Scenario, replay, timeline.Events(s.world.Now(), r.Outcomes))
	if again := fmt.Sprintf("%016x", s.world.Digest()); again != r.Digest {
		run.Facts = append(run.Facts, "not deterministic: the timeline is of a replay with digest "+again)
	}
	return checker.WriteReport(w, r.History, &r.Result, run)
}

func (r *Result) forReport(name, replay string, events []checker.Event) checker.Run {
	return checker.Run{
		Title: fmt.Sprintf("%s, seed %d", name, r.Seed), Replay: replay, Script: r.Script.String(), Events: events,
		Facts: []string{"digest " + r.Digest, "build " + Build(), fmt.Sprintf("%d events in %.1f simulated seconds", r.Events, r.SimSeconds)},
	}
}

// ReplayCommand is the shell command that runs a script file.
func ReplayCommand(file string) string {
	if strings.HasPrefix(file, "-") {
		file = "./" + file
	}
	safe := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("/._-+=,:@", r)
	}
	if strings.ContainsFunc(file, func(r rune) bool { return !safe(r) }) {
		file = "'" + strings.ReplaceAll(file, "'", `'\''`) + "'"
	}
	return "oncesim run " + file
}
