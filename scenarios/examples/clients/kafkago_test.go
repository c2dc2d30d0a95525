package clients

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

// kafka-go's Writer has no transactions, so the most it can promise is at least
// once. The tests below show why it needs input without transactions.
func TestKafkaGo(t *testing.T) {
	app := shout(shoutWithKafkaGo)
	app.AtLeastOnce, app.Settings = true, []string{"abort-percent=0"}
	apptest.Run(t, app)
}

// Its Reader hands over aborted records, even at ReadCommitted.
func TestKafkaGoReadsAbortedRecords(t *testing.T) {
	app := shout(shoutWithKafkaGo)
	app.Script = "version 1\nset workers 1\nset abort-percent 0"
	apptest.Run(t, app)
	app.Script = "version 1\nset workers 1\nset abort-percent 25"
	apptest.Catch(t, app, "duplicate")
}

// It hands over the markers that end transactions too, as if they were records.
func TestKafkaGoReadsMarkers(t *testing.T) {
	app := shout(shoutWithKafkaGo)
	app.AtLeastOnce, app.Script = true, "version 1\nset workers 1\nset abort-percent 25"
	apptest.Catch(t, app, "wrong-output")
}

// It commits a record in the current generation, even if the partition has moved.
// Here worker-1 dwells on a record while worker-2 takes over and finishes that partition.
// The offset then stays behind, until the run restarts the instances to have them commit.
func TestKafkaGoMovesOffsetsBack(t *testing.T) {
	lives := map[string]int{}
	app := shout(func(ctx context.Context, in *apptest.Instance) error {
		lives[in.Name]++
		return transformWithKafkaGo(ctx, in, func(word kafka.Message) []byte {
			if in.Name == "worker-1" && lives[in.Name] == 1 && word.Partition == 1 && word.Offset == 0 {
				time.Sleep(30 * time.Second)
			}
			return upper(word)
		})
	})
	app.AtLeastOnce, app.Script = true, `version 1
set workers 2
set partitions 2
set abort-percent 0
set work-seconds 12
at 0s: kill client worker-2 for 10s
at 40s: pause follower for 1ms # so that the run outlasts the dwelling`
	app.Reset = func() { clear(lives) }
	app.Invariant = func(apptest.Topics) error {
		if lives["worker-1"] > 1 {
			return errors.New("the offsets were behind, although all results were there")
		}
		return nil
	}
	apptest.Catch(t, app, "invariant")
}

func upper(word kafka.Message) []byte { return bytes.ToUpper(word.Value) }

func shoutWithKafkaGo(ctx context.Context, in *apptest.Instance) error {
	return transformWithKafkaGo(ctx, in, upper)
}

func transformWithKafkaGo(ctx context.Context, in *apptest.Instance, transform func(kafka.Message) []byte) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: in.Brokers, Dialer: &kafka.Dialer{DialFunc: in.Dial, ClientID: in.Name},
		GroupID: group, Topic: "words", IsolationLevel: kafka.ReadCommitted,
		SessionTimeout: 6 * time.Second, RebalanceTimeout: 6 * time.Second, MaxWait: 3 * time.Second,
	})
	defer reader.Close()
	transport := &kafka.Transport{Dial: in.Dial, ClientID: in.Name}
	defer transport.CloseIdleConnections()
	writer := &kafka.Writer{
		Addr: kafka.TCP(in.Brokers...), Transport: transport, Topic: "shouts",
		RequiredAcks: kafka.RequireAll, Balancer: &kafka.Hash{}, BatchSize: 1,
	}
	defer writer.Close()
	for {
		word, err := reader.FetchMessage(ctx)
		if err != nil {
			return err
		}
		if err := writer.WriteMessages(ctx, kafka.Message{Key: word.Key, Value: transform(word)}); err != nil {
			return err
		}
		if err := reader.CommitMessages(ctx, word); err != nil {
			return err
		}
	}
}
