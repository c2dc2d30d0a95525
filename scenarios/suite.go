package scenarios

import (
	"cmp"
	"io"
	"slices"

	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/cluster"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/scenarios/workload/builtin"
)

// Suite is all that scripts can name. The zero value is the built-in suite. A
// suite never changes, so its methods may be called in parallel.
type Suite struct {
	// Command starts the suite's command line in a shell, for the replay commands
	// that reports print. The default is "oncesim".
	Command string
	// Replay, if set, gives the command that runs a script file, in place of Command's "run".
	Replay func(file string) string
	// Scenarios take the place of the built-in ones. The first is the default.
	// To keep ours too, append [builtin.Scenarios].
	Scenarios []workload.Scenario
	// Cluster makes the cluster of one run. The default is [cluster.NewSimulated].
	Cluster func() cluster.Cluster
	// Promises and Faults come beside the built-in ones.
	Promises []checker.Promise
	Faults   []faults.Spec
}

func (s Suite) scenarios() []workload.Scenario {
	if len(s.Scenarios) == 0 {
		return builtin.Scenarios()
	}
	return s.Scenarios
}

func (s Suite) newCluster() cluster.Cluster {
	if s.Cluster == nil {
		return cluster.NewSimulated()
	}
	return s.Cluster()
}

// DefaultScenario is that of a script or a command that names none.
func (s Suite) DefaultScenario() string { return s.scenarios()[0].Name }

// CommandName is Command, or its default.
func (s Suite) CommandName() string { return cmp.Or(s.Command, "oncesim") }

// Language is the suite's kinds of fault.
func (s Suite) Language() (*faults.Language, error) { return faults.NewLanguage(s.Faults...) }

// Parse reads a script that may use the suite's own faults. Errors call it name.
func (s Suite) Parse(name string, text io.Reader) (*faults.Script, error) {
	language, err := s.Language()
	if err != nil {
		return nil, err
	}
	return s.withScenario(language.Parse(name, text))
}

// ParseFile is [Suite.Parse] for a file.
func (s Suite) ParseFile(path string) (*faults.Script, error) {
	language, err := s.Language()
	if err != nil {
		return nil, err
	}
	return s.withScenario(language.ParseFile(path))
}

func (s Suite) withScenario(script *faults.Script, err error) (*faults.Script, error) {
	if err == nil && script.ScenarioLine == 0 {
		script.Scenario = s.DefaultScenario()
	}
	return script, err
}

// kinds lists the violations that a script may expect.
func (s Suite) kinds(abilities cluster.Abilities) ([]checker.Kind, error) {
	kinds, err := checker.Kinds(s.Promises...)
	return slices.Concat(kinds, []checker.Kind{kindWrongAnswer}, abilities.Kinds, processKinds()), err
}

// Generate is [Suite.Generate] in the built-in suite.
func Generate(scenario string, seed uint64, given ...faults.Setting) (*faults.Script, error) {
	return Suite{}.Generate(scenario, seed, given...)
}

// Run is [Suite.Run] in the built-in suite.
func Run(script *faults.Script, options Options) (*Result, error) {
	return Suite{}.Run(script, options)
}

// List is [Suite.List] of the built-in suite.
func List() Catalog { return Suite{}.List() }
