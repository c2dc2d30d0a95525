package campaign

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/oncesim/oncesim/checker/plural"
	"github.com/oncesim/oncesim/scenarios"
)

func joined[T fmt.Stringer](list []T) string {
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = item.String()
	}
	return strings.Join(texts, ", ")
}

func (r *summary) headline() string {
	text := fmt.Sprintf("%s in %s", plural.Of(len(r.Findings), "finding"), plural.Of(r.Runs, "run"))
	if len(r.Findings) == 0 {
		text = "No finding in " + plural.Of(r.Runs, "run")
	}
	if r.UndecidedRuns > 0 {
		text += fmt.Sprintf(", %d undecided", r.UndecidedRuns)
	}
	if !r.Finished {
		text += ", unfinished"
	} else if r.RunsLeft > 0 {
		text += fmt.Sprintf(", with %d more not made", r.RunsLeft)
	}
	if len(r.Problems) > 0 {
		text += ", " + plural.Of(len(r.Problems), "problem") + " with the shards"
	}
	return text
}

// facts are the sentences that every form of the report gives.
func (r *summary) facts() []string {
	scope := "Seeds " + r.Seeds
	if first, open := strings.CutSuffix(r.Seeds, ".."); open {
		scope = "Seeds from " + first
	}
	if r.ShardCount > 1 {
		scope += ", " + shardNames(r.Shards, r.ShardCount)
	}
	if len(r.Settings) > 0 {
		scope += ", with " + strings.Join(r.Settings, " ")
	}
	facts := []string{
		fmt.Sprintf("%s, on build %s.", scope, r.Build),
		fmt.Sprintf("%.0f simulated seconds in %.1f CPU-seconds; %s made twice to check determinism.",
			r.SimSeconds, r.CPUSeconds, plural.Of(r.Rechecked, "run")),
	}
	if r.RunsLeft > 0 {
		facts = append(facts, fmt.Sprintf("The search ended before its seeds did, and left %d of their runs unmade.", r.RunsLeft))
	}
	if len(r.Memory.PeakMiB) > 0 {
		facts = append(facts, r.Memory.sentence())
	}
	if r.Features > 0 {
		facts = append(facts, fmt.Sprintf("The search was guided: %d of the runs followed up near misses, among %d signals.",
			r.Branches, r.Features))
	}
	if first := r.FirstFinding; first != nil {
		facts = append(facts, fmt.Sprintf("The first finding came after %s and %.1f CPU-seconds.",
			plural.Of(first.Runs, "run"), first.CPUSeconds))
	}
	if len(r.Findings) >= mostFindings {
		facts = append(facts, fmt.Sprintf("A search stops at %d findings.", mostFindings))
	}
	if len(r.Undecided) > 0 {
		facts = append(facts, "Undecided: "+joined(r.Undecided)+".")
	}
	return facts
}

func (r *summary) gaps() []string {
	line := func(title string, missing []string, of int) string {
		if len(missing) == 0 {
			return fmt.Sprintf("%s: none of %d.", title, of)
		}
		return fmt.Sprintf("%s (%d of %d): %s.", title, len(missing), of, strings.Join(missing, ", "))
	}
	return []string{line("Probes never hit", r.ProbesUnhit, len(r.Probes)), line("Faults never fired", r.FaultsUnfired, len(r.Faults))}
}

// table has a header, a row for each scenario, and one for all.
func (r *summary) table() [][]string {
	rows := [][]string{{"scenario", "runs", "ok", "violation", "undecided", "median commits", "leader killed mid-txn", "CPU seconds"}}
	add := func(name string, t figures) {
		row := []string{name}
		for _, n := range []int{t.Runs, t.Runs - t.FailedRuns - t.UndecidedRuns, t.FailedRuns, t.UndecidedRuns, t.MedianCommits} {
			row = append(row, strconv.Itoa(n))
		}
		rows = append(rows, append(row, fmt.Sprintf("%d%%", 100*t.LeaderKilledRuns/max(t.Runs, 1)), fmt.Sprintf("%.1f", t.CPUSeconds)))
	}
	for _, s := range r.Scenarios {
		add(s.Name, s.figures)
	}
	if len(r.Scenarios) > 1 {
		add("all", r.figures)
	}
	return rows
}

func (f reportedFinding) status() string {
	text := "not shrunk"
	if f.Shrunk != nil {
		text = "shrunk to " + f.Shrunk.String()
	}
	if f.Confirmed {
		return text + ", confirmed in a fresh process"
	}
	return text + ", not confirmed in a fresh process"
}

func (f reportedFinding) occurrence() string {
	more := ""
	if f.Runs > len(f.Examples) {
		more = ", ..."
	}
	return fmt.Sprintf("%s (%s%s); %s", plural.Of(f.Runs, "run"), joined(f.Examples), more, f.status())
}

// replay is the command to give where the campaign ran.
func (r *summary) replay(f reportedFinding) string {
	return r.suite.ReplayCommand(filepath.Join(r.Dir, filepath.FromSlash(f.Dir), scenarios.ScriptFile))
}

// faultLines is the script without the long list of its settings.
func (f reportedFinding) faultLines() string {
	var b strings.Builder
	for line := range strings.Lines(f.ScriptText) {
		if strings.HasPrefix(line, "on ") || strings.HasPrefix(line, "at ") || strings.HasPrefix(line, "# "+keptSettings) {
			b.WriteString(line)
		}
	}
	return b.String()
}

// String gives the report as a terminal shows it.
func (r *summary) String() string {
	var b strings.Builder
	for _, f := range r.Findings {
		dir := filepath.Join(r.Dir, filepath.FromSlash(f.Dir))
		fmt.Fprintf(&b, "== %s\n%s\n%s", f.Signature, f.occurrence(), f.Explanation)
		if f.Shrunk != nil {
			for line := range strings.Lines(f.faultLines()) {
				b.WriteString("  | " + line)
			}
		}
		fmt.Fprintf(&b, "  replay: %s\n", r.replay(f))
		if f.HasReport {
			fmt.Fprintf(&b, "  report: %s\n", filepath.Join(dir, scenarios.ReportFile))
		}
		b.WriteByte('\n')
	}
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, row := range r.table() {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	fmt.Fprintf(&b, "\n%s\n", strings.Join(append(r.facts(), r.gaps()...), "\n"))
	for _, problem := range r.Problems {
		fmt.Fprintln(&b, "problem:", problem)
	}
	fmt.Fprintf(&b, "%s: %s\n", r.headline(), filepath.Join(r.Dir, indexFile))
	return b.String()
}

var (
	markup    = regexp.MustCompile("[\\\\`*_\\[\\]<>&|#~$@!]")
	backticks = regexp.MustCompile("`{3,}")
)

func inline(text string) string {
	return markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
}

// fenced uses a fence that is longer than any in the text.
func fenced(text string) string {
	fence := "```"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	return fence + "\n" + strings.TrimRight(text, "\n") + "\n" + fence + "\n"
}

func (r *summary) writeMarkdown(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "# oncesim: %s\n\n", r.headline())
	for _, problem := range r.Problems {
		fmt.Fprintf(&b, "- **Problem:** %s\n", inline(problem))
	}
	for _, fact := range r.facts() {
		fmt.Fprintf(&b, "- %s\n", inline(fact))
	}
	for _, f := range r.Findings {
		fmt.Fprintf(&b, "\n## %s\n\n%s.\n\n%s\n%s", inline(f.Signature), inline(f.occurrence()), fenced(f.Explanation), fenced(f.faultLines()+"$ "+r.replay(f)))
	}
	b.WriteString("\n## Scenarios\n\n")
	for i, row := range r.table() {
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&b, "|---|%s\n", strings.Repeat("--:|", len(row)-1))
		}
	}
	b.WriteString("\n## Coverage\n\n")
	for _, gap := range r.gaps() {
		fmt.Fprintf(&b, "- %s\n", inline(gap))
	}
	_, err := io.WriteString(w, b.String())
	return err
}
