//go:build linux

package scenarios_test

import (
	"fmt"
	"io"
	"log"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/oncesim/oncesim/faults"
	"github.com/oncesim/oncesim/scenarios"
)

const steadyBursts = 500

// steadyPipeline is the workload that the peers can run too: no faults, no
// mischief, and a broker's usual sizes in place of a seed's tiny ones. It is
// pinned, so that the seed draws no setting that was added since.
func steadyPipeline(seed uint64) *faults.Script {
	script := &faults.Script{Scenario: "pipeline", Seed: seed, Pinned: 4}
	for _, setting := range []string{
		"nodes=3", "workers=2", "partitions=2", "txn-records=5", "transactions=" + strconv.Itoa(steadyBursts), "work-seconds=1",
		"fault-kinds=none", "abort-percent=0", "crash-percent=0", "stall-percent=0", "hasty-aborts=off", "skew=off", "readers=0", "admin-traffic=off",
		"source=idempotent", "codec=none", "txn-version=2", "first-epoch=0", "segment-bytes=1048576",
		"internal-partitions=2", "internal-segment-bytes=1048576", "checkpoint-bytes=1048576", "catch-up-entries=1024",
		"tick-ms=100", "net-latency-us=200", "disk-latency-us=500", "net-spikes-per-mille=0", "net-splits-per-mille=0",
	} {
		name, value, _ := strings.Cut(setting, "=")
		script.Set(name, value)
	}
	return script
}

// BenchmarkPipeline runs one workload on oncesim and on kfake, and as many raft
// entries through the bare library:
//
//	GOMAXPROCS=1 go test ./scenarios -run '^$' -bench Pipeline -benchtime 6x
func BenchmarkPipeline(b *testing.B) {
	scenarios.CollectSeldom(1)
	b.Run("oncesim", func(b *testing.B) {
		var seed uint64
		var txns int
		start, _ := usage(b)
		for b.Loop() {
			seed++
			txns += mustHold(b, steadyPipeline(seed)).Txns.Committed
		}
		end, _ := usage(b)
		b.ReportMetric(float64(txns)/(end-start).Seconds(), "txn/cpu-s")
	})
	b.Run("kfake", benchmarkKfake)
	b.Run("raft-floor", func(b *testing.B) {
		result, entries, err := scenarios.CountEntries(steadyPipeline(1))
		if err != nil {
			b.Fatal(err)
		}
		txns := result.Txns.Committed
		start, _ := usage(b)
		for b.Loop() {
			replicate(b, entries)
		}
		end, _ := usage(b)
		b.ReportMetric(float64(b.N*txns)/(end-start).Seconds(), "txn/cpu-s")
		b.ReportMetric(float64(entries)/float64(txns), "entries/txn")
	})
}

func benchmarkKfake(b *testing.B) {
	program := filepath.Join(b.TempDir(), "kfakebench")
	build := exec.Command("go", "test", "-C", "interop/kfakebench", "-c", "-tags", "synctests", "-o", program)
	if out, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, out)
	}
	var txns int
	var cpu time.Duration
	for b.Loop() {
		cmd := exec.Command(program, "-bursts", strconv.Itoa(steadyBursts))
		out, err := cmd.CombinedOutput()
		var committed int
		if _, scanErr := fmt.Sscanf(string(out), "committed %d", &committed); err != nil || scanErr != nil {
			b.Fatalf("%v\n%s", err, out)
		}
		txns, cpu = txns+committed, cpu+cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	}
	b.ReportMetric(float64(txns)/cpu.Seconds(), "txn/cpu-s")
}

// replicate commits entries one at a time on three replicas, with no encoding,
// network, disk or state machine.
func replicate(b *testing.B, entries int) {
	type replica struct {
		*raft.RawNode
		storage *raft.MemoryStorage
		applied int
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	var replicas [3]replica
	for i := range replicas {
		storage := raft.NewMemoryStorage()
		check(storage.ApplySnapshot(raftpb.Snapshot{Metadata: raftpb.SnapshotMetadata{Index: 1, Term: 1, ConfState: raftpb.ConfState{Voters: []uint64{1, 2, 3}}}}))
		node, err := raft.NewRawNode(&raft.Config{
			ID: uint64(i + 1), ElectionTick: 10, HeartbeatTick: 1, Storage: storage, MaxSizePerMsg: 1 << 20, MaxInflightMsgs: 256,
			Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
		})
		check(err)
		replicas[i] = replica{RawNode: node, storage: storage}
	}
	settle := func() {
		for busy := true; busy; {
			busy = false
			for i := range replicas {
				r := &replicas[i]
				if !r.HasReady() {
					continue
				}
				ready := r.Ready()
				check(r.storage.Append(ready.Entries))
				for _, m := range ready.Messages {
					// The broker leaves out those that only carry the commit index, too.
					if m.Type != raftpb.MsgApp || len(m.Entries) > 0 {
						check(replicas[m.To-1].Step(m))
					}
				}
				r.applied, busy = r.applied+len(ready.CommittedEntries), true
				r.Advance(ready)
			}
		}
	}
	check(replicas[0].Campaign())
	settle()
	command := make([]byte, 150)
	for range entries {
		check(replicas[0].Propose(command))
		settle()
	}
	if replicas[0].applied <= entries {
		b.Fatalf("applied %d of %d entries", replicas[0].applied, entries)
	}
}
