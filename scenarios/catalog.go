package scenarios

import (
	"cmp"
	"slices"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/sim/host"
)

// Catalog is every name that a script can use.
type Catalog struct {
	Scenarios []ScenarioInfo
	Settings  []SettingInfo
	Faults    []faults.Info
	Targets   []faults.Info
	// Raft lists the messages between nodes.
	Raft   []faults.Info
	Probes []ProbeInfo
}

// ScenarioInfo describes a scenario.
type ScenarioInfo struct {
	Name string `json:"name"`
	Help string `json:"help"`
	// Turns is how many runs it gets in each round of a campaign.
	Turns int `json:"turns"`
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

// List returns the suite's catalog. A malformed fault is left out, and every run refuses it.
func (s Suite) List() Catalog {
	language, err := s.Language()
	if err != nil {
		language = faults.Builtin()
	}
	abilities := s.newCluster().Abilities()
	c := Catalog{Faults: language.Kinds(), Targets: faults.Roles(), Raft: faults.RaftMessages()}
	probes := slices.Clone(abilities.Probes)
	for _, scenario := range s.scenarios() {
		if scenario.NeedsNodes && !abilities.LendsNodes {
			continue
		}
		c.Scenarios = append(c.Scenarios, ScenarioInfo{scenario.Name, scenario.Help, max(scenario.Turns, 1)})
		probes = append(probes, scenario.Probes...)
		for _, setting := range settingsOf(scenario, abilities, language) {
			i := slices.IndexFunc(c.Settings, func(info SettingInfo) bool { return info.Name == setting.Name })
			if i < 0 {
				i = len(c.Settings)
				c.Settings = append(c.Settings, SettingInfo{
					Name: setting.Name, Help: setting.Help, Allowed: setting.Allowed(), Choices: setting.Choices,
				})
			}
			c.Settings[i].Scenarios = append(c.Settings[i].Scenarios, scenario.Name)
		}
	}
	slices.SortFunc(c.Settings, func(a, b SettingInfo) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortStableFunc(probes, func(a, b host.ProbeInfo) int { return cmp.Compare(a.Name, b.Name) })
	for _, p := range slices.CompactFunc(probes, func(a, b host.ProbeInfo) bool { return a.Name == b.Name }) {
		c.Probes = append(c.Probes, ProbeInfo(p))
	}
	return c
}
