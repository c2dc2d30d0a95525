package clients

import (
	"bytes"
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/oncesim/oncesim/scenarios/apptest"
)

func TestSarama(t *testing.T) {
	// Real meters share one goroutine and ticker, which cannot span simulations.
	metrics.UseNilMetrics = true
	app := shout(func(ctx context.Context, in *apptest.Instance) error {
		config := sarama.NewConfig()
		config.Net.Proxy.Enable, config.Net.Proxy.Dialer = true, saramaDialer{in}
		return shoutWithSarama(ctx, in.Name, in.Brokers, config)
	})
	apptest.Run(t, app)
}

type saramaDialer struct{ in *apptest.Instance }

func (d saramaDialer) Dial(network, address string) (net.Conn, error) {
	return d.in.Dial(context.Background(), network, address)
}

// shoutWithSarama makes a transaction of each record. After any failure it returns,
// and its next life starts from the committed offsets.
func shoutWithSarama(ctx context.Context, id string, brokers []string, config *sarama.Config) error {
	config.Net.MaxOpenRequests = 1
	config.Producer.Idempotent, config.Producer.RequiredAcks, config.Producer.Return.Successes = true, sarama.WaitForAll, true
	config.Producer.Transaction.ID, config.Producer.Transaction.Timeout = id, 5*time.Second
	config.Consumer.IsolationLevel = sarama.ReadCommitted
	config.Consumer.Offsets.Initial, config.Consumer.Offsets.AutoCommit.Enable = sarama.OffsetOldest, false

	producer, err := sarama.NewSyncProducer(brokers, config)
	if err != nil {
		return err
	}
	defer producer.Close()
	consumer, err := sarama.NewConsumerGroup(brokers, group, config)
	if err != nil {
		return err
	}
	defer consumer.Close()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for handler := (&saramaHandler{producer: producer, fail: fail}); ctx.Err() == nil; {
		if err := consumer.Consume(ctx, []string{"words"}, handler); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

type saramaHandler struct {
	// oneAtATime keeps the partitions' transactions apart.
	oneAtATime sync.Mutex
	producer   sarama.SyncProducer
	fail       context.CancelCauseFunc
}

func (*saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (h *saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for word := range claim.Messages() {
		h.oneAtATime.Lock()
		if session.Context().Err() == nil {
			if err := h.transact(session, word); err != nil {
				h.fail(err)
			}
		}
		h.oneAtATime.Unlock()
	}
	return nil
}

func (h *saramaHandler) transact(session sarama.ConsumerGroupSession, word *sarama.ConsumerMessage) error {
	if err := h.producer.BeginTxn(); err != nil {
		return err
	}
	result := &sarama.ProducerMessage{Topic: "shouts", Key: sarama.ByteEncoder(word.Key), Value: sarama.ByteEncoder(bytes.ToUpper(word.Value))}
	if _, _, err := h.producer.SendMessage(result); err != nil {
		return err
	}
	member := sarama.NewConsumerGroupMetadataFromSession(session, group, nil)
	if err := h.producer.AddMessageToTxnWithGroupMetadata(word, member, nil); err != nil {
		return err
	}
	return h.producer.CommitTxn()
}
