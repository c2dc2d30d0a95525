package verify_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/oncesim/oncesim/broker"
	"github.com/oncesim/oncesim/broker/serve"
	"github.com/oncesim/oncesim/checker"
	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/loopback"
	"github.com/oncesim/oncesim/scenarios/verify"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func freeAddress() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}

// quick is a run of a second, in which no worker leaves a transaction to time out.
func quick(t *testing.T, lines ...string) *faults.Script {
	t.Helper()
	text := "version 1\nset work-seconds 1\nset stall-percent 0\nset crash-percent 0\n" + strings.Join(lines, "\n")
	script, err := faults.Parse("test.sim", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return script
}

// unhurried is quick with time for a chain of triggers, which must all fire before the work ends.
func unhurried(t *testing.T, lines ...string) *faults.Script {
	script := quick(t, lines...)
	script.Set("work-seconds", "5")
	script.Set("transactions", "40")
	return script
}

// prompt is a node whose groups suit a run of a second.
var prompt = broker.Config{MinSessionTimeout: time.Second, InitialRebalanceDelay: time.Millisecond}

func startNode(t *testing.T, config broker.Config) (bootstrap []string, stop func()) {
	t.Helper()
	return startNodeWith(t, serve.Options{Broker: config})
}

func startNodeWith(t *testing.T, options serve.Options) (bootstrap []string, stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	options.Dir, options.Nodes = t.TempDir(), 1
	if options.Listen == "" {
		options.Listen = loopback.Address(loopback.Reserve(t))
	}
	ready, ended := make(chan []string, 1), make(chan struct{})
	go func() {
		defer close(ended)
		if err := serve.Run(ctx, options, func(addresses []string) { ready <- addresses }); err != nil {
			t.Error(err)
		}
	}()
	stop = func() { cancel(); <-ended }
	t.Cleanup(stop)
	select {
	case bootstrap = <-ready:
	case <-ended:
		t.FailNow()
	}
	return bootstrap, stop
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestOnlyItsOwnTopicsAreDeleted(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{})
	client, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	admin, others := kadm.NewClient(client), []string{"oncesim-earlier-orders", "orders"}
	if _, err := admin.CreateTopics(t.Context(), 1, 1, nil, others...); err != nil {
		t.Fatal(err)
	}
	result, err := verify.Run(t.Context(), quick(t), verify.Options{Bootstrap: bootstrap})
	if err != nil || result.Verdict != checker.OK || result.Txns.Committed == 0 || result.History.Header.Profile != model.Kafka {
		t.Fatalf("got %v, %v", result, err)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err = verify.Run(ctx, quick(t), verify.Options{Bootstrap: bootstrap, Progress: func(string) { interrupt() }})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("after an interrupt: %v", err)
	}
	if topics, err := admin.ListTopics(t.Context()); !slices.Equal(topics.Names(), others) {
		t.Errorf("the cluster is left with %v (%v), want %v", topics.Names(), err, others)
	}
}

func TestOnlyItsOwnACLsAreDeleted(t *testing.T) {
	t.Parallel()
	granting := workload.Build(workload.Scenario{Name: "granting"}, func(b *workload.Builder) {
		b.AddTopicOf(1, model.Topic{Name: "notes"})
		b.Add(&workload.Process{Name: "admin", Main: func(s *workload.Session) {
			request := &kmsg.CreateACLsRequest{Version: 3}
			for _, user := range []string{b.Prefix + "alice", "other"} {
				request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
					ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: "orders",
					ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral, Principal: "User:" + user, Host: "*",
					Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
				})
			}
			_, err := client.TryAny[*kmsg.CreateACLsResponse](s.Client, request)
			s.Tolerate(err)
		}})
	})
	config := broker.Config{Users: map[string]string{"root": "r"}, EnforceACLs: true, SuperUsers: []string{"root"}}
	bootstrap, _ := startNode(t, config)
	script := &faults.Script{Scenario: "granting", Settings: []faults.Setting{{Name: "work-seconds", Value: "1"}}}
	runner := verify.Runner{Suite: scenarios.Suite{Scenarios: []workload.Scenario{granting}}}
	if _, err := runner.Run(t.Context(), script, verify.Options{
		Bootstrap: bootstrap, Mechanism: "PLAIN", User: "root", Password: "r",
	}); err != nil {
		t.Fatal(err)
	}

	login := kgo.SASL(plain.Auth{User: "root", Pass: "r"}.AsMechanism())
	root, err := kgo.NewClient(kgo.SeedBrokers(bootstrap...), login)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	all := kadm.NewACLs().AnyResource().ResourcePatternType(kadm.ACLPatternAny).Operations(kadm.OpAny)
	found, err := kadm.NewClient(root).DescribeACLs(t.Context(), all.Allow().AllowHosts().Deny().DenyHosts())
	if err != nil {
		t.Fatal(err)
	}
	if left := found[0].Described; len(left) != 1 || left[0].Principal != "User:other" {
		t.Errorf("the cluster is left with %v", left)
	}
}

func TestViolationIsSavedWithItsHistory(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{})
	script := quick(t, "set isolation read_uncommitted", "set abort-percent 70", "set transactions 40")
	result, err := verify.Run(t.Context(), script, verify.Options{Bootstrap: bootstrap})
	if err != nil || result.Verdict != checker.Violated || result.Violations[0].Kind != checker.AbortedRead {
		t.Fatalf("got %v, %v", result, err)
	}
	dir := t.TempDir()
	if err := result.Save(dir); err != nil {
		t.Fatal(err)
	}
	history, err := model.ReadFile(filepath.Join(dir, scenarios.HistoryFile))
	if err != nil {
		t.Fatal(err)
	}
	if again, err := checker.Check(history, checker.Options{}); err != nil || again.Verdict != checker.Violated {
		t.Errorf("the saved history gives %v, %v", again, err)
	}
	if saved, err := faults.ParseFile(filepath.Join(dir, scenarios.ScriptFile)); err != nil || len(saved.Settings) < len(script.Settings) {
		t.Errorf("the saved script is %v, %v", saved, err)
	}
	if report, _ := os.ReadFile(filepath.Join(dir, scenarios.ReportFile)); !strings.Contains(string(report), "aborted-read") {
		t.Error("the report does not name the violation")
	}
}

func TestLoginAndRights(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{Users: map[string]string{"root": "r", "guest": "g"}, EnforceACLs: true, SuperUsers: []string{"root"}})
	run := func(user, password string) (*verify.Result, error) {
		return verify.Run(t.Context(), quick(t), verify.Options{Bootstrap: bootstrap, Mechanism: "scram-sha-512", User: user, Password: password})
	}
	if result, err := run("root", "r"); err != nil || result.Verdict != checker.OK {
		t.Errorf("got %v, %v", result, err)
	}
	_, err := run("root", "wrong")
	wantError(t, err, "SASL_AUTHENTICATION_FAILED")
	_, err = run("guest", "g")
	wantError(t, err, "TOPIC_AUTHORIZATION_FAILED")
}

func TestLostClusterIsNoVerdictAndKeepsItsHistory(t *testing.T) {
	t.Parallel()
	bootstrap, stop := startNode(t, broker.Config{})
	options := verify.Options{Bootstrap: bootstrap, Reach: time.Second, Settle: 2 * time.Second, KeepTopics: true}
	options.Progress = func(line string) {
		if strings.Contains(line, "reset") {
			stop()
		}
	}
	result, err := verify.Run(t.Context(), quick(t, "on request EndTxn: reset client"), options)
	wantError(t, err, "cannot reach the cluster at "+bootstrap[0])
	wantCutShort(t, result)
}

func wantCutShort(t *testing.T, result *verify.Result) {
	t.Helper()
	if result == nil || result.Verdict != checker.Undecided || !strings.Contains(result.Explain(), "cut short") {
		t.Fatalf("got %v", result)
	}
	if !slices.ContainsFunc(result.History.Ops, func(op *model.Op) bool { return op.Kind == model.Send }) {
		t.Error("the history has no send")
	}
}

func TestStuckRunSuggestsALongerSettle(t *testing.T) {
	t.Parallel()
	var deaf atomic.Bool
	p := newProxy(t, func(key kmsg.Key, reply []byte) []byte {
		if key == kmsg.Fetch && deaf.Load() {
			<-t.Context().Done()
		}
		return reply
	})
	options := verify.Options{Bootstrap: p.startNode(t), Settle: 2 * time.Second}
	options.Progress = func(string) { deaf.Store(true) }
	result, err := verify.Run(t.Context(), quick(t), options)
	if err != nil || result.Verdict != checker.Violated || !strings.Contains(result.Explain(), "longer --settle") {
		t.Fatalf("got %v, %v", result, err)
	}
}

func TestFaultCommand(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{})
	log := filepath.Join(t.TempDir(), "actions")
	options := verify.Options{Bootstrap: bootstrap, FaultCommand: fmt.Sprintf(`echo "$ONCESIM_ACTION $ONCESIM_NODE $ONCESIM_ADDRESS" >> '%s'`, log)}
	result, err := verify.Run(t.Context(), quick(t, "at 0s: pause node 1", "on request EndTxn 99999: kill this"), options)
	if err != nil || result.Verdict != checker.Undecided || len(result.Unfired) != 1 || result.Faults["pause"] != 1 {
		t.Fatalf("with one fault that never fires: %v, %v", result, err)
	}
	if got, _ := os.ReadFile(log); string(got) != fmt.Sprintf("pause 1 %[1]s\nresume 1 %[1]s\n", bootstrap[0]) {
		t.Errorf("the command was asked for:\n%s", got)
	}

	_, err = verify.Run(t.Context(), quick(t, "at 0s: kill node 2"), options)
	wantError(t, err, `line 5: "at 0s: kill node 2": the cluster has no node 2`)
	options.FaultCommand = "echo no such broker; exit 3"
	result, err = verify.Run(t.Context(), quick(t, "on request EndTxn: kill this"), options)
	wantError(t, err, "failed to kill node 1: exit status 3\nno such broker")
	wantCutShort(t, result)
}

func TestInterruptUndoesFaults(t *testing.T) {
	t.Parallel()
	bootstrap, _ := startNode(t, broker.Config{})
	log := filepath.Join(t.TempDir(), "actions")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	options := verify.Options{Bootstrap: bootstrap, FaultCommand: fmt.Sprintf(`echo "$ONCESIM_ACTION" >> '%s'`, log)}
	options.Progress = func(line string) {
		if strings.Contains(line, "kill") {
			interrupt()
		}
	}
	script := quick(t, "on request EndTxn: pause this for 1m", "on request EndTxn after 10ms: kill this for 1m")
	result, err := verify.Run(ctx, script, options)
	wantError(t, err, context.Canceled.Error())
	wantCutShort(t, result)
	if got, _ := os.ReadFile(log); string(got) != "pause\nresume\nkill\nrestart\n" {
		t.Errorf("the command was asked for:\n%s", got)
	}
}

func TestScriptIsCheckedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	unused := []string{loopback.Address(loopback.Reserve(t))}
	for line, want := range map[string]string{
		"on txn.prepared 1: kill leader": "cannot be seen from outside a node; expected txn.partitions-added, ",
		"at event 5: kill client":        "no events to count",
		"at 0s: partition node 1":        "cannot take this",
		"on raft Vote: lose":             "cannot take this",
		"on raft Vote: reset client":     "traffic between real nodes is out of reach",
		"at 0s: block node 1 to node 2":  "between real nodes",
		"on request Peer: hold for 1s":   "between real nodes",
		"at 0s: jump leader by 1s":       "strikes only a client",
		"on request EndTxn: kill this":   "needs --fault-command",
		"on txn.replying: kill this":     "needs --fault-command",
		"set fault-count 3":              "expected --seed or --seeds",
		"at 5s: kill client":             "raise --for",
		"at 0s: kill leader":             "needs --fault-command",
		"set fsync off":                  `test.sim: line 5: scenario pipeline has no setting "fsync"`,
		"set workers 0":                  "from 1 to 64",
		"set first-sequence 5":           "must be 0",
		"scenario acl":                   "only without --bootstrap",
		"scenario tetris":                "expected one of pipeline",
	} {
		_, err := verify.Run(t.Context(), quick(t, line), verify.Options{Bootstrap: unused})
		wantError(t, err, want)
	}
}
