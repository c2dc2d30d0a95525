package checker_test

import (
	"bytes"
	"fmt"
	"html"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/model"
)

// markup would end the page's script, or add an element, if it were not text.
const markup = `</script><img src=x onerror=alert(1)>"'&`

func report(t *testing.T, h *model.History, run checker.Run) string {
	t.Helper()
	var page bytes.Buffer
	if err := checker.WriteReport(&page, h, mustCheck(t, h), run); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

// failingReport has markup in every name, and an event of every kind.
func failingReport(t *testing.T) string {
	s := newStory()
	s.app("copy").Name = markup
	s.send("f", "in", "a="+markup)
	s.init(markup, "one")
	s.init("w2.1", "two")
	commit := s.process("w2.1", 1, "a="+markup)
	s.process(markup, 1, "a="+markup)
	s.send("f", markup, "a=1")
	s.look()
	first := []checker.TxnID{{Client: "w2.1", Number: 1}}
	return report(t, &s.History, checker.Run{
		Title: markup, Replay: "oncesim run " + markup, Script: markup, Facts: []string{markup},
		Events: []checker.Event{
			{Kind: checker.LeaderEvent, Lane: "node 1", End: s.now, Subject: markup, Label: "term 1"},
			{Kind: checker.FaultEvent, Lane: markup, Start: commit.Call, End: s.now, Label: "kill " + markup, Detail: markup},
			{Kind: checker.UnfiredEvent, Label: "at 9s: " + markup, Detail: markup},
			{Kind: checker.RequestEvent, Lane: "node 1", Start: commit.Call, Label: "EndTxn v5", Txns: first},
			{Kind: checker.PhaseEvent, Lane: "node 1", Start: commit.Call + 1, Label: "PrepareCommit", Txns: first},
			{Kind: checker.MarkerEvent, Lane: "node 1", Start: s.now, Label: "commit out/0", Txns: first},
			{Kind: checker.MarkerEvent, Lane: "node 1", Start: commit.Return, Subject: "two", Label: "another's marker"},
		},
	})
}

func TestReportOfEveryHistory(t *testing.T) {
	for _, tc := range illegal {
		s := newStory()
		tc.tell(s)
		s.look()
		r := s.check(t)
		var page bytes.Buffer
		if err := checker.WriteReport(&page, &s.History, r, checker.Run{}); err != nil {
			t.Fatal(tc.name, err)
		}
		text := html.UnescapeString(page.String())
		if v := r.Violations[0]; !strings.Contains(text, v.Summary) || !strings.Contains(text, v.Promise) {
			t.Errorf("%s: the page lacks its violation", tc.name)
		}
	}
	if page := report(t, generate(1, 100, 2), checker.Run{}); !strings.Contains(page, "Every promise held") || !strings.Contains(page, "exactly-once model") {
		t.Error("a passing run's page lacks its verdict or Porcupine's view")
	}
	r := &checker.Result{}
	r.Add(checker.Violation{Check: "run", Kind: checker.Assertion, Summary: "node 2 panicked"})
	var page bytes.Buffer
	if err := checker.WriteReport(&page, nil, r, checker.Run{}); err != nil || !strings.Contains(page.String(), "node 2 panicked") {
		t.Errorf("a run without a history has no page: %v", err)
	}
}

func TestReportOfALongHistoryIsAWindow(t *testing.T) {
	h := generate(2, 20_000, 3)
	rewind(h, 0.8)
	page := report(t, h, checker.Run{})
	if len(page) > 2<<20 || !strings.Contains(page, `id="windowed"`) || strings.Contains(page, `data-op="-1"`) {
		t.Errorf("want a small page that says it is a window and has all the evidence, got %d bytes", len(page))
	}
}

func TestOperationsAndEventsShareOneWindow(t *testing.T) {
	h := generate(2, 100, 3)
	last := h.Ops[len(h.Ops)-1].Call
	events := make([]checker.Event, 32_000)
	for i := range events {
		at := last * time.Duration(i) / time.Duration(len(events))
		events[i] = checker.Event{Kind: checker.MarkerEvent, Lane: "node 1", Start: at}
	}
	page := report(t, h, checker.Run{Events: events})
	shown := 0
	for _, op := range h.Ops {
		if op.Call < last/2 {
			shown++
		}
	}
	want := fmt.Sprintf("%d of its %d operations and 16000 of its 32000 events: those from 0.0000s to %.4fs",
		shown, len(h.Ops), (last / 2).Seconds())
	if !strings.Contains(page, want) {
		t.Errorf("the page does not say %q", want)
	}
}

func TestPorcupineShowsTheHeadline(t *testing.T) {
	s := newStory()
	s.send("p", "out", "a=1")
	s.look()
	for _, op := range s.Ops {
		if op.Kind == model.Read {
			op.Records = nil
		}
	}
	headline := s.check(t).Violations[0]
	page := html.UnescapeString(report(t, &s.History, checker.Run{}))
	caption := "No order of these operations is legal. " + headline.Summary
	if headline.Kind != checker.Lost || !strings.Contains(page, caption) {
		t.Errorf("Porcupine's view does not show %v", headline)
	}
}
