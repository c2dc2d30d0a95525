package scenarios

import (
	"slices"
	"strings"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
)

// predatesOptional reports whether a script was saved by a release that did not mark its generated faults.
func predatesOptional(script *faults.Script) bool {
	const firstRevision = 5
	return script.Pinned > 0 && script.Pinned < firstRevision
}

func markOptional(list []faults.Fault) {
	for i := range list {
		list[i].Optional = true
	}
}

// demandFaults takes the verdict ok from a run in which a fault that is not
// optional never fired: it did not test what its author meant it to.
func (r *Result) demandFaults() {
	lines := r.unfired(false)
	if len(lines) == 0 {
		return
	}
	reason := strings.Join(lines, "; ")
	r.Checks = append(r.Checks, checker.CheckResult{Name: "faults", Verdict: checker.Undecided, Reason: reason})
	if r.Verdict == checker.OK {
		r.Verdict = checker.Undecided
	}
}

func (r *Result) unfired(optionalToo bool) []string {
	var lines []string
	for _, o := range r.Outcomes {
		if !o.Fired && (optionalToo || !o.Fault.Optional) {
			lines = append(lines, r.Script.Errorf(o.Fault.Line, "never fired: %q: %s", o.Fault, o.Reason).Error())
		}
	}
	return lines
}

// Unmet lists how the run falls short as a regression test: by an outcome other
// than the script expects, which by default is ok, or by a fault that never
// fired, unless its line says that it is optional.
func (r *Result) Unmet() []string {
	var unmet []string
	if text := r.unexpected(); text != "" {
		unmet = append(unmet, text)
	}
	return append(unmet, r.unfired(r.unmarked)...)
}

// AsExpected reports whether the verdict is the one that the script expects,
// which by default is ok.
func (r *Result) AsExpected() bool { return r.unexpected() == "" }

func (r *Result) unexpected() string {
	want := r.Script.Expect
	if want.Verdict == "" {
		want.Verdict = string(checker.OK)
	}
	got := faults.Expectation{Verdict: string(r.Verdict)}
	if len(r.Violations) > 0 {
		got.Kinds = []string{string(r.Violations[0].Kind)}
	}
	kindFits := len(want.Kinds) == 0 || len(got.Kinds) > 0 && slices.Contains(want.Kinds, got.Kinds[0])
	if got.Verdict == want.Verdict && kindFits {
		return ""
	}
	return r.Script.Errorf(r.Script.ExpectLine, "expected %q, got %q", want, got).Error()
}
