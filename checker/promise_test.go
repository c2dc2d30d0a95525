package checker_test

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/checker"
)

// conservation is a promise as a user would write it.
var conservation = checker.Promise{
	Name:  "conservation",
	Text:  "The entries of the ledger add up to zero.",
	Kinds: []checker.Kind{"unbalanced"},
	Check: func(f *checker.Facts, out *checker.Findings) {
		entries, complete := f.Committed("ledger")
		if !complete {
			out.Undecided("the ledger was not read to its end")
			return
		}
		total := 0
		for _, entry := range entries {
			amount, _ := strconv.Atoi(string(entry.Value))
			total += amount
		}
		if total != 0 {
			last := entries[len(entries)-1]
			out.Report("unbalanced", checker.Found("The ledger adds up to %d.", total).CiteSlot(last, "the last entry"))
		}
	},
}

func ledger(entries ...string) *story {
	s := newStory()
	s.options.Promises = []checker.Promise{conservation}
	s.init("teller", "t")
	s.send("teller", "ledger", "a=7")
	s.abort("teller")
	s.send("teller", "ledger", entries...)
	s.commit("teller")
	return s
}

func TestAnAddedPromiseGetsEachVerdict(t *testing.T) {
	s := newStory()
	s.options.Promises = []checker.Promise{conservation}
	s.send("p", "other", "a=1")
	if r := s.check(t); verdictOf(r, "conservation") != checker.Undecided {
		t.Errorf("without the topic: %s", explain(r))
	}
	s = ledger("a=5", "b=-5")
	if r := s.check(t); verdictOf(r, "conservation") != checker.Undecided {
		t.Errorf("without a final read: %s", explain(r))
	}
	s.look()
	if r := s.check(t); r.Verdict != checker.OK || verdictOf(r, "conservation") != checker.OK {
		t.Errorf("balanced: %s", explain(r))
	}

	s = ledger("a=5", "b=-4")
	s.look()
	r := s.check(t)
	var page strings.Builder
	if err := checker.WriteReport(&page, &s.History, r, checker.Run{}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"unbalanced", "The ledger adds up to 1.", conservation.Text, "the last entry"} {
		if !strings.Contains(r.Explain(), want) || !strings.Contains(page.String(), want) {
			t.Errorf("the text or the report lacks %q: %s", want, explain(r))
		}
	}
}

func TestKindsFollowFromThePromises(t *testing.T) {
	kinds, err := checker.Kinds(conservation)
	for _, want := range []checker.Kind{"unbalanced", checker.Lost, checker.Stuck, checker.Assertion} {
		if err != nil || !slices.Contains(kinds, want) {
			t.Errorf("%v lacks %s: %v", kinds, want, err)
		}
	}
}

func TestMalformedPromisesAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*checker.Promise){
		"expected a Name":    func(p *checker.Promise) { p.Name = "two words" },
		"no other promise":   func(p *checker.Promise) { p.Name = "progress" },
		"expected a Text":    func(p *checker.Promise) { p.Text = " " },
		"expected Kinds":     func(p *checker.Promise) { p.Kinds = nil },
		"expected a Check":   func(p *checker.Promise) { p.Check = nil },
		`found "../x"`:       func(p *checker.Promise) { p.Kinds = []checker.Kind{"../x"} },
		"found the verdict":  func(p *checker.Promise) { p.Kinds = []checker.Kind{"ok"} },
		"twice":              func(p *checker.Promise) { p.Kinds = []checker.Kind{"a", "a"} },
		"reported \"unbalan": func(p *checker.Promise) { p.Kinds = []checker.Kind{"other"} },
	} {
		s := ledger("a=1")
		s.look()
		spoil(&s.options.Promises[0])
		if _, err := checker.Check(&s.History, s.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

// A user's model needs only a first state and a step.
func TestAnAddedPromiseCanUsePorcupine(t *testing.T) {
	rising := checker.Promise{
		Name: "rising", Text: "Each value is greater than the last.", Kinds: []checker.Kind{checker.NotLinearizable},
		Check: func(f *checker.Facts, out *checker.Findings) {
			values := &checker.Search{Subject: "the values", Init: ""}
			values.Step = func(last any, e *checker.Operation) (any, bool) {
				value := string(e.Op.Records[0].Value)
				return value, value > last.(string)
			}
			for _, snd := range f.Topics["t"][0].Sends {
				values.Events = append(values.Events,
					&checker.Operation{Op: snd.Op, Call: snd.Call, Return: snd.Return})
			}
			out.Linearize(values)
		},
	}
	for second, want := range map[string]checker.Verdict{"a=3": checker.OK, "a=1": checker.Violated} {
		s := newStory()
		s.options.Promises = []checker.Promise{rising}
		s.send("p", "t", "a=2")
		s.send("p", "t", second)
		s.look()
		r := s.check(t)
		if err := checker.WriteReport(io.Discard, &s.History, r, checker.Run{}); err != nil || r.Verdict != want {
			t.Errorf("%s: %v, %s", second, err, explain(r))
		}
	}
}
