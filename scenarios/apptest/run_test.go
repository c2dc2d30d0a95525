//go:build synctests

package apptest

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
	"github.com/oncesim/oncesim/scenarios/internal/seeded"
)

// copier passes records on at least once, with no generated faults.
func copier(transform func(*kgo.Record) []byte) App {
	app := App{
		Group: "copier", Outputs: []string{"out"}, Seeds: "1",
		Settings: []string{"fault-kinds=none", "nodes=3", "workers=1", "work-seconds=5", "abort-percent=25"},
		Expect:   func(in Record) []Record { return []Record{{Key: in.Key, Value: in.Value}} },
		Main: func(ctx context.Context, in *Instance) error {
			client, err := kgo.NewClient(kgo.SeedBrokers(in.Brokers...), kgo.Dialer(in.Dial), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
				kgo.ConsumerGroup("copier"), kgo.ConsumeTopics("in"), kgo.DisableAutoCommit(), kgo.SessionTimeout(6*time.Second))
			if err != nil {
				return err
			}
			defer client.Close()
			for ctx.Err() == nil {
				records := client.PollFetches(ctx).Records()
				for _, r := range records {
					if err := client.ProduceSync(ctx, &kgo.Record{Topic: "out", Key: r.Key, Value: transform(r)}).FirstErr(); err != nil {
						return err
					}
				}
				if err := client.CommitRecords(ctx, records...); err != nil {
					return err
				}
			}
			return nil
		},
	}
	for i := range 20 {
		app.Input = append(app.Input, Record{Topic: "in", Key: fmt.Append(nil, i%5), Value: fmt.Append(nil, i)})
	}
	return app
}

func same(r *kgo.Record) []byte { return r.Value }

func crashAfterAProduce(c *Cluster) {
	c.AwaitCommit()
	instance, _ := c.AwaitProduce("out")
	c.Crash(instance, time.Second)
}

func TestACrashRepeatsOutputWhichAtLeastOnceAllows(t *testing.T) {
	app := copier(same)
	// Catch stops at the first seed, and Run's self-check must still find its own second.
	app.Steer, app.Seeds = crashAfterAProduce, "1..2"
	Catch(t, app, "duplicate")
	app.AtLeastOnce = true
	Run(t, app)
}

func TestABurstMayBeLargerThanABatch(t *testing.T) {
	app := copier(same)
	app.Settings = append(app.Settings, "transactions=1", "partitions=1")
	for i := range 3 {
		app.Input[i].Value = bytes.Repeat([]byte{byte('a' + i)}, 400<<10)
	}
	Run(t, app)
}

func TestAtLeastOnceStillChecksEachResult(t *testing.T) {
	app := copier(func(r *kgo.Record) []byte {
		if string(r.Value) == "7" {
			return []byte("2") // It has the same key, so the counts agree.
		}
		return r.Value
	})
	app.AtLeastOnce = true
	Catch(t, app, "lost")
}

func TestStateIsExpectedForEachPartition(t *testing.T) {
	counts := map[int32]int{}
	app := copier(func(r *kgo.Record) []byte {
		counts[r.Partition]++
		return fmt.Append(nil, counts[r.Partition])
	})
	app.Reset = func() { clear(counts) }
	app.Expect, app.ExpectWithState = nil, func() func(Record) []Record {
		count := 0
		return func(in Record) []Record {
			count++
			return []Record{{Key: in.Key, Value: fmt.Append(nil, count)}}
		}
	}
	app.Steer = func(c *Cluster) { c.Inject("on request Fetch 2: hold for 1s") }
	Run(t, app)
}

func TestWrongOutputAndPanicsAreViolations(t *testing.T) {
	Catch(t, copier(func(*kgo.Record) []byte { return []byte("?") }), "wrong-output")
	Catch(t, copier(func(*kgo.Record) []byte { panic("bad record") }), "assertion")
}

func TestAnInstanceThatNeverReturnsIsAbandoned(t *testing.T) {
	app := copier(same)
	app.Main = func(context.Context, *Instance) error {
		for {
			time.Sleep(time.Second)
		}
	}
	app.Settings = append(app.Settings, "heal-seconds=5")
	Catch(t, app, "stuck")
}

func TestAFailureIsShrunkSavedAndReplayed(t *testing.T) {
	app := copier(same)
	app.Script = "version 1\nat 1s: pause follower for 100ms\non request Produce 25: kill client for 1s\non worker.sent 3: kill client for 1s\nat 4s: reset any"
	body, out := func(t *testing.T) { Run(t, app) }, t.TempDir()
	output := mustFail(t, body, []string{"ONCESIM_SHRINK=12", "ONCESIM_OUT=" + out}, "duplicate (output)", "faults: 1, of the 4", "replay: ONCESIM_SCRIPT="+out)

	dir := filepath.Join(out, t.Name()+"-1")
	for _, name := range []string{scenarios.HistoryFile, scenarios.ReportFile} {
		if content, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !strings.Contains(string(content), "worker-1") {
			t.Errorf("%s does not show the instance: %v", name, err)
		}
	}
	path := filepath.Join(dir, scenarios.ScriptFile)
	script, err := faults.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if seeded.Runtime {
		mustFail(t, body, []string{"ONCESIM_SCRIPT=" + path}, "duplicate (output)", "digest="+script.Recorded.Digest)
	} else if !regexp.MustCompile(`note: .* not the order of goroutines`).MatchString(output) {
		t.Errorf("nothing says that the replay is loose:\n%s", output)
	}
}

func TestAMistakeInTheTestIsNamed(t *testing.T) {
	outside := make(chan struct{})
	for name, c := range map[string]struct {
		spoil func(*App)
		want  string
	}{
		"setting":  {func(a *App) { a.Settings = []string{"nodes=99"} }, `nodes is "99"`},
		"seeds":    {func(a *App) { a.Seeds = "9..1" }, "Seeds: expected the lower seed first"},
		"script":   {func(a *App) { a.Script = "version 1\nat 1s: explode" }, "Script: line 2"},
		"unfired":  {func(a *App) { a.Script = "version 1\non request EndTxn 999: drop" }, "never fired"},
		"instance": {func(a *App) { a.Steer = func(c *Cluster) { c.Crash("worker-9", 0) } }, `no instance "worker-9"`},
		"fault":    {func(a *App) { a.Steer = func(c *Cluster) { c.Inject("kill node 7") } }, "there is no node 7"},
		"effect": {func(a *App) {
			a.Settings = append(a.Settings, "heal-seconds=1")
			a.Main = func(_ context.Context, in *Instance) error {
				return in.Outside(func() []Record { return []Record{{Topic: "mail"}} })
			}
		}, `an effect has Topic "mail"`},
		"hang": {func(a *App) {
			a.Main = func(context.Context, *Instance) error { <-outside; return nil }
		}, "waits for something outside the simulation"},
	} {
		t.Run(name, func(t *testing.T) {
			app := copier(same)
			c.spoil(&app)
			mustFail(t, func(t *testing.T) { Run(t, app) }, nil, c.want)
		})
	}
}

func TestCatchFailsWithoutAViolation(t *testing.T) {
	mustFail(t, func(t *testing.T) { Catch(t, copier(same)) }, nil, "no run found a violation")
}

func TestTheSelfCheckFindsWhatBreaksReplay(t *testing.T) {
	if !seeded.Runtime {
		t.Skip("needs oncesim test")
	}
	runs := 0
	for name, delay := range map[string]func() int{
		"leftover":   func() int { return runs },
		"process id": os.Getpid,
	} {
		t.Run(name, func(t *testing.T) {
			app := copier(func(r *kgo.Record) []byte {
				time.Sleep(time.Duration(delay()))
				return r.Value
			})
			app.Seeds, app.Reset = "1..2", func() { runs++ }
			mustFail(t, func(t *testing.T) { Run(t, app) }, nil, "this run does not replay")
		})
	}
}
