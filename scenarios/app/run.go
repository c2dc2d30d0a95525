package app

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/internal/wiretap"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// tick is how often a run looks at its instances and its ledger.
const tick = 50 * time.Millisecond

// run is one execution of the program. It implements [workload.Workload].
type run struct {
	workload.Config
	*program
	// title names the run to the user, and status says where it stands.
	title  string
	status atomic.Value
	script *faults.Script
	// reference is nil in a fault-free run. The second of those is a variation.
	reference *reference
	variation bool
	// dir holds the instances' folders and logs.
	dir string

	env *workload.Env
	// host is that of the input, the reader and the supervisor, which no fault strikes.
	host   host.Host
	tap    wiretap.Tap
	ledger *ledger
	views  []*view
	counts counts
	crew

	// worked counts the time in which some instance ran, and the other times are by it.
	worked, movedAt, firstReadAt   time.Duration
	hasRead, fed, healed, finished bool
	allowHealing                   func()

	// outrun counts the bursts that were not committed when the next was fed. With few, it commitsPromptly.
	outrun          int
	commitsPromptly bool
	// overlapped is true if a topic was fed before the program was surely done with the last.
	overlapped bool
	// escaped is true once output was written outside a transaction, against the guarantee.
	escaped bool
	// stalled says how far the program got, if it never finished.
	stalled string
	// log is what the instances printed, once the run is closed.
	log string
}

// Plan implements [workload.Workload].
func (r *run) Plan() workload.Plan {
	v := r.Values
	plan := workload.Plan{
		RequestTimeout: time.Second,
		Needs: workload.Needs{
			TransactionVersion: v.Int("txn-version"), StandbyReplicas: v.Int("standbys"), AutoCreateTopics: true,
			MinSessionTimeout: 100 * time.Millisecond, InitialRebalanceDelay: 200 * time.Millisecond,
			GroupHeartbeatInterval: 500 * time.Millisecond,
		},
		Traffic:     workload.Traffic{Transactions: true, Groups: true},
		LaterTopics: []string{"*"},
		Clients:     []string{"extra-*", "*-r[0-9]*"},
		State:       r,
		Speed:       r.Speed,
	}
	for i := range v.Int("workers") {
		plan.Clients = append(plan.Clients, r.workerName(i))
	}
	for _, name := range r.topics {
		plan.Topics = append(plan.Topics, client.Topic{
			Name: name, Partitions: int32(v.Int("partitions")), Configs: map[string]string{"retention.ms": "-1"},
		})
	}
	return plan
}

// workerName differs in the variation, so that output which depends on it shows.
func (r *run) workerName(index int) string {
	if r.variation {
		index++
	}
	return fmt.Sprintf("worker-%d", index+1)
}

// Start starts the input, the reader of the output, and the instances.
func (r *run) Start(env *workload.Env) {
	r.env, r.allowHealing = env, env.Runner.PostponeHealing()
	var unsettled map[string]bool
	if r.reference != nil {
		unsettled = r.reference.unsettled
	}
	r.ledger = newLedger(r.inputs, unsettled, r.moved)
	r.tap = wiretap.Tap{
		Recorder: env.Recorder, Topics: r.topics, All: true, Read: r.read,
		AskedOffset: func(p client.Partition, offset int64) { r.ledger.offset(p, offset) },
		Complain:    func(err error) { env.Complaint = cmp.Or(env.Complaint, err) },
	}
	env.Found = &r.tap
	r.operator.Name = "operator"
	for _, o := range r.outputs {
		r.views = append(r.views, &view{output: o, Tally: o.tally()})
	}
	r.host = env.World.Machine("source").Run(r.feed).Host()
	r.host.Go("reader", r.readOutput)
	r.host.Go("supervisor", r.supervise)
	for i := range r.Values.Int("workers") {
		r.addWorker(r.workerName(i), r.workerName(i))
	}
}

func (r *run) moved() { r.movedAt = r.worked }

// idle is how long the program has run without getting further.
func (r *run) idle() time.Duration { return r.worked - r.movedAt }

func (r *run) seconds(setting string) time.Duration {
	return time.Duration(r.Values.Int(setting)) * time.Second
}

// patience is the same by the wall clock at any speed, since a program computes no faster.
func (r *run) patience() time.Duration { return r.seconds("patience-seconds") * time.Duration(r.Speed) }

func (r *run) allowsRepeats() bool { return r.Values.Word("guarantee") == string(model.AtLeastOnce) }

// isCalm is true while no fault can be blamed for what the program does.
func (r *run) isCalm() bool { return r.healed || len(r.script.Faults) == 0 }

func (r *run) read(op *model.Op) {
	r.ledger.read(op)
	if !r.hasRead && slices.Contains(r.inputs, op.Topic) {
		r.hasRead, r.firstReadAt = true, r.worked
		r.env.StartFaults()
	}
}

func (r *run) acknowledged(l *life, op *model.Op) {
	advanced := r.ledger.acknowledged(op)
	l.advanced = l.advanced || advanced
	switch op.Kind {
	case model.Send:
		r.escaped = r.escaped || op.Txn == 0 && r.isOutput(op.Topic) && !r.allowsRepeats()
		l.host.ProbeStall(probeSent)
	case model.CommitOffsets:
		l.host.ProbeStall(probeOffsetsSent)
	case model.Commit:
		l.host.Probe(probeCommitted)
	default:
	}
}

// endFaults lets the faults heal, as soon as those with a stated time are over.
func (r *run) endFaults() {
	r.allowHealing()
	r.allowHealing = func() {}
}

// isOver is true once nothing is left to learn from the instances.
func (r *run) isOver() bool { return r.escaped || r.stalled != "" || r.env.Complaint != nil || r.ended }

// giveUp ends the run for what keeps the program from being tested at all.
func (r *run) giveUp(l *life, format string, args ...any) {
	r.ended = true
	r.env.Runner.Abort(&programError{text: fmt.Sprintf(format, args...), life: l})
}

// programError is a program that does not run. Its message ends with the last lines of one life.
type programError struct {
	text, lines string
	life        *life
}

func (e *programError) Error() string {
	if e.lines == "" {
		return fmt.Sprintf("%s\n%s printed nothing", e.text, e.life.name)
	}
	return fmt.Sprintf("%s\nthe last lines of %s:\n%s", e.text, e.life.name, e.lines)
}

// Pending implements [workload.Workload].
func (r *run) Pending() []string {
	if r.ledger == nil {
		return nil
	}
	return []string{r.ledger.lag()}
}

// Close waits until every instance has gone, and reads what they printed.
func (r *run) Close() error {
	var log strings.Builder
	for _, w := range r.workers {
		<-w.errands.Done()
	}
	for _, l := range r.lives {
		l.log = readLog(l.logPath)
		fmt.Fprintf(&log, "===== %s, started at %.1fs =====\n%s\n", l.name, l.started.Seconds(), l.log)
	}
	r.log = log.String()
	return nil
}
