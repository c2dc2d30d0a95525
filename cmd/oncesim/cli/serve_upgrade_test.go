//go:build unix

package cli

import (
	"archive/zip"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

var firstRelease = flag.String("first-release", "", "write "+killedFolder+" with this program")

// killedFolder is the data folder of a cluster of the first release that was
// killed in mid-traffic. Its comment counts the transactions that were acknowledged.
const killedFolder = "testdata/killed-1.zip"

// commitPair writes the two records of a numbered transaction.
func (c *realCluster) commitPair(producer *kgo.Client, name string) error {
	if err := producer.BeginTransaction(); err != nil {
		return err
	}
	for _, half := range []string{"a", "b"} {
		if err := producer.ProduceSync(c.ctx, &kgo.Record{Topic: "t", Value: []byte(name + half)}).FirstErr(); err != nil {
			return err
		}
	}
	return producer.EndTransaction(c.ctx, kgo.TryCommit)
}

func TestWriteKilledFolder(t *testing.T) {
	if *firstRelease == "" {
		t.Skip("needs -first-release")
	}
	c := newRealCluster(t)
	c.program = []string{*firstRelease}
	s := c.start(0, "--checkpoint-bytes", "16000", "--topic-default", "segment.bytes=2000")
	s.await("ready", 1)
	c.createTopic("t")
	var acknowledged atomic.Int64
	producer := c.client(kgo.TransactionalID("writer"))
	go func() {
		for c.commitPair(producer, fmt.Sprint(acknowledged.Load())) == nil {
			acknowledged.Add(1)
		}
	}()
	c.until("traffic", func() bool { return acknowledged.Load() >= 30 })
	s.end(syscall.SIGKILL)

	file, err := os.Create(killedFolder)
	c.check(err)
	defer file.Close()
	archive := zip.NewWriter(file)
	c.check(archive.AddFS(os.DirFS(c.folder(0))))
	c.check(archive.SetComment(fmt.Sprint(acknowledged.Load())))
	c.check(archive.Close())
}

func TestAFolderOfTheFirstReleaseKilledInMidTrafficOpensWhole(t *testing.T) {
	archive, err := zip.OpenReader(killedFolder)
	c := newRealCluster(t)
	c.check(err)
	defer archive.Close()
	c.check(os.CopyFS(c.folder(0), archive))
	acknowledged, err := strconv.Atoi(archive.Comment)
	c.check(err)

	s := c.start(0)
	s.await("ready", 1)
	c.check(c.commitPair(c.client(kgo.TransactionalID("writer")), "new"))
	got := c.readThrough("t", "newb")
	// The transaction under way may have committed too.
	var want []string
	for i := range min(max(acknowledged, len(got)/2-1), acknowledged+1) {
		want = append(want, fmt.Sprint(i, "a"), fmt.Sprint(i, "b"))
	}
	if !slices.Equal(got, append(want, "newa", "newb")) {
		t.Errorf("after %d transactions the topic holds %q", acknowledged, got)
	}
	if strings.Contains(s.said(), "damaged") {
		t.Error("a node took its files for damaged")
	}
}
