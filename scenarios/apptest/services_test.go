//go:build synctests

package apptest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/guest"
)

// handler is what a service does with one record.
type handler func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error

// service is a copier that handles each record, and then commits. A commit that fails is left to the next.
func service(handle handler, options ...kgo.Opt) App {
	app := copier(same)
	app.Main = func(ctx context.Context, in *Instance) error {
		client, err := kgo.NewClient(append([]kgo.Opt{
			kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit(), kgo.SessionTimeout(6 * time.Second),
		}, options...)...)
		if err != nil {
			return err
		}
		defer client.Close()
		for ctx.Err() == nil {
			records := client.PollFetches(ctx).Records()
			for _, r := range records {
				if err := handle(ctx, in, client, r); errors.Is(err, errCommitLost) {
					records = nil
				} else if err != nil {
					return err
				}
			}
			_ = client.CommitRecords(ctx, records...)
		}
		return nil
	}
	return app
}

var errCommitLost = errors.New("the commit after this record is lost")

func pass(ctx context.Context, _ *Instance, client *kgo.Client, r *kgo.Record) error {
	out := &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}
	return client.ProduceSync(ctx, out).FirstErr()
}

// once has one run with some lines of script, and demands that what it says has each of wants.
func once(t *testing.T, app App, lines string, wants ...string) *scenarios.Result {
	t.Helper()
	app.Script = "version 1\n" + lines
	s := app.test(t)
	script, err := s.WrittenScript()
	if err != nil {
		t.Fatal(err)
	}
	r, err := s.Simulate(t, scenarios.Options{}, script)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if said := r.String() + "\n" + r.Explain(); !strings.Contains(said, want) {
			t.Errorf("expected %q in:\n%s", want, said)
		}
	}
	return r
}

const passes = guest.Name + " seed 1: ok"

func TestHeadersAndTimestampsAreComparedWhereExpected(t *testing.T) {
	check := func(spoil func(*kgo.Record), want string) {
		t.Helper()
		app := service(func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "span", Value: fmt.Append(nil, time.Now())})
			spoil(r)
			return pass(ctx, in, client, r)
		})
		for i := range app.Input {
			app.Input[i].Headers, app.Input[i].Timestamp = []Header{{"trace", fmt.Append(nil, i)}}, time.UnixMilli(int64(5+i))
		}
		app.Settings = append(app.Settings, "quiet-seconds=1")
		app.Rules = map[string]Rule{"out": Timestamps}
		app.Expect = func(in Record) []Record {
			in.Topic = "out"
			return []Record{in}
		}
		once(t, app, "", want)
	}
	check(func(*kgo.Record) {}, passes)
	check(func(r *kgo.Record) { r.Headers = r.Headers[1:] }, "wrong-output")
	check(func(r *kgo.Record) { r.Timestamp = time.Now() }, "wrong-output")
}

func TestALostLastCommitIsNoAlarmButOneNeverMadeIs(t *testing.T) {
	check := func(lost func(firstLife bool, r *kgo.Record) bool, wants ...string) {
		t.Helper()
		var first *Instance
		app := service(func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error {
			if first == nil {
				first = in
			}
			if err := pass(ctx, in, client, r); err != nil || !lost(in == first, r) {
				return err
			}
			return errCommitLost
		})
		app.AtLeastOnce = true
		once(t, app, "set heal-seconds 100", wants...)
	}
	check(func(firstLife bool, r *kgo.Record) bool { return firstLife && string(r.Value) == "19" }, passes)
	check(func(bool, *kgo.Record) bool { return true }, "stuck", "leave Group empty")
}

func TestAnApplicationsOwnCompactedTopicRaisesNoAlarm(t *testing.T) {
	app := service(func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error {
		configs := map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("200")}
		_, _ = kadm.NewClient(client).CreateTopic(ctx, 1, -1, configs, "state") // after the first, it exists
		if err := client.ProduceSync(ctx, &kgo.Record{Topic: "state", Key: r.Key, Value: r.Value}).FirstErr(); err != nil {
			return err
		}
		return pass(ctx, in, client, r)
	})
	app.Invariant = func(topics Topics) error {
		if state := topics.Records("state"); len(state) < 5 || len(state) >= len(app.Input) {
			return fmt.Errorf("expected the state to be compacted to little more than its 5 keys, found %d records", len(state))
		}
		return nil
	}
	app.AtLeastOnce = true
	once(t, app, "set cleanup-interval-ms 300\nat 2s: kill follower for 2s", passes)
}

func TestFaultsAimAtCalls(t *testing.T) {
	store := func(ctx context.Context, in *Instance, _ *kgo.Client, r *kgo.Record) error {
		for tries := 0; tries < 3; tries++ { // and then the record is given up
			impatient, cancel := context.WithTimeout(ctx, time.Second)
			err := in.Call(impatient, "database", func() ([]Record, error) {
				return []Record{{Topic: "rows", Key: r.Key, Value: r.Value}}, nil
			})
			cancel()
			if err == nil {
				break
			}
		}
		return ctx.Err()
	}
	app := service(store)
	app.Outputs, app.Effects, app.Calls = nil, []string{"rows"}, []string{"database"}
	app.Settings = append(app.Settings, "quiet-seconds=1")
	for fault, want := range map[string]string{
		"on call database 3: fail":             passes,
		"on call database 3: fail for 1s":      "(lost)",
		"on return database 3: fail":           "(duplicate)",
		"on call database 3: hold for 900ms":   passes,
		"on call database 3: hold for 2s":      "(duplicate)",
		"on call database 1: kill this for 1s": passes,
		"on return database: kill this for 1s": "(duplicate)",
	} {
		t.Run(fault, func(t *testing.T) { once(t, app, fault, want) })
	}
}

func TestStagesMayShareAnOutput(t *testing.T) {
	check := func(copies int, want string) {
		t.Helper()
		app := service(func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) (err error) {
			for range copies {
				err = cmp.Or(err, pass(ctx, in, client, r))
			}
			return err
		})
		ungrouped := Stage{Inputs: []string{"in"}, Outputs: app.Outputs, Expect: app.Expect}
		grouped := ungrouped
		grouped.Group = app.Group
		app.Stages, app.Group, app.Outputs, app.Expect = []Stage{grouped, ungrouped}, "", nil, nil
		once(t, app, "set quiet-seconds 1", want)
	}
	check(1, "(lost)")
	check(2, passes)
	check(3, "(duplicate)")
}

func TestLateRequestsEndForAClientOfVersion1(t *testing.T) {
	transact := func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error {
		return cmp.Or(client.BeginTransaction(), pass(ctx, in, client, r), client.EndTransaction(ctx, kgo.TryCommit))
	}
	for versions, wantEnded := range map[*kversion.Versions]bool{kversion.V3_8_0(): true, kversion.Stable(): false} {
		app := service(transact, kgo.TransactionalID("copier"), kgo.MaxVersions(versions))
		r := once(t, app, "set txn-version 2\nset late-requests on", passes)
		if ended := r.History.Header.NoLateRequests; ended != wantEnded {
			t.Errorf("with Kafka %s, late requests ended: %v", versions.VersionGuess(), ended)
		}
	}
}

func TestSeedsCatchAWriteThatNobodyWaitsFor(t *testing.T) {
	app := service(func(ctx context.Context, _ *Instance, client *kgo.Client, r *kgo.Record) error {
		client.Produce(ctx, &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value}, nil)
		return nil
	})
	app.AtLeastOnce, app.Settings, app.Seeds = true, nil, ""
	Catch(t, app, "lost")
}

func TestEffectsAreInTheDigest(t *testing.T) {
	digest := func(effect string) string {
		return once(t, App{
			Effects: []string{"mail"}, Done: func() bool { return true }, Invariant: func(Topics) error { return nil },
			Main: func(ctx context.Context, in *Instance) error {
				defer func() { <-ctx.Done() }()
				return in.Outside(func() []Record { return []Record{{Topic: "mail", Value: []byte(effect)}} })
			},
		}, "set workers 1\nset work-seconds 1").Digest
	}
	if first := digest("a"); first != digest("a") || first == digest("b") {
		t.Error("the digest does not follow the effects")
	}
}

func TestAFailureNamesAClientsDefaultOnlyIfTheRunShowsIt(t *testing.T) {
	const lateStart = "at 0s: kill client worker-1 for 2s\n"
	newest := service(pass, kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
	newest.Settings = append(newest.Settings, "quiet-seconds=1", "heal-seconds=20")
	once(t, newest, lateStart, "at its newest offset")

	hasty := service(pass, kgo.RequiredAcks(kgo.LeaderAck()), kgo.DisableIdempotentWrite())
	hasty.AtLeastOnce, hasty.Settings = true, append(hasty.Settings, "quiet-seconds=1")
	once(t, hasty, "on request Produce 12: lose-write for 1s", "(lost)", "acks=1")

	hasty.Input = hasty.Input[:10]
	hasty.Expect = func(in Record) []Record { return []Record{{Key: in.Key, Value: in.Value}, {Value: []byte("more")}} }
	if r := once(t, hasty, lateStart, "(lost)"); r.Violations[0].Hint != "" {
		t.Errorf("a result that was never sent is blamed on a default: %s", r.Violations[0].Hint)
	}
}

func TestOnlyTheReportHasTheLog(t *testing.T) {
	early := log.New(os.Stderr, "", 0)
	app := service(func(ctx context.Context, in *Instance, client *kgo.Client, r *kgo.Record) error {
		log.Print("chatter <1>")
		early.Print("chatter <2>")
		fmt.Fprintln(in.Log, "chatter <3>")
		return pass(ctx, in, client, r)
	})
	app.Script = "version 1\nat 1s: pause follower for 100ms\non worker.sent 3: kill client for 1s"
	out := t.TempDir()
	output := mustFail(t, func(t *testing.T) { Run(t, app) }, []string{"ONCESIM_SHRINK=1", "ONCESIM_OUT=" + out},
		"shrinking stopped early: its 1 runs are spent")
	if strings.Contains(output, "chatter") {
		t.Errorf("the log is in the output:\n%s", output)
	}
	report, _ := os.ReadFile(filepath.Join(out, t.Name()+"-1", scenarios.ReportFile))
	for _, want := range []string{"chatter &lt;1&gt;", "chatter &lt;2&gt;", "s worker-1.2: chatter &lt;3&gt;"} {
		if !strings.Contains(string(report), want) {
			t.Errorf("the report lacks %q", want)
		}
	}
}
