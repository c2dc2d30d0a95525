package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

const examSegmentBytes = 100

// logExam is a compacted partition of the exam's own.
type logExam struct {
	*examiner
	partition client.Partition
	producer  *client.Producer
}

// examineLog takes a transactional id through its rare turns, and then waits
// until compaction has left exactly what it should.
func (s *examiner) examineLog(name string) error {
	e := &logExam{examiner: s, partition: client.Partition{Topic: name}}
	err := steps(
		func() error {
			return s.Client.CreateTopics(client.Topic{Name: name, Partitions: 1, Configs: map[string]string{
				"cleanup.policy": "compact", "internal.segment.bytes": strconv.Itoa(examSegmentBytes),
				"min.cleanable.dirty.ratio": "0", "delete.retention.ms": "1000",
			}})
		},
		e.start, e.send("kept"), func() error { return e.producer.CommitTwice() },
		e.send("aborted"),
		e.start, e.send("deleted"), e.send("last"), func() error { return e.producer.Commit().Err },
		e.appendPromptly,
		// A marker starts to expire in the pass after the one that removes its data.
		e.awaitPass, e.awaitPass,
		func() error { return e.put("deleted", nil) },
		e.awaitPass,
		func() error { return e.await("kept marker last marker filler") },
	)
	if e.producer != nil {
		e.producer.Close()
	}
	return cmp.Or(err, s.Client.DeleteTopics(name))
}

// start replaces the producer, and so aborts the transaction that it left open.
func (e *logExam) start() error {
	if e.producer != nil {
		e.producer.Close()
	}
	e.producer = e.Client.NewProducer(examProducer(e.Values, e.partition.Topic))
	return e.producer.Init().Err
}

func (e *logExam) send(key string) func() error {
	return func() error {
		b := &client.Batch{Partition: e.partition, Records: []model.Record{{Key: []byte(key), Value: []byte("1")}}}
		e.producer.Send(b)
		e.producer.Flush(0)
		return b.Err
	}
}

func (e *logExam) put(key string, value []byte) error {
	_, err := e.Client.TryAppend(e.partition, []model.Record{{Key: []byte(key), Value: value}})
	return err
}

// fill supersedes the last filler with one that closes its segment.
func (e *logExam) fill() error { return e.put("filler", make([]byte, examSegmentBytes)) }

// appendPromptly fails if every write waits for a timer, and not just for the network and the disks.
func (e *logExam) appendPromptly() error {
	var took time.Duration
	for range 4 {
		began := e.Host.Now()
		err := e.fill()
		if took = e.Host.Now() - began; err != nil || took <= promptWrite(e.Values) {
			return err
		}
	}
	return fmt.Errorf("an append took %v, expected at most %v", took, promptWrite(e.Values))
}

func (e *logExam) awaitPass() error {
	if err := e.fill(); err != nil {
		return err
	}
	return e.awaitKeys("one filler", func(keys []string) bool {
		return !slices.Contains(keys[slices.Index(keys, "filler")+1:], "filler")
	})
}

func (e *logExam) await(want string) error {
	return e.awaitKeys(want, func(keys []string) bool { return strings.Join(keys, " ") == want })
}

// awaitKeys waits for as long as the run's deadline lets it.
func (e *logExam) awaitKeys(want string, done func([]string) bool) error {
	for ; ; e.Host.Sleep(time.Second) {
		stored, _, err := e.Client.TryDump(e.partition)
		keys := make([]string, len(stored))
		for i, r := range stored {
			if keys[i] = string(r.Key); r.Marker {
				keys[i] = "marker"
			}
		}
		if err != nil || done(keys) {
			return err
		}
		e.Env.Awaiting = fmt.Sprintf("compaction to leave %q of %q", want, strings.Join(keys, " "))
	}
}
