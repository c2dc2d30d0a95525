//go:build interop

// Command franz is a consume-transform-produce worker on franz-go. It copies
// "in" to "out" in upper case, aborts every fourth transaction on purpose, and
// writes its part of a history. Arguments are KEY=VALUE: bootstrap.servers,
// transactional.id, name and history. It stops when stdin closes.
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncesim/oncesim/model"
)

const (
	group      = "pipeline"
	abortEvery = 4
)

func main() {
	settings := map[string]string{}
	for _, arg := range os.Args[1:] {
		key, value, _ := strings.Cut(arg, "=")
		settings[key] = value
	}
	file, err := os.Create(settings["history"])
	if err != nil {
		log.Fatal(err)
	}
	running, stop := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	for life := 1; running.Err() == nil; life++ {
		w := worker{history: &history{file: file, client: fmt.Sprintf("%s.%d", settings["name"], life)}}
		if err := w.run(running, settings); err != nil {
			fmt.Println("note starting afresh after", err)
		}
	}
}

// A worker is one life. After any error the next starts afresh, and fences it.
type worker struct {
	history *history
	session *kgo.GroupTransactSession
	txn     int64
}

func (w *worker) run(running context.Context, settings map[string]string) (err error) {
	transactionalID := settings["transactional.id"]
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(settings["bootstrap.servers"], ",")...),
		kgo.TransactionalID(transactionalID),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ConsumerGroup(group),
		kgo.ConsumeTopics("in"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.SessionTimeout(6 * time.Second),
		kgo.HeartbeatInterval(time.Second),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelWarn, nil)),
	}
	if settings["group.protocol"] == "consumer" {
		options = append(options, kgo.ServerSideBalancer())
	}
	w.session, err = kgo.NewGroupTransactSession(options...)
	if err != nil {
		log.Fatal(err)
	}
	defer w.session.Close()
	id := w.history.call(model.Op{Kind: model.Init, TransactionalID: transactionalID})
	if _, _, err := w.session.Client().ProducerID(running); err != nil {
		return err
	}
	w.history.succeeded(id, nil)
	for {
		polled := now()
		batch := w.session.PollFetches(running)
		if running.Err() != nil {
			return nil
		}
		for _, failure := range batch.Errors() {
			// The library rejoins its group by itself, and only tells us.
			if _, rejoins := errors.AsType[*kgo.ErrGroupSession](failure.Err); !rejoins {
				return failure.Err
			}
		}
		if batch.NumRecords() > 0 {
			if err := w.transact(polled, batch); err != nil {
				return err
			}
		}
	}
}

func (w *worker) transact(polled time.Duration, batch kgo.Fetches) error {
	ctx := context.Background()
	w.txn++
	if err := w.session.Begin(); err != nil {
		return err
	}
	sends := kgo.AbortingFirstErrPromise(w.session.Client())
	next := map[int32]int64{}
	batch.EachPartition(func(p kgo.FetchTopicPartition) {
		if len(p.Records) == 0 {
			return
		}
		read := model.Op{Kind: model.Read, Topic: p.Topic, Partition: p.Partition, From: p.Records[0].Offset}
		for _, input := range p.Records {
			read.Records = append(read.Records, model.Record{Offset: input.Offset, Key: input.Key, Value: input.Value})
			next[p.Partition] = input.Offset + 1
		}
		w.history.read(polled, read)
		for _, input := range p.Records {
			w.send(ctx, input, sends.Promise())
		}
	})
	if err := errors.Join(w.session.Client().Flush(ctx), sends.Err()); err != nil {
		return err
	}
	if w.txn%abortEvery == 0 {
		return w.abort(ctx)
	}
	return w.commit(ctx, next)
}

func (w *worker) send(ctx context.Context, input *kgo.Record, promise func(*kgo.Record, error)) {
	value := bytes.ToUpper(input.Value)
	tag := fmt.Sprintf("%s/%d/%d/%d", w.history.client, w.txn, input.Partition, input.Offset)
	id := w.history.call(model.Op{
		Kind: model.Send, Txn: w.txn, Topic: "out", Partition: input.Partition,
		Records: []model.Record{{Key: input.Key, Value: value, Tag: tag}},
	})
	w.session.Produce(ctx, &kgo.Record{
		Topic: "out", Partition: input.Partition, Key: input.Key, Value: value,
		Headers: []kgo.RecordHeader{{Key: model.TagHeader, Value: []byte(tag)}},
	}, func(written *kgo.Record, err error) {
		if err == nil {
			w.history.succeeded(id, &written.Offset)
		}
		promise(written, err)
	})
}

// commit records two operations around one call, because End sends the
// offsets and the commit, or an abort if the group is rebalancing.
func (w *worker) commit(ctx context.Context, next map[int32]int64) error {
	offsets := model.Op{Kind: model.CommitOffsets, Txn: w.txn, Group: group}
	for partition, offset := range next {
		offsets.Offsets = append(offsets.Offsets, model.Position{Topic: "in", Partition: partition, Offset: offset})
	}
	offsetsID := w.history.call(offsets)
	commitID := w.history.call(model.Op{Kind: model.Commit, Txn: w.txn})
	committed, err := w.session.End(ctx, kgo.TryCommit)
	if committed {
		w.history.succeeded(offsetsID, nil)
		w.history.succeeded(commitID, nil)
		fmt.Println("committed")
	}
	return err
}

func (w *worker) abort(ctx context.Context) error {
	id := w.history.call(model.Op{Kind: model.Abort, Txn: w.txn})
	if _, err := w.session.End(ctx, kgo.TryAbort); err != nil {
		return err
	}
	w.history.succeeded(id, nil)
	fmt.Println("aborted")
	return nil
}
