// Package invoicing is a service of two stages, in JSON. The first passes valid orders on, and sends
// the rest to a dead-letter topic. The second writes an invoice for each. It knows nothing of oncesim.
package invoicing

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Order is the value of a record in "orders" and "valid-orders".
type Order struct {
	Number int `json:"number"`
	Cents  int `json:"cents"`
}

// Invoice is the value of a record in "invoices".
type Invoice struct {
	ID     string    `json:"id"`
	Issued time.Time `json:"issued"`
	Order  int       `json:"order"`
	Due    int       `json:"due"`
}

// A Mistake makes the service wrong in a way that people do.
type Mistake int

// The mistakes.
const (
	NoMistake Mistake = iota
	// LettersLast sends dead letters once their offsets are committed, so a crash between the two loses them.
	LettersLast
	// GoroutineEach handles each record on a goroutine of its own, so one customer's results can swap places.
	GoroutineEach
)

// Service is one instance.
type Service struct {
	ID      string
	Kafka   []kgo.Opt
	Mistake Mistake
}

// Run runs both stages until ctx ends, or one of them fails.
func (s Service) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	ended := make(chan error)
	go func() { ended <- s.stage(ctx, "validate", "orders", validate) }()
	go func() { ended <- s.stage(ctx, "invoice", "valid-orders", invoice) }()
	err := <-ended
	stop()
	return cmp.Or(err, <-ended)
}

func validate(in *kgo.Record) *kgo.Record {
	out := &kgo.Record{Topic: "valid-orders", Key: in.Key, Value: in.Value, Headers: slices.Clone(in.Headers)}
	if err := json.Unmarshal(in.Value, new(Order)); err != nil {
		out.Topic = "dead-letters"
		out.Headers = append(out.Headers, kgo.RecordHeader{Key: "error", Value: []byte(err.Error())})
	}
	return out
}

func invoice(in *kgo.Record) *kgo.Record {
	var order Order
	_ = json.Unmarshal(in.Value, &order) // the first stage has checked it
	value, _ := json.Marshal(Invoice{ID: rand.Text(), Issued: time.Now(), Order: order.Number, Due: order.Cents * 6 / 5})
	return &kgo.Record{Topic: "invoices", Key: in.Key, Value: value, Headers: in.Headers}
}

// stage makes a transaction of each poll. Dead letters go outside it, so that an abort does not hide them.
func (s Service) stage(ctx context.Context, group, topic string, process func(*kgo.Record) *kgo.Record) error {
	session, err := kgo.NewGroupTransactSession(slices.Concat(s.Kafka, []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.TransactionalID(group + "-" + s.ID), kgo.TransactionTimeout(5 * time.Second),
		kgo.SessionTimeout(6 * time.Second), kgo.HeartbeatInterval(time.Second),
	})...)
	if err != nil {
		return err
	}
	defer session.Close()
	plain, err := kgo.NewClient(s.Kafka...)
	if err != nil {
		return err
	}
	defer plain.Close()
	for ctx.Err() == nil {
		var results, letters []*kgo.Record
		for _, out := range s.each(session.PollFetches(ctx).Records(), process) {
			if out.Topic == "dead-letters" {
				letters = append(letters, out)
			} else {
				results = append(results, out)
			}
		}
		steps := []func() error{
			func() error { return plain.ProduceSync(ctx, letters...).FirstErr() },
			func() error { return transact(ctx, session, results) },
		}
		if s.Mistake == LettersLast {
			slices.Reverse(steps)
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s Service) each(records []*kgo.Record, process func(*kgo.Record) *kgo.Record) (results []*kgo.Record) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for _, r := range records {
		running.Go(func() {
			result := process(r)
			mu.Lock()
			defer mu.Unlock()
			results = append(results, result)
		})
		if s.Mistake != GoroutineEach {
			running.Wait()
		}
	}
	running.Wait()
	return results
}

func transact(ctx context.Context, session *kgo.GroupTransactSession, results []*kgo.Record) error {
	if err := session.Begin(); err != nil {
		return err
	}
	failure := session.ProduceSync(ctx, results...).FirstErr()
	_, err := session.End(ctx, failure == nil)
	return err
}
