package checker_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

func TestReportInABrowser(t *testing.T) {
	b := startBrowser(t)
	late := simulated(t, "1")
	for _, part := range []struct {
		name string
		run  func(*browser)
	}{
		{"names stay text", namesStayText},
		{"events are the trace's with a late request", late.compareWithTrace},
		{"events are the trace's in version 2", simulated(t, "2").compareWithTrace},
		{"a late request is shown where it acted", late.findLateRequest},
		{"Porcupine is readable on every load", late.loadThroughLink},
		{"clicks show things in view", late.clickAround},
		{"the keyboard reaches everything", late.useKeyboard},
	} {
		t.Run(part.name, func(sub *testing.T) {
			b.t = sub
			defer func() { b.t = t }()
			part.run(b)
		})
	}
}

func (b *browser) expect(script string, parts ...string) {
	b.t.Helper()
	text := get[string](b, script)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			b.t.Errorf("%s lacks %q: %s", script, part, text)
		}
	}
}

func (b *browser) demand(condition string) {
	b.t.Helper()
	if !get[bool](b, "Boolean("+condition+")") {
		b.t.Errorf("not true: %s", condition)
	}
}

// tooltips is a script that hovers over everything in Porcupine's picture.
const tooltips = `[...document.querySelectorAll('.target-rect')].map(target => {
	for (const type of ['mouseover', 'mousemove']) target.dispatchEvent(new MouseEvent(type, {bubbles: true}));
	return document.querySelector('.tooltip').textContent + ' images: ' + document.images.length;
}).join('|') + document.body.innerText`

func namesStayText(b *browser) {
	b.open(b.write(failingReport(b.t)))
	b.expect("$('verdict').textContent", "duplicate", "oncesim run "+markup, "Faults that fired: 1", "at 9s: "+markup)
	b.expect("$('logs').textContent", "out/0", "offset 2", "</script>")
	b.expect("timeline.lanes.map(lane => lane.name + '|').join('')", "node 1|", "w2|", markup+"|")
	b.expect("select(data.txns[0]), $('selection').textContent",
		"Transaction 1 of w2.1", "out/0@0", "EndTxn v5", "PrepareCommit", "commit out/0")
	b.demand(`!$('selection').textContent.includes("another's")`)
	b.click("#verdict .evidence tr:last-child")
	b.expect("$('selection').textContent", "Transaction 1 of "+markup)
	b.demand("document.images.length === 0")
	var text string
	b.must(b.evaluate(b.frame(), tooltips, &text))
	if !strings.Contains(text, "kill ‹/script›") || !strings.Contains(text, markup) ||
		strings.Contains(text, "images: 1") {
		b.t.Errorf("a name is missing from Porcupine's view, or became an element: %s", text)
	}
}

// savedRun is the report and the text trace of one run.
type savedRun struct{ address, trace string }

// simulated runs the script in which one worker's EndTxn is held up.
func simulated(t *testing.T, txnVersion string) savedRun {
	script, err := faults.ParseFile("../scenarios/testdata/late-endtxn.sim")
	if err != nil {
		t.Fatal(err)
	}
	script.Set("txn-version", txnVersion)
	var trace strings.Builder
	result, err := scenarios.Run(script, scenarios.Options{Trace: &trace})
	if err == nil {
		err = result.Save(t.TempDir())
	}
	if err != nil {
		t.Fatal(err)
	}
	return savedRun{"file://" + filepath.Join(result.Dir, scenarios.ReportFile), trace.String()}
}

// told is what is said of one transaction: its worker's requests by their numbers, and the coordinator's part.
type told struct{ Requests, Phases, Markers []string }

var (
	workerRequest = regexp.MustCompile(
		`worker-1 +-> node\d  (AddPartitionsToTxn|AddOffsetsToTxn|Produce|TxnOffsetCommit|EndTxn) v\d+ (#\S+)`)
	phaseLine   = regexp.MustCompile(`txn id=worker-1 state=(Ongoing|Prepare\w+|Complete\w+)`)
	markerTopic = regexp.MustCompile(`Topic=(\S+)`)
)

// fromTrace cuts the trace into transactions. With one worker that is easy: its requests begin another after an
// EndTxn or a restart, and the coordinator does after each Complete.
func fromTrace(trace string) []told {
	txns := make([]told, 100)
	worker, coordinator, ended := -1, 0, true
	for line := range strings.Lines(trace) {
		request, phase := workerRequest.FindStringSubmatch(line), phaseLine.FindStringSubmatch(line)
		switch {
		case request != nil:
			if ended && request[1] != "EndTxn" {
				worker++
			}
			ended = request[1] == "EndTxn"
			txns[worker].Requests = append(txns[worker].Requests, request[2])
		case strings.HasSuffix(line, "worker-1   start\n"):
			ended = true
		case phase != nil:
			txns[coordinator].Phases = append(txns[coordinator].Phases, phase[1])
			if strings.HasPrefix(phase[1], "Complete") {
				coordinator++
			}
		case strings.Contains(line, "  reply WriteTxnMarkers"):
			for _, topic := range markerTopic.FindAllStringSubmatch(line, -1) {
				txns[coordinator].Markers = append(txns[coordinator].Markers, topic[1])
			}
		}
	}
	return txns[:worker+1]
}

func (r savedRun) compareWithTrace(b *browser) {
	b.open(r.address)
	shown := get[[]told](b, `data.txns.filter(txn => txn.lane === 'worker-1').map(txn => {
		select(txn);
		const column = (table, pattern) => [...$('selection').querySelectorAll(table + ' .op')]
			.filter(cell => table !== '.requests' || !cell.textContent.includes('ended ' + txn.name))
			.flatMap(cell => cell.textContent.match(pattern)?.[1] ?? []);
		return {
			requests: column('.requests', /from worker-1 +(#\S+)/),
			phases: column('.coordinator', /^(\w+)/), markers: column('.markers', / (\w+)\//),
		};
	})`)
	want := fromTrace(r.trace)
	if len(want) < 5 || len(shown) != len(want) {
		b.t.Fatalf("the page has %d transactions and the trace %d, want at least 5", len(shown), len(want))
	}
	for i := range want {
		if got, want := fmt.Sprintf("%+v", shown[i]), fmt.Sprintf("%+v", want[i]); got != want {
			b.t.Errorf("the worker's transaction %d shows\n%s, but the trace has\n%s", i+1, got, want)
		}
	}
}

func (r savedRun) findLateRequest(b *browser) {
	late := regexp.MustCompile(`(\d+\.\d\d)\d+s .* LATE request EndTxn v4 (#\S+)`).FindStringSubmatch(r.trace)
	if late == nil {
		b.t.Fatal("the trace has no late request")
	}
	b.open(r.address)
	b.click("#verdict .evidence tr")
	b.expect("$('selection-title').textContent", "Transaction 3 of worker-1.1")
	b.expect("document.querySelector('.ended-by').textContent",
		late[2], "arrived late, at "+late[1], "on an abandoned connection", "sent for transaction 2 of worker-1.1")
}

func (r savedRun) loadThroughLink(b *browser) {
	index := b.write(`<a href="` + r.address + `">report</a>`)
	var frame string
	for load := range 10 {
		b.open(index)
		b.click("a")
		b.waitForPage(r.address)
		frame = b.frame()
		var spilled []string
		b.must(b.evaluate(frame, `[...document.querySelectorAll('#canvas .history-text')]
			.filter(text => !(0 < text.getBBox().width && text.getBBox().width <= text.previousSibling.getBBox().width))
			.map(text => text.textContent)`, &spilled))
		if len(spilled) > 0 {
			b.t.Fatalf("load %d: these labels do not fit their boxes: %q", load+1, spilled)
		}
	}
	var tips string
	b.must(b.evaluate(frame, tooltips, &tips))
	headline := get[string](b, "document.querySelector('h1').lastChild.textContent")
	readAt := get[string](b, "document.querySelector('.evidence tr:last-child .time').textContent")
	if !strings.Contains(tips, "None is legal."+headline) || !strings.Contains(tips, "Called at "+readAt) {
		b.t.Errorf("the tooltips lack the headline %q or its time %s: %s", headline, readAt, tips)
	}
	var rows []string
	b.must(b.evaluate(frame, `scrollTo(1e6, 0), [...document.getElementById('rows').children]
		.filter(row => row.getBoundingClientRect().left >= 0).map(row => row.textContent)`, &rows))
	if !slices.Contains(rows, "worker-1") || !slices.Contains(rows, "reader-1") {
		b.t.Errorf("the rows in view are named %q", rows)
	}
}

// inView is a script that is true if the panel is in the window, and an item is on the timeline above it.
func inView(item string) string {
	return fmt.Sprintf(`(item => {
		const panel = $('selection').getBoundingClientRect(), y = $('timeline').getBoundingClientRect().top + item.y;
		return panel.height > 0 && panel.bottom <= innerHeight && y >= 0 && y + item.height <= panel.top
			&& timeline.box(item) && timeline.marked.has(item);
	})(%s)`, item)
}

func (r savedRun) clickAround(b *browser) {
	const kill = "data.events.find(event => event.label === 'kill')"
	b.open(r.address)
	b.click("#verdict .evidence tr:last-child")
	b.demand(inView("timeline.pins.at(-1)"))
	before := get[float64](b, "timeline.from")
	b.press("ArrowRight")
	b.demand(fmt.Sprint("timeline.from > ", before))

	b.click("#faults tr:last-child")
	b.demand(inView(kill))
	b.expect("$('selection').textContent", "kill this for 4s")

	// A short fault's label reaches past its end, and takes clicks all the same.
	b.click("#close")
	b.clickAt(`(fault => {
		fault.end = fault.start;
		timeline.draw();
		const box = $('timeline').getBoundingClientRect();
		return [box.left + timeline.x(fault.start) + 15, box.top + fault.y + 6];
	})(` + kill + `)`)
	b.demand(inView(kill))
}

func (r savedRun) useKeyboard(b *browser) {
	b.open(r.address)
	var reached []string
	for !slices.Contains(reached, "timeline") && len(reached) < 30 {
		b.press("Tab")
		reached = append(reached, get[string](b, "document.activeElement.id || document.activeElement.tagName"))
		b.demand("getComputedStyle(document.activeElement).outlineWidth === '2px'")
	}
	want := "TR TR SUMMARY TR TR copy txns zoom-in zoom-out zoom-evidence zoom-all timeline"
	if got := strings.Join(reached, " "); got != want {
		b.t.Fatalf("Tab reaches %s, want %s", got, want)
	}
	count := get[int](b, "data.txns.length")
	for range count {
		b.press("ArrowUp")
	}
	for i := range count {
		b.demand(inView(fmt.Sprintf("data.txns[%d]", i)))
		b.press("ArrowDown")
	}
	b.press("Escape")
	b.demand("$('selection').hidden")

	b.demand("(document.querySelector('#faults tr').focus(), true)")
	b.press("Enter")
	b.expect("$('selection').textContent", "hold for 3s")
	b.press("Escape")
	b.demand("document.activeElement.matches('#faults tr')")
}
