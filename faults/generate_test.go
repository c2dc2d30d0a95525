package faults

import (
	"reflect"
	"testing"
	"time"
)

func testProfile() Profile {
	p := Profile{
		Nodes: 3, Count: 20, Span: 30 * time.Second, ElectionTimeout: 500 * ms, RequestTimeout: time.Second,
		Moments: []Moment{
			{Kind: OnProbe, Name: "txn.prepared", Last: 50, Weight: 3, Stalls: true, Role: Coordinator},
			{Kind: OnProbe, Name: "raft.elected", Last: 5, Weight: 1},
			{Kind: OnRequest, Name: "EndTxn", Last: 50, Weight: 3},
			{Kind: OnRaft, Name: "Vote", Group: MetadataGroup, Last: 5, Weight: 1, Focus: Elections},
			{Kind: OnRaft, Name: "Snapshot", Last: 5, Weight: 1, Focus: LongJobs},
		},
	}
	for _, spec := range builtinSpecs() {
		p.Kinds = append(p.Kinds, spec.Kind)
	}
	return p
}

func TestGeneratedFaultsAreValidAndOfEveryKind(t *testing.T) {
	seen := map[Kind]bool{}
	for seed := range uint64(200) {
		profile := testProfile()
		profile.Focus = []Focus{"", "", Elections, LongJobs}[seed%4]
		script := &Script{Scenario: "pipeline", Faults: Generate(seed, profile)}
		for i, f := range mustParse(t, script.String()).Faults {
			if f.Line = 0; f != script.Faults[i] {
				t.Fatalf("seed %d: %#v is read back as %#v", seed, script.Faults[i], f)
			}
			if f.Kind == Stall && f.Trigger.Name != "txn.prepared" {
				t.Errorf("seed %d: %v stalls where a task cannot wait", seed, f)
			}
			seen[f.Kind] = true
		}
		if first := script.Faults[0]; first.Kind != Kill && first.Kind != PowerOff || first.Target.Role != Coordinator {
			t.Errorf("seed %d opens with %v, want a crash in mid-transaction", seed, first)
		}
	}
	if len(seen) != len(builtinSpecs()) {
		t.Errorf("generated only %v", seen)
	}
}

func TestManySeedsAimAtNarrowWindows(t *testing.T) {
	p := testProfile()
	for name, aims := range map[string]func(above, f Fault) bool{
		"a request that comes after its retry": func(_, f Fault) bool {
			return f.Kind == Hold && f.Trigger.Kind == OnRequest && f.For > p.RequestTimeout
		},
		"a task that waits until its node leads again": func(above, f Fault) bool {
			return above.Kind == Stall && f.Kind == MoveLeader && f.Trigger == above.Trigger && f.For < above.For
		},
		"a fault in the recovery from another": func(above, f Fault) bool {
			return f.Trigger.Then && above.For >= p.ElectionTimeout
		},
	} {
		const seeds = 60
		aiming := 0
		for seed := range uint64(seeds) {
			list := Generate(seed, p)
			for i := 1; i < len(list); i++ {
				if aims(list[i-1], list[i]) {
					aiming++
					break
				}
			}
		}
		if 3*aiming < seeds {
			t.Errorf("%d of %d seeds have %s, want a third", aiming, seeds, name)
		}
	}
}

func TestFewerFaultsAreAPrefixOfMore(t *testing.T) {
	p := testProfile()
	many := Generate(7, p)
	p.Count = 5
	if few := Generate(7, p); !reflect.DeepEqual(few, many[:5]) {
		t.Errorf("got %v, want %v", few, many[:5])
	}
}

func TestOnlyChosenKindsAreGenerated(t *testing.T) {
	p := testProfile()
	p.Kinds = []Kind{Pause}
	list := Generate(7, p)
	for _, f := range list {
		if f.Kind != Pause {
			t.Errorf("generated %v", f)
		}
	}
	if len(list) != p.Count {
		t.Errorf("generated %d faults, want %d", len(list), p.Count)
	}
}

func TestFilterTakesAlongWhatCountsFromAFault(t *testing.T) {
	script := mustParse(t, `version 1
		at 1s: kill leader
		then on request Produce: hold for 1s
		then on request EndTxn: drop
		at 2s: reset any
		then on request Fetch: drop`)
	kept := Filter(script.Faults, func(f Fault) bool { return f.Kind != Kill })
	if !reflect.DeepEqual(kept, script.Faults[3:]) {
		t.Errorf("kept %v", kept)
	}
}
