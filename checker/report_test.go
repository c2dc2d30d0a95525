package checker_test

import (
	"bytes"
	"context"
	"encoding/json"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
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
	return report(t, &s.History, checker.Run{
		Title: markup, Replay: "oncesim run " + markup, Script: markup, Facts: []string{markup},
		Events: []checker.Event{
			{Kind: checker.LeaderEvent, Lane: "node 1", End: s.now, Subject: markup, Label: "term 1"},
			{Kind: checker.FaultEvent, Lane: markup, Start: commit.Call, End: s.now, Label: "kill " + markup, Detail: markup},
			{Kind: checker.RequestEvent, Lane: "node 1", Start: commit.Call, End: commit.Return, Subject: "w2", Label: "EndTxn v5"},
			{Kind: checker.PhaseEvent, Lane: "node 1", Start: commit.Call + 1, Subject: "two", Label: "PrepareCommit"},
			{Kind: checker.MarkerEvent, Lane: "node 1", Start: commit.Return + 1, Subject: "two", Label: "commit out/0"},
			{Kind: checker.MarkerEvent, Lane: "node 1", Start: commit.Return + 1, Subject: "one", Label: "another's marker"},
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

// browse loads page in Chromium, runs script after it, and returns what the
// script put in the object "seen".
func browse(t *testing.T, page, script string) map[string]string {
	t.Helper()
	var browser string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil && browser == "" {
			browser = path
		}
	}
	if browser == "" {
		if os.Getenv("ONCESIM_BROWSER") == "required" {
			t.Fatal("ONCESIM_BROWSER=required, but there is no Chromium on PATH")
		}
		t.Skip("no Chromium on PATH; set ONCESIM_BROWSER=required to make that an error")
	}
	dir := t.TempDir()
	file := filepath.Join(dir, "page.html")
	page = strings.Replace(page, "<head>", `<head><script>const seen = {errors: ''};
		onerror = message => { seen.errors += message };
		alert = () => { seen.errors += 'markup ran' };</script>`, 1)
	page += "<script>" + script + "</script><script>document.body.replaceChildren('SEEN' + JSON.stringify(seen) + 'SEEN')</script>"
	if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=" + filepath.Join(dir, "profile"),
		"--window-size=1400,1400", "--dump-dom", "file://" + file,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, browser, args...).Output()
	parts := strings.Split(string(out), "SEEN")
	if err != nil || len(parts) != 3 {
		t.Fatalf("Chromium gave no result: %v", err)
	}
	var seen map[string]string
	if err := json.Unmarshal([]byte(html.UnescapeString(parts[1])), &seen); err != nil {
		t.Fatal(err)
	}
	if seen["errors"] != "" {
		t.Errorf("script errors: %s", seen["errors"])
	}
	return seen
}

func expect(t *testing.T, seen map[string]string, name string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(seen[name], part) {
			t.Errorf("%s lacks %q: %s", name, part, seen[name])
		}
	}
}

func TestReportInABrowser(t *testing.T) {
	seen := browse(t, failingReport(t), `
		const text = id => document.getElementById(id).textContent;
		const point = (type, item) => {
			const rect = timeline.canvas.getBoundingClientRect();
			timeline.canvas.dispatchEvent(new MouseEvent(type, {clientX: rect.left + timeline.x((item.start + item.end) / 2), clientY: rect.top + item.y + 3}));
		};
		seen.verdict = text('verdict');
		seen.logs = text('logs');
		seen.lanes = timeline.lanes.map(lane => lane.name).join('|') + '|';
		$('zoom-all').click();
		seen.whole = text('range');
		point('click', data.txns[0]);
		seen.selection = text('selection');
		point('pointermove', data.txns[1]);
		seen.tooltip = text('tooltip');
		$('zoom-in').click();
		seen.zoomed = text('range');
		document.querySelector('#verdict .evidence tr:last-child').click();
		seen.revealed = text('selection');
		seen.images = 'count ' + document.images.length;`)
	expect(t, seen, "verdict", "duplicate", "exactly once", "oncesim run "+markup, "Faults that fired: 1")
	expect(t, seen, "logs", "out/0", "offset 2", "</script>")
	expect(t, seen, "lanes", "node 1|", "w2|", markup+"|")
	expect(t, seen, "selection", "Transaction 1 of w2.1", "out/0@0", "EndTxn v5", "PrepareCommit", "commit out/0")
	expect(t, seen, "tooltip", "Transaction 1 of "+markup)
	expect(t, seen, "revealed", "Transaction 1 of "+markup)
	expect(t, seen, "images", "count 0")
	if seen["whole"] == seen["zoomed"] || strings.Contains(seen["selection"], "another's") {
		t.Errorf("zooming did nothing, or a transaction shows another's marker: %v", seen)
	}
}

// The simulator's events and the page's script must agree on their names.
func TestReportOfASimulatedRunInABrowser(t *testing.T) {
	script, err := faults.ParseFile("../scenarios/testdata/late-endtxn.sim")
	if err != nil {
		t.Fatal(err)
	}
	result, err := scenarios.Run(script, scenarios.Options{})
	if err == nil {
		err = result.Save(t.TempDir())
	}
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(filepath.Join(result.Dir, scenarios.ReportFile))
	if err != nil {
		t.Fatal(err)
	}
	seen := browse(t, string(page), `
		seen.verdict = $('verdict').textContent;
		seen.logs = $('logs').textContent;
		seen.tips = timeline.items.map(item => item.tip).join('|');
		select(data.txns.find(txn => txn.fate === 'committed'));
		seen.selection = $('selection').textContent;`)
	expect(t, seen, "verdict", "aborted-read", "hold for 3s", "kill this for 4s", "oncesim run ")
	expect(t, seen, "logs", "aborted, yet visible")
	expect(t, seen, "tips", "node 1", "shipments-0 (term ", "worker-1: kill", "on an abandoned connection")
	expect(t, seen, "selection", "Records", "Produce v", "EndTxn v", "PrepareCommit", "commit shipments/0")
}

func TestPorcupineViewInABrowser(t *testing.T) {
	frame := regexp.MustCompile(`srcdoc="([^"]*)"`).FindStringSubmatch(failingReport(t))
	seen := browse(t, html.UnescapeString(frame[1]), `
		seen.tips = '';
		for (const target of document.querySelectorAll('.target-rect')) {
			for (const type of ['mouseover', 'mousemove']) target.dispatchEvent(new MouseEvent(type));
			seen.tips += document.querySelector('.tooltip').textContent + ' images: ' + document.images.length;
		}
		seen.picture = document.getElementById('canvas').textContent;`)
	expect(t, seen, "picture", "w2.1: txn 1", "kill ‹/script›")
	expect(t, seen, "tips", "offsets: in/0@1", "invalid op")
	if strings.Contains(seen["tips"], "images: 1") {
		t.Error("a name became an element")
	}
}
