package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
)

type producerEpoch struct {
	id    int64
	epoch int16
}

func noProducer() producerEpoch { return producerEpoch{-1, -1} }

// epochExam is a transactional id of the exam's own, and the producer that holds it.
type epochExam struct {
	*examiner
	id   string
	held producerEpoch
	// before is the producer that held replaced.
	before producerEpoch
}

// examineEpochs raises an epoch in each of the ways there are. A seed whose first
// epoch is high enough runs out of epochs in each of them too.
func (s *examiner) examineEpochs(name string) error {
	const reach = 8
	ways := []func(*epochExam) (producerEpoch, error){(*epochExam).bump, (*epochExam).end, (*epochExam).replace}
	if s.cluster.config.TransactionVersion != 1 {
		ways = append(ways, (*epochExam).bumpWhileOpen)
	}
	var e *epochExam
	for i, way := range ways {
		if e == nil || s.Values.Int("first-epoch") >= lastEpoch-reach {
			e = &epochExam{examiner: s, id: fmt.Sprintf("%s-epochs-%d", name, i), before: noProducer()}
			if err := e.startNearEnd(reach); err != nil {
				return err
			}
		}
		// The first may use the last epoch, or the one before it.
		for range 2 {
			if err := e.step(way); err != nil {
				return fmt.Errorf("from producer %d at epoch %d: %w", e.held.id, e.held.epoch, err)
			}
		}
	}
	return cmp.Or(e.outlastScan(), e.awaitExpiry())
}

func (e *epochExam) startNearEnd(reach int16) (err error) {
	e.held, err = e.init(noProducer())
	for err == nil && e.held.epoch >= lastEpoch-reach && e.held.epoch < lastEpoch-1 {
		e.held, err = e.init(e.held)
	}
	return err
}

// step takes a way to the next producer, after which the earlier ones must be shut out.
func (e *epochExam) step(way func(*epochExam) (producerEpoch, error)) error {
	next, err := way(e)
	if err != nil || next == e.held {
		return err
	}
	if next.epoch > lastEpoch || next.id == e.held.id && next.epoch < e.held.epoch {
		return fmt.Errorf("the next producer is %d at epoch %d", next.id, next.epoch)
	}
	err = refused("AddOffsetsToTxn from the last producer", e.open(e.held))
	if err == nil && e.before != noProducer() {
		_, err = e.init(e.before)
		err = refused("InitProducerId from the last producer but one", err)
	}
	e.before, e.held = e.held, next
	return err
}

func refused(what string, err error) error {
	if client.IsAny(err, kerr.ProducerFenced, kerr.InvalidProducerIDMapping, kerr.InvalidTxnState) {
		return nil
	}
	return fmt.Errorf("%s should be refused: %w", what, cmp.Or(err, errors.New("it succeeded")))
}

// twice asks again as if the first answer had been lost.
func twice(what string, ask func() (producerEpoch, error)) (producerEpoch, error) {
	first, err := ask()
	if err != nil {
		return first, fmt.Errorf("%s: %w", what, err)
	}
	again, err := ask()
	if err != nil {
		return first, fmt.Errorf("a retry of %s: %w", what, err)
	}
	return first, expect("the producer after a retry of "+what, again, first)
}

func (e *epochExam) bump() (producerEpoch, error) {
	next, err := twice("InitProducerId", func() (producerEpoch, error) { return e.init(e.held) })
	return next, cmp.Or(err, e.expectNext(next))
}

func (e *epochExam) bumpWhileOpen() (producerEpoch, error) {
	if err := e.open(e.held); err != nil {
		return e.held, err
	}
	return e.bump()
}

func (e *epochExam) replace() (producerEpoch, error) {
	if err := e.open(e.held); err != nil {
		return e.held, err
	}
	return e.init(noProducer())
}

func (e *epochExam) end() (producerEpoch, error) {
	if err := e.open(e.held); err != nil {
		return e.held, err
	}
	commit := e.Chance(50)
	next, err := twice("EndTxn", func() (producerEpoch, error) { return e.endAs(commit) })
	if err == nil && e.cluster.config.TransactionVersion != 1 {
		err = e.expectNext(next)
	}
	if err == nil {
		_, err = e.endAs(!commit)
		err = refused("the other outcome", err)
	}
	return next, err
}

func (e *epochExam) expectNext(next producerEpoch) error {
	if e.held.epoch < lastEpoch {
		return expect("the next producer", next, producerEpoch{e.held.id, e.held.epoch + 1})
	}
	return expect("a new producer id at epoch 0", next.id != e.held.id && next.epoch == 0, true)
}

// timeout is far longer than the exam keeps a transaction open.
func (e *epochExam) timeout() time.Duration { return 2*e.Values.Millis("txn-scan-ms") + 2*time.Second }

// outlastScan keeps a transaction open while the coordinator looks for overdue ones.
func (e *epochExam) outlastScan() error {
	if err := e.open(e.held); err != nil {
		return err
	}
	e.Host.Sleep(e.Values.Millis("txn-scan-ms"))
	_, err := e.endAs(true)
	return err
}

// awaitExpiry waits for the coordinator to forget the id, if that is to be soon.
func (e *epochExam) awaitExpiry() (err error) {
	const soon = 4 * time.Second
	expiry := e.Values.Millis("txn-id-expiry-ms")
	if expiry > soon {
		return nil
	}
	e.Host.Sleep(expiry)
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{e.id}}
	e.await("an idle transactional id to expire", func() bool {
		err = askCoordinator(e, req, func(resp *kmsg.DescribeTransactionsResponse) (code int16) {
			for _, state := range resp.TransactionStates {
				code = state.ErrorCode
			}
			return code
		})
		return err != nil
	})
	if errors.Is(err, kerr.TransactionalIDNotFound) {
		return nil
	}
	return err
}

func askCoordinator[R kmsg.Response](e *epochExam, req kmsg.Request, code func(R) int16) error {
	return e.Client.Retry(func() error {
		return client.TryAtTransaction(e.Client, e.id, req, func(resp R) error { return kerr.ErrorForCode(code(resp)) })
	})
}

func (e *epochExam) init(held producerEpoch) (next producerEpoch, err error) {
	err = askCoordinator(e, &kmsg.InitProducerIDRequest{
		Version: 4, TransactionalID: &e.id, TransactionTimeoutMillis: int32(e.timeout().Milliseconds()),
		ProducerID: held.id, ProducerEpoch: held.epoch,
	}, func(resp *kmsg.InitProducerIDResponse) int16 {
		next = producerEpoch{resp.ProducerID, resp.ProducerEpoch}
		return resp.ErrorCode
	})
	return next, err
}

func (e *epochExam) open(by producerEpoch) error {
	return askCoordinator(e, &kmsg.AddOffsetsToTxnRequest{
		Version: 3, TransactionalID: e.id, ProducerID: by.id, ProducerEpoch: by.epoch, Group: e.id,
	}, func(resp *kmsg.AddOffsetsToTxnResponse) int16 { return resp.ErrorCode })
}

func (e *epochExam) endAs(commit bool) (next producerEpoch, err error) {
	const version2 = 5
	req := &kmsg.EndTxnRequest{
		Version: version2, TransactionalID: e.id, ProducerID: e.held.id, ProducerEpoch: e.held.epoch, Commit: commit,
	}
	if e.cluster.config.TransactionVersion == 1 {
		req.Version--
	}
	next = e.held
	err = askCoordinator(e, req, func(resp *kmsg.EndTxnResponse) int16 {
		if req.Version == version2 {
			next = producerEpoch{resp.ProducerID, resp.ProducerEpoch}
		}
		return resp.ErrorCode
	})
	return next, err
}
