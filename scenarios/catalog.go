package scenarios

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/settings"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// LeaderKilledMidTxn is the probe that counts crashes of a node that leads a
// partition, or is the coordinator, of an unfinished transaction.
const LeaderKilledMidTxn = "leader-killed-mid-txn"

// Catalog is every name that a script can use.
type Catalog struct {
	Scenarios []ScenarioInfo
	Settings  []SettingInfo
	Faults    []faults.Info
	Targets   []faults.Info
	Probes    []ProbeInfo
}

// ScenarioInfo describes a scenario.
type ScenarioInfo struct {
	Name string `json:"name"`
	Help string `json:"help"`
}

// SettingInfo describes a setting.
type SettingInfo struct {
	Name string `json:"name"`
	Help string `json:"help"`
	// Allowed describes its values, and Choices lists them if they are few.
	Allowed string   `json:"allowed"`
	Choices []string `json:"choices,omitempty"`
	// Scenarios names those that have the setting.
	Scenarios []string `json:"scenarios"`
}

// ProbeInfo describes a probe.
type ProbeInfo struct {
	Name string `json:"name"`
	Help string `json:"help"`
	// Stalls is true if a script can make the task wait there.
	Stalls bool `json:"stalls"`
}

// List returns the catalog.
func List() Catalog {
	c := Catalog{Faults: faults.Kinds(), Targets: faults.Roles()}
	for _, scenario := range workload.Catalog() {
		c.Scenarios = append(c.Scenarios, ScenarioInfo{scenario.Name, scenario.Help})
		for _, s := range settings.Of(scenario) {
			i := slices.IndexFunc(c.Settings, func(info SettingInfo) bool { return info.Name == s.Name })
			if i < 0 {
				i = len(c.Settings)
				c.Settings = append(c.Settings, SettingInfo{Name: s.Name, Help: s.Help, Allowed: s.Allowed(), Choices: s.Choices})
			}
			c.Settings[i].Scenarios = append(c.Settings[i].Scenarios, scenario.Name)
		}
	}
	slices.SortFunc(c.Settings, func(a, b SettingInfo) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range allProbes() {
		c.Probes = append(c.Probes, ProbeInfo(p))
	}
	return c
}

func allProbes() []host.ProbeInfo {
	probes := slices.Concat(broker.Probes(), workload.Probes(), []host.ProbeInfo{{
		Name: LeaderKilledMidTxn,
		Help: "a node crashed while it led a partition, or was the coordinator, of an unfinished transaction",
	}})
	slices.SortFunc(probes, func(a, b host.ProbeInfo) int { return cmp.Compare(a.Name, b.Name) })
	return probes
}
