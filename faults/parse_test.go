package faults

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const sample = `# Kill the coordinator between the commit decision and its markers.
version 1
scenario pipeline
seed 7
set nodes 3

on txn.prepared 3: kill coordinator for 2s
on txn.marker-written 5: kill leader for 500ms
at 4s: isolate node 2 for 3s
on request EndTxn 8: hold for 5s
`

func mustParse(t testing.TB, text string) *Script {
	t.Helper()
	script, err := Parse("test.sim", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestParse(t *testing.T) {
	want := &Script{
		file: "test.sim", Scenario: "pipeline", ScenarioLine: 3, Seed: 7,
		Comment:  []string{"Kill the coordinator between the commit decision and its markers."},
		Settings: []Setting{{"nodes", "3", 5}},
		Faults: []Fault{
			{Trigger: Trigger{Kind: OnProbe, Name: "txn.prepared", Count: 3}, Kind: Kill, Target: Target{Role: Coordinator}, For: 2 * time.Second, Line: 7},
			{Trigger: Trigger{Kind: OnProbe, Name: "txn.marker-written", Count: 5}, Kind: Kill, Target: Target{Role: Leader}, For: time.Second / 2, Line: 8},
			{Trigger: Trigger{Kind: AtTime, Time: 4 * time.Second}, Kind: Isolate, Target: Target{Role: Node, Index: 2}, For: 3 * time.Second, Line: 9},
			{Trigger: Trigger{Kind: OnRequest, Name: "EndTxn", Count: 8}, Kind: Hold, For: 5 * time.Second, Line: 10},
		},
	}
	if got := mustParse(t, sample); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v\nwant %#v", *got, *want)
	}
}

func TestParseAsPeopleSaveIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	comment, body, _ := strings.Cut(sample, "\n")
	for name, text := range map[string]string{
		"CRLF":           strings.ReplaceAll(sample, "\n", "\r\n"),
		"CR":             strings.ReplaceAll(sample, "\n", "\r"),
		"BOM":            "\uFEFF" + sample,
		"UTF-16":         utf16,
		"no last break":  strings.TrimSpace(sample),
		"blank lines":    strings.ReplaceAll(sample, "\n", "\n \n\n"),
		"upper case":     comment + "\n" + strings.ToUpper(body),
		"stray spaces":   comment + "\n" + strings.NewReplacer(" ", " \t\u00a0", ":", " :", "\n", " \n ").Replace(body),
		"tight colons":   strings.ReplaceAll(sample, ": ", ":"),
		"equals sign":    strings.ReplaceAll(sample, "nodes 3", "nodes = 3"),
		"later comments": comment + "\n" + strings.ReplaceAll(body, "\n", " # why: kill all\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := mustParse(t, text).String(); got != sample {
				t.Errorf("read as\n%s", got)
			}
		})
	}
}

func TestParseNamesTheLineAndWhatItExpected(t *testing.T) {
	for line, want := range map[string]string{
		"version 1":                              `"version" is already on line 1`,
		"kill node 1":                            `a fault that starts with at, on or then, found "kill"`,
		"seed -1":                                `expected a seed`,
		"seed 18446744073709551616":              `from 0 to 18446744073709551615`,
		"seed 1 2":                               `expected the end of the line, found "2"`,
		"set nodes":                              `expected a value for "nodes"`,
		"expect fine":                            `expected "ok" or "violation" or "undecided"`,
		"expect ok lost":                         `expected the end of the line`,
		"recorded build x digest 12":             `16 hexadecimal digits`,
		"at 4: kill node 1":                      `a time with its unit`,
		"at -4s: kill node 1":                    `a time from 0s`,
		"at 2h: kill node 1":                     `to 1h0m0s`,
		"at 4s kill node 1":                      `expected ":", found "kill"`,
		"at 4s: explode node 1":                  `expected a fault (kill, power-off,`,
		"at 4s: kill":                            `expected a target (node, leader,`,
		"at 4s: kill node 0":                     `a node's id, a whole number from 1`,
		"at 4s: kill node 1 for 0s":              `above zero`,
		"at 4s: kill node 1 until 3s":            `the form is "kill TARGET [for TIME]"`,
		"at 4s: kill leader orders/x":            `a partition's number`,
		"at 4s: kill this":                       `a fault that starts with "on"`,
		"at 4s: hold for 1s":                     `hold needs a message`,
		"at 4s: stall for 1s":                    `stall needs a task`,
		"at 4s: slow-disk any by 1m":             `at most 30s`,
		"at 4s: rot all":                         `cannot strike all`,
		"at 4s: fill-disk client":                `cannot strike a client`,
		"at 4s: flap any every 1ns for 1s":       `at least 1ms`,
		"at 4s: drift any by 5":                  `a whole percentage`,
		"at 4s: drift any by -100%":              `a drift from -90%`,
		"at 4s: drift any by 0%":                 `drift by nothing`,
		"at 4s: jump any by 0s":                  `jump by nothing`,
		"at event 0: reseed 1":                   `an event number`,
		"on txn.prepared 0: kill this":           `a whole number from 1`,
		"on request Frobnicate: drop":            `a Kafka API such as`,
		"on request Unknown: drop":               `a Kafka API such as`,
		"on request EndTxn after 1s: drop":       `expected no "after"`,
		"on : drop":                              `expected a probe`,
		"\x00" + strings.Repeat("x", 1000):       `xxx"...`,
		"at 1s: kill all for 99999999999999999h": `a time with its unit`,
	} {
		_, err := Parse("bad.sim", strings.NewReader("version 1\n\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "bad.sim: line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50q: got %v, want line 3 and %s", line, err, want)
		}
	}
}

func TestParseRefusesWholeFiles(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "is empty",
		"# only a comment\n":                  "is empty",
		"seed 1\nversion 1":                   `expected "version 1" before anything else`,
		"version 2":                           "has version 2; expected 1",
		"version 1\nset a 1\nset A 2":         `line 3: "set a" is already on line 2`,
		strings.Repeat("#", maxScriptBytes+1): "at most 1048576 bytes",
		"version 1\n" + strings.Repeat("at 1s: reset all\n", maxFaults+1): "at most 10000 faults",
	} {
		if _, err := Parse("bad.sim", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

func drawTime(t *rapid.T, least time.Duration) time.Duration {
	return time.Duration(rapid.Int64Range(int64(least), int64(maxTime)).Draw(t, "time"))
}

func drawTarget(t *rapid.T) Target {
	return rapid.SampledFrom([]Target{
		{Role: Node, Index: 3}, {Role: Leader}, {Role: Leader, Name: "My.topic", Index: 2}, {Role: Coordinator}, {Role: Controller},
		{Role: Follower}, {Role: Any}, {Role: All}, {Role: Client}, {Role: Client, Name: "worker-1"}, {Role: This},
	}).Draw(t, "target")
}

func drawFault(t *rapid.T) Fault {
	spec := rapid.SampledFrom(builtinSpecs()).Draw(t, "kind")
	count := rapid.Uint64Range(1, math.MaxInt64).Draw(t, "count")
	f := Fault{Kind: spec.Kind, Trigger: rapid.SampledFrom([]Trigger{
		{Kind: AtTime, Time: drawTime(t, 0)},
		{Kind: AtEvent, Count: count},
		{Kind: OnProbe, Name: "txn.prepared", Count: count},
		{Kind: OnProbe, Name: "txn.prepared", Count: count, Time: drawTime(t, 0)},
		{Kind: OnRequest, Name: "EndTxn", Count: count},
		{Kind: OnReply, Name: PeerAPI, Count: count},
		{Kind: OnRaft, Name: "Vote", Count: count},
		{Kind: OnRaft, Name: "Append", Group: "My.topic/2", Count: count},
	}).Draw(t, "trigger")}
	if spec.has(HasTarget) {
		f.Target = drawTarget(t)
	}
	if spec.has(hasTo) {
		f.To = drawTarget(t)
	}
	if spec.has(HasBy) {
		f.By = drawTime(t, -maxTime) / 200
	}
	if spec.has(HasPercent) {
		f.Percent = rapid.IntRange(minDrift, maxDrift).Draw(t, "percent")
	}
	if spec.has(HasEvery) {
		f.Every = drawTime(t, minEvery)
	}
	if spec.has(HasFor | MayLast) {
		f.For = drawTime(t, 0)
	}
	f.Optional = rapid.Bool().Draw(t, "optional")
	if spec.has(hasSeed) {
		f.Seed = rapid.Uint64().Draw(t, "seed")
	}
	return f
}

func TestScriptsParseAsTheyPrint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := &Script{
			Scenario: "append",
			Seed:     rapid.Uint64().Draw(t, "seed"),
			Pinned:   rapid.IntRange(0, 9).Draw(t, "pinned"),
			Settings: []Setting{{Name: "fault-kinds", Value: "kill,hold"}},
			Expect:   rapid.SampledFrom([]Expectation{{}, {Verdict: "ok"}, {"violation", []string{"lost", "stuck"}}}).Draw(t, "expect"),
			Recorded: rapid.SampledFrom([]Recording{{}, {"v0.1.0+Dirty", "00112233445566ff"}}).Draw(t, "recorded"),
		}
		for _, f := range rapid.SliceOfN(rapid.Custom(drawFault), 0, 30).Draw(t, "faults") {
			if f.Validate() == nil {
				want.Faults = append(want.Faults, f)
			}
		}
		got, err := Parse("", strings.NewReader(want.String()))
		if err != nil {
			t.Fatal(err)
		}
		got.ScenarioLine, got.PinnedLine, got.ExpectLine, got.Settings[0].Line = 0, 0, 0, 0
		for i := range got.Faults {
			got.Faults[i].Line = 0
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v\nwant %#v", *got, *want)
		}
	})
}

func TestCommentsCannotBecomeStatements(t *testing.T) {
	script := &Script{Scenario: "pipeline", Comment: []string{"one\rat 1s: kill all\nversion 2"}}
	if got := mustParse(t, script.String()); len(got.Faults) != 0 || len(got.Comment) != 3 {
		t.Errorf("read as\n%s", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("version 1\non reply Peer after 1s: block client x to leader t/1\nat event 9: reseed 3")
	f.Fuzz(func(t *testing.T, text string) {
		script, err := Parse("fuzz.sim", strings.NewReader(text))
		if err != nil {
			return
		}
		if printed := script.String(); mustParse(t, printed).String() != printed {
			t.Errorf("printing is not stable:\n%s", printed)
		}
	})
}

func TestFaultsOnCalls(t *testing.T) {
	for line, refusal := range map[string]string{
		"on call database 3: pause this for 1m0s":  "",
		"on return database 1: fail for 2s":        "",
		"on call database 2: hold for 2s":          "",
		"on call database 2: fail NOT_COORDINATOR": "no error of Kafka's",
		"on call database 2 after 1s: fail":        "acts at once",
		"on call database 2: drop":                 "needs a message",
		"on call: fail":                            "a service's name",
	} {
		script, err := Parse("", strings.NewReader("version 1\n"+line))
		switch {
		case refusal == "" && (err != nil || script.Faults[0].String() != line):
			t.Errorf("%q is read as %v, %v", line, script, err)
		case refusal != "" && (err == nil || !strings.Contains(err.Error(), refusal)):
			t.Errorf("%q: got %v, want %q", line, err, refusal)
		}
	}
}
