package scenarios

import (
	"cmp"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Generate expands a seed into a script that pins every setting. The seed
// chooses the faults, which are all optional, and the settings that are not given.
func (s Suite) Generate(scenario string, seed uint64, given ...faults.Setting) (*faults.Script, error) {
	script := &faults.Script{Scenario: scenario, Seed: seed}
	for _, setting := range given {
		script.Set(setting.Name, setting.Value)
	}
	p, err := s.prepare(script)
	if err != nil {
		return nil, err
	}
	// Scenarios get different faults from one seed, so that a sweep of all tries more.
	p.script.Faults = p.language.Generate(seed^xxhash.Sum64String(scenario), faults.Profile{
		Nodes:           p.clusterPlan.Nodes,
		Count:           p.values.Int("fault-count"),
		Kinds:           p.faultKinds(),
		Span:            min(p.values.WorkTime(), time.Hour),
		ElectionTimeout: p.clusterPlan.ElectionTimeout,
		RequestTimeout:  p.workPlan.RequestTimeout,
		LaggingBrokers:  p.values.On("lagging-brokers"),
		Moments:         p.moments(),
		Focus:           focusOf(p.values),
	})
	if more := p.workPlan.MoreFaults; more != nil {
		p.script.Faults = append(p.script.Faults, more(seed)...)
	}
	p.script.Faults = faults.Filter(p.script.Faults, func(f faults.Fault) bool { return p.refuses(f) == nil })
	markOptional(p.script.Faults)
	return p.script, nil
}

// moments lists what a generated fault can wait for.
func (p *prepared) moments() []faults.Moment {
	bursts := p.values.Int(workload.Size)
	moments := slices.Concat(requestMoments(p.values, p.workPlan.Traffic), p.clusterPlan.Moments, p.workPlan.Moments)
	find := func(name string) int {
		return slices.IndexFunc(moments, func(m faults.Moment) bool { return m.Name == name })
	}
	for _, probe := range p.scenario.Probes {
		if find(probe.Name) < 0 {
			moments = append(moments, faults.Moment{Name: probe.Name, Role: faults.Client, Last: bursts, Weight: 20})
		}
	}
	for _, probe := range p.probes {
		if i := find(probe.Name); i >= 0 {
			moments[i].Kind, moments[i].Stalls = faults.OnProbe, probe.Stalls
		}
	}
	// So that the order in which they are declared does not change what a seed stands for.
	slices.SortStableFunc(moments, func(a, b faults.Moment) int { return cmp.Compare(a.Name, b.Name) })
	return moments
}

// requestMoments says how often clients send each request, and how much it is
// worth striking there. The counts are rough: a fault that waits for too late an
// occurrence only goes to waste.
func requestMoments(v workload.Values, traffic workload.Traffic) (moments []faults.Moment) {
	bursts := v.Int(workload.Size)
	add := func(api string, last, weight int) {
		moments = append(moments, faults.Moment{Kind: faults.OnRequest, Name: api, Last: last, Weight: weight})
	}
	add("Fetch", 3*bursts, 3)
	add("Metadata", 15, 1)
	add("InitProducerID", 4, 3)
	if traffic.Transactions {
		add("Produce", 2*bursts, 15)
		add("EndTxn", bursts, 20)
		add("AddPartitionsToTxn", 2*bursts, 8)
		add("TxnOffsetCommit", bursts*3/4, 5)
		add("OffsetFetch", bursts/3, 2)
	} else {
		add("Produce", 2*bursts, 60)
	}
	switch {
	case traffic.GroupProtocol == client.ConsumerProtocol:
		add("ConsumerGroupHeartbeat", v.Scaled(80), 16)
	case traffic.GroupProtocol == client.StreamsProtocol:
		add("StreamsGroupHeartbeat", v.Scaled(80), 16)
	case traffic.Groups:
		add("JoinGroup", 3+v.Scaled(12), 5)
		add("SyncGroup", 3+v.Scaled(12), 5)
		add("Heartbeat", v.Scaled(50), 3)
	}
	if traffic.ACLs {
		add("CreateACLs", 3+v.Scaled(12), 12)
		add("DeleteACLs", v.Scaled(8), 12)
	}
	return moments
}
