package realtime

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios/internal/workload"
)

// transactionsPerSecond sizes a run whose script does not.
const transactionsPerSecond = 20

// Config describes one run.
type Config struct {
	// Script names the scenario, and any settings and faults.
	Script *faults.Script

	// Bootstrap names the cluster. Without it, Nodes processes of Executable are
	// started on loopback.
	Bootstrap  []string
	Nodes      int
	Executable string
	// FaultCommand is the shell command that strikes the nodes of Bootstrap.
	FaultCommand string
	Login        workload.Login
	TLS          *tls.Config

	// Reach bounds the wait for the cluster's first answer, and Settle each of
	// creating the topics, finishing the work after healing, and the final read.
	// Settle counts from the last commit, up to mostTimeouts times.
	Reach, Settle time.Duration
	KeepTopics    bool
	// Progress hears of phases and faults, from any goroutine.
	Progress func(format string, args ...any)
}

func (c Config) ownsNodes() bool { return len(c.Bootstrap) == 0 }

// plan checks all that can be checked without a cluster.
func (c Config) plan() (workload.Scenario, workload.Values, error) {
	scenario, ok := workload.Find(c.Script.Scenario)
	if !ok {
		var names []string
		for _, s := range workload.Catalog() {
			names = append(names, s.Name)
		}
		return scenario, nil, c.Script.Errorf(c.Script.ScenarioLine, "the scenario is %q, expected one of %s", c.Script.Scenario, strings.Join(names, ", "))
	}
	values, err := c.values(scenario)
	if err == nil {
		err = c.checkCluster(scenario.Needs(values))
	}
	if err != nil {
		return scenario, nil, err
	}
	for _, f := range c.Script.Faults {
		if err := c.checkFault(f, values.WorkTime()); err != nil {
			return scenario, nil, c.Script.Errorf(f.Line, "%q: %w", f.String(), err)
		}
	}
	return scenario, values, nil
}

// values takes each setting's default, not a seed's draw: those suit only the simulator.
func (c Config) values(scenario workload.Scenario) (workload.Values, error) {
	values := workload.Values{}
	var names []string
	for _, setting := range scenario.Settings {
		values[setting.Name], names = setting.Default, append(names, setting.Name)
	}
	for _, set := range c.Script.Settings {
		i := slices.Index(names, set.Name)
		if i < 0 {
			return nil, c.Script.Errorf(set.Line, "%s has no setting %q on a real cluster, expected one of %s", scenario.Name, set.Name, strings.Join(names, ", "))
		}
		value := strings.ToLower(strings.TrimSpace(set.Value))
		if err := scenario.Settings[i].Check(value); err != nil {
			return nil, c.Script.Errorf(set.Line, "%w", err)
		}
		values[set.Name] = value
	}
	if _, set := c.Script.Get("transactions"); !set {
		if i := slices.Index(names, "transactions"); i >= 0 {
			values["transactions"] = strconv.Itoa(min(int(values.WorkTime().Seconds())*transactionsPerSecond, scenario.Settings[i].Max))
		}
	}
	return values, nil
}

func (c Config) checkCluster(needs workload.Needs) error {
	for _, address := range c.Bootstrap {
		hostname, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); hostname == "" || n == 0 || err != nil {
			return fmt.Errorf("--bootstrap is %q, expected HOST:PORT", address)
		}
	}
	switch {
	case needs.FirstSequence != 0:
		return errors.New("first-sequence must be 0 on a real cluster")
	case c.ownsNodes() && (c.Nodes < 1 || c.Nodes > 9):
		return fmt.Errorf("--nodes is %d, expected 1 to 9", c.Nodes)
	case c.ownsNodes() && (c.FaultCommand != "" || c.Login.User != "" || c.TLS != nil):
		return errors.New("a fault command, SASL and TLS are for the cluster that --bootstrap names")
	case !c.ownsNodes() && needs.EnforceACLs:
		return fmt.Errorf("the scenario %s brings users of its own, so it runs only without --bootstrap", c.Script.Scenario)
	}
	return nil
}

func (c Config) checkFault(f faults.Fault, workTime time.Duration) error {
	switch {
	case f.Trigger.Kind != faults.AtTime:
		return errors.New(`on a real cluster a fault starts with "at TIME"`)
	case !slices.Contains([]faults.Kind{faults.Kill, faults.Pause, faults.Restart}, f.Kind):
		return errors.New("on a real cluster the faults are kill, pause and restart")
	case f.Trigger.Time >= workTime:
		return fmt.Errorf("the work ends at %v, before this fault: raise --for", workTime)
	case f.Target.Role != faults.Client && !c.ownsNodes() && c.FaultCommand == "":
		return errors.New("striking a node of --bootstrap needs --fault-command")
	}
	return nil
}
