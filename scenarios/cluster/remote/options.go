package remote

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// Options says which cluster to use. Errors name each field by its flag in "oncesim verify".
type Options struct {
	// Bootstrap lists HOST:PORT of some brokers. Without it, the run starts Nodes
	// processes of Executable, an oncesim binary, on loopback.
	Bootstrap  []string
	Nodes      int
	Executable string

	// User, if set, logs in by Mechanism: PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
	Mechanism, User, Password string
	// TLS, if set, secures every connection.
	TLS *tls.Config
	// FaultCommand is a shell command that does $ONCESIM_ACTION (kill, stop,
	// restart, pause or resume) to the broker with the id $ONCESIM_NODE.
	FaultCommand string

	// Profile is the promises to check (model.Kafka).
	Profile model.Profile
	// Reach bounds the wait for the cluster's first answer (10 s).
	Reach time.Duration
	// Settle bounds each of creating the topics, finishing the work once the
	// faults have healed, and the final read (2 min). It counts from the last
	// commit, up to ten times its length in all.
	Settle time.Duration
	// KeepTopics leaves the run's topics in the cluster.
	KeepTopics bool
	// Progress, if set, hears of phases and faults.
	Progress func(line string)
}

func (o Options) withDefaults() Options {
	o.Profile = cmp.Or(o.Profile, model.Kafka)
	o.Reach = cmp.Or(o.Reach, 10*time.Second)
	o.Settle = cmp.Or(o.Settle, 2*time.Minute)
	return o
}

func (o Options) ownsNodes() bool { return len(o.Bootstrap) == 0 }

func (o Options) login() client.Login {
	return client.Login{Mechanism: strings.ToUpper(o.Mechanism), User: o.User, Password: o.Password}
}

func (o Options) check() error {
	for _, address := range o.Bootstrap {
		hostname, port, _ := net.SplitHostPort(address)
		if n, err := strconv.ParseUint(port, 10, 16); hostname == "" || n == 0 || err != nil {
			return fmt.Errorf("--bootstrap is %q, expected HOST:PORT", address)
		}
	}
	switch {
	case o.User != "" && !slices.Contains([]string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}, o.login().Mechanism):
		return fmt.Errorf("--sasl is %q, expected PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", o.Mechanism)
	case o.Profile != model.Kafka && o.Profile != model.Strict:
		return fmt.Errorf("--profile is %q, expected kafka or strict", o.Profile)
	case o.Reach < 0 || o.Settle < 0:
		return errors.New("--reach and --settle cannot be negative")
	case o.ownsNodes() && (o.Nodes < 1 || o.Nodes > 9):
		return fmt.Errorf("--nodes is %d, expected 1 to 9", o.Nodes)
	case o.ownsNodes() && (o.FaultCommand != "" || o.User != "" || o.TLS != nil):
		return errors.New("a fault command, SASL and TLS are for the cluster that --bootstrap names")
	}
	return nil
}
