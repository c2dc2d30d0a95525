//go:build unix

package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// realCluster is three nodes that run as processes, on a folder that outlives them.
type realCluster struct {
	t         *testing.T
	ctx       context.Context
	dir       string
	addresses []string
	// program is what comes before "serve" on the command line.
	program []string
}

// server is one process of a realCluster.
type server struct {
	cluster *realCluster
	cmd     *exec.Cmd
	output  string
}

func newRealCluster(t *testing.T) *realCluster {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	c := &realCluster{t: t, ctx: ctx, dir: t.TempDir(), program: []string{os.Args[0]}}
	for len(c.addresses) < 3 {
		if address := unusedAddress(t); !slices.Contains(c.addresses, address) {
			c.addresses = append(c.addresses, address)
		}
	}
	return c
}

func (c *realCluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *realCluster) folder(node int) string { return filepath.Join(c.dir, fmt.Sprint(node)) }

// start runs a node, or all three as node 0.
func (c *realCluster) start(node int, flags ...string) *server {
	args := slices.Concat(c.program[1:], []string{
		"serve", "--dir", c.folder(node), "--advertise", strings.Join(c.addresses, ","),
		"--tick", "40ms", "--internal-partitions", "1",
	}, flags)
	if node != 0 {
		args = append(args, "--node", fmt.Sprint(node))
	}
	output, err := os.CreateTemp(c.t.TempDir(), "output")
	c.check(err)
	defer output.Close()
	s := &server{cluster: c, cmd: exec.CommandContext(c.ctx, c.program[0], args...), output: output.Name()}
	s.cmd.Stdout, s.cmd.Stderr = output, output
	c.check(s.cmd.Start())
	c.t.Cleanup(func() {
		s.end(syscall.SIGKILL)
		if c.t.Failed() {
			c.t.Logf("node %d:\n%s", node, s.said())
		}
	})
	return s
}

func (s *server) end(signal syscall.Signal) {
	// Both fail once it has ended.
	_ = s.cmd.Process.Signal(signal)
	_ = s.cmd.Wait()
}

func (s *server) said() string {
	output, err := os.ReadFile(s.output)
	s.cluster.check(err)
	return string(output)
}

func (s *server) await(text string, times int) {
	s.cluster.t.Helper()
	s.cluster.until(text, func() bool { return strings.Count(s.said(), text) >= times })
}

func (c *realCluster) until(what string, done func() bool) {
	c.t.Helper()
	for !done() {
		if c.ctx.Err() != nil {
			c.t.Fatalf("gave up waiting for %q", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (c *realCluster) client(options ...kgo.Opt) *kgo.Client {
	defaults := []kgo.Opt{
		kgo.SeedBrokers(c.addresses...), kgo.MetadataMinAge(20 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
	}
	client, err := kgo.NewClient(append(defaults, options...)...)
	c.check(err)
	c.t.Cleanup(client.Close)
	return client
}

func (c *realCluster) createTopic(name string) {
	_, err := kadm.NewClient(c.client()).CreateTopic(c.ctx, 1, -1, nil, name)
	c.check(err)
}

func (c *realCluster) write(topic, value string) {
	c.t.Helper()
	c.check(c.client().ProduceSync(c.ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
}

// readThrough returns a topic's committed values, up to one that it must hold.
func (c *realCluster) readThrough(topic, last string) (values []string) {
	reader := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	c.until(last, func() bool {
		reader.PollFetches(c.ctx).EachRecord(func(r *kgo.Record) { values = append(values, string(r.Value)) })
		return slices.Contains(values, last)
	})
	return values
}

// copiesOf returns the files that match a pattern and hold some text.
func (c *realCluster) copiesOf(text, pattern string) (paths []string) {
	all, err := filepath.Glob(pattern)
	c.check(err)
	return slices.DeleteFunc(all, func(path string) bool {
		contents, _ := os.ReadFile(path) // a running node may have deleted it
		return !bytes.Contains(contents, []byte(text))
	})
}

func (c *realCluster) flipBitIn(text, pattern string) {
	c.t.Helper()
	paths := c.copiesOf(text, pattern)
	if len(paths) == 0 {
		c.t.Fatalf("no file %s holds %q", pattern, text)
	}
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		c.check(err)
		contents[bytes.Index(contents, []byte(text))] ^= 1
		c.check(os.WriteFile(path, contents, 0o600))
	}
}

func TestServeKeepsARecordWhoseLastFrameRots(t *testing.T) {
	t.Parallel()
	c := newRealCluster(t)
	nodes := map[int]*server{1: c.start(1), 2: c.start(2), 3: c.start(3)}
	nodes[1].await("ready", 1)
	c.createTopic("t")
	c.write("t", "first")
	nodes[3].end(syscall.SIGKILL)
	c.write("t", "acknowledged")
	nodes[1].end(syscall.SIGKILL)
	nodes[2].end(syscall.SIGKILL)
	c.flipBitIn("acknowledged", filepath.Join(c.folder(2), "*", "*-wal-*"))

	c.start(3)
	c.start(2).await("msg=entries-lost", 1)
	// This must wait for node 1. If it gets through sooner, it takes the damaged record's offset.
	written := make(chan error, 1)
	last := &kgo.Record{Topic: "t", Value: []byte("last")}
	c.client().Produce(c.ctx, last, func(_ *kgo.Record, err error) { written <- err })
	select {
	case <-written:
		t.Fatal("two nodes went on without the record")
	case <-time.After(1500 * time.Millisecond):
	}
	c.start(1)
	c.check(<-written)
	if got := c.readThrough("t", "last"); !slices.Equal(got, []string{"first", "acknowledged", "last"}) {
		t.Errorf("the topic holds %q", got)
	}
}

func TestServeOutlivesOneBadBitOnEachNode(t *testing.T) {
	// A clean stop leaves the records in segments, and a kill in the write-ahead log.
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			c := newRealCluster(t)
			s := c.start(0)
			s.await("ready", 1)
			topics := []string{"a", "b", "c"}
			files := func(i int) string { return filepath.Join(c.folder(0), fmt.Sprint("node-", i+1), "*") }
			for _, topic := range topics {
				c.createTopic(topic)
			}
			for _, topic := range topics {
				c.write(topic, "record of "+topic)
				for i := range topics {
					c.until("every copy", func() bool { return len(c.copiesOf("record of "+topic, files(i)+"-data-*")) > 0 })
				}
			}
			s.end(signal)
			for i, topic := range topics {
				c.flipBitIn("record of "+topic, files(i))
			}

			s = c.start(0, "--cleanup-interval", "20ms")
			s.await("msg=damaged", len(topics))
			for i, topic := range topics {
				c.write(topic, "last")
				if got := c.readThrough(topic, "last"); !slices.Equal(got, []string{"record of " + topic, "last"}) {
					t.Errorf("%s holds %q", topic, got)
				}
				c.until("repair", func() bool { return len(c.copiesOf("record of "+topic, files(i))) > 0 })
			}
			if said := s.said(); strings.Contains(said, "rebuilding") || strings.Contains(said, "exited") {
				t.Error("a node was given up")
			}
		})
	}
}

func TestServeIsFreedFromAFullDiskByDeletingATopic(t *testing.T) {
	t.Parallel()
	c := newRealCluster(t)
	// The disk exists only for the process, and ends with it.
	const mount = `mount -t tmpfs -o size=48m none "$0"`
	if err := exec.CommandContext(c.ctx, "unshare", "-rm", "sh", "-c", mount, c.dir).Run(); err != nil {
		t.Skip("this system gives a process no small disk of its own: ", err)
	}
	c.program = []string{"unshare", "-rm", "sh", "-c", mount + ` && exec "$@"`, c.dir, os.Args[0]}
	s := c.start(0)
	s.await("ready", 1)
	c.createTopic("large")
	producer := c.client(kgo.DisableIdempotentWrite(), kgo.RecordRetries(5))
	// One record at a time, since a node needs room in its reserve for all that is in flight.
	c.until("a refusal", func() bool {
		record := &kgo.Record{Topic: "large", Value: make([]byte, 200_000)}
		return errors.Is(producer.ProduceSync(c.ctx, record).FirstErr(), kerr.KafkaStorageError)
	})

	// Another program takes what is left. Nodes that ran meanwhile could give up their reserves to it.
	hog := filepath.Join(fmt.Sprint("/proc/", s.cmd.Process.Pid, "/root"), c.dir, "hog")
	c.check(s.cmd.Process.Signal(syscall.SIGSTOP))
	if err := os.WriteFile(hog, make([]byte, 48<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatal("the disk did not fill: ", err)
	}
	c.check(s.cmd.Process.Signal(syscall.SIGCONT))

	// A node whose write fails starts again, and cannot be reached meanwhile.
	admin := kadm.NewClient(c.client())
	c.until("deletion", func() bool {
		deleted, err := admin.DeleteTopic(c.ctx, "large")
		return err == nil || errors.Is(deleted.Err, kerr.UnknownTopicOrPartition)
	})
	c.until("a new topic", func() bool {
		created, err := admin.CreateTopic(c.ctx, 1, -1, nil, "next")
		return err == nil || errors.Is(created.Err, kerr.TopicAlreadyExists)
	})
	c.write("next", strings.Repeat("x", 100_000))
}
