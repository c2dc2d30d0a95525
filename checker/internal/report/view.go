package report

import (
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/search"
	"github.com/oncesim/oncesim/checker/internal/verdict"
)

// A view is what Porcupine is asked to draw. The zero value is nothing.
type view struct {
	*search.Excerpt
	// headline is true if the excerpt shows the first violation.
	headline bool
}

// chooseView prefers the headline's violation, and then the one with most of its evidence.
func chooseView(f *facts.Facts, r *verdict.Result) view {
	excerpts := verdict.ExcerptsOf(r)
	if len(r.Violations) == 0 {
		if len(excerpts) == 0 {
			return view{}
		}
		i := slices.IndexFunc(excerpts, func(x *search.Excerpt) bool { return x.Check == "exactly-once" })
		return view{Excerpt: excerpts[max(i, 0)]}
	}
	headline := &r.Violations[0]
	if x := excerptOf(headline, excerpts); x != nil {
		return view{x, true}
	}
	if x := recordExcerpt(f, headline); x != nil {
		return view{x, true}
	}
	best, most := view{}, -1
	for i := range r.Violations {
		v := &r.Violations[i]
		if x, shared := excerptOf(v, excerpts), sharedEvidence(v, headline); x != nil && shared > most {
			best, most = view{Excerpt: x}, shared
		}
	}
	return best
}

func excerptOf(v *verdict.Violation, excerpts []*search.Excerpt) *search.Excerpt {
	for _, x := range excerpts {
		if x.Violated && x.Check == v.Check && x.Summary == v.Summary {
			return x
		}
	}
	return nil
}

func sharedEvidence(a, b *verdict.Violation) (n int) {
	for _, e := range a.Evidence {
		same := func(o verdict.Evidence) bool { return o.Client == e.Client && o.ID == e.ID }
		if slices.ContainsFunc(b.Evidence, same) {
			n++
		}
	}
	return n
}
