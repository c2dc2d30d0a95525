package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// failures are the retriable errors that Kafka gives to one API.
type failures struct {
	// before are those that can leave a request without effect, and after those that can follow its effect.
	before, after []*kerr.Error
}

func failuresOf(key kmsg.Key) failures {
	type list = []*kerr.Error
	moved := list{kerr.NotCoordinator, kerr.CoordinatorNotAvailable}
	absent := slices.Concat(moved, list{kerr.CoordinatorLoadInProgress})
	misled := list{kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.KafkaStorageError}
	epochs := list{kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch}
	late := list{kerr.RequestTimedOut}
	// A read has no effect, so either trigger takes all of its errors.
	read := func(lists ...list) failures { return failures{slices.Concat(lists...), slices.Concat(lists...)} }
	switch key {
	case kmsg.Produce:
		refused := list{kerr.NotEnoughReplicas, kerr.ConcurrentTransactions, kerr.CorruptMessage}
		unconfirmed := list{kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut, kerr.NotLeaderForPartition}
		return failures{slices.Concat(refused, misled, late), unconfirmed}
	case kmsg.Fetch:
		return read(misled, epochs, list{kerr.UnknownTopicID})
	case kmsg.ListOffsets:
		return read(misled, epochs, list{kerr.OffsetNotAvailable, kerr.LeaderNotAvailable})
	case kmsg.OffsetForLeaderEpoch:
		return read(misled, epochs)
	case kmsg.Metadata:
		return read(list{kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition})
	case kmsg.FindCoordinator:
		return read(list{kerr.CoordinatorNotAvailable})
	case kmsg.OffsetFetch:
		return read(absent)
	case kmsg.InitProducerID, kmsg.AddOffsetsToTxn, kmsg.EndTxn:
		return failures{append(absent, kerr.ConcurrentTransactions), moved}
	case kmsg.AddPartitionsToTxn, kmsg.TxnOffsetCommit:
		return failures{append(absent, kerr.ConcurrentTransactions, kerr.UnknownTopicOrPartition), moved}
	case kmsg.OffsetCommit:
		return failures{append(absent, kerr.UnknownTopicOrPartition), moved}
	case kmsg.JoinGroup, kmsg.SyncGroup, kmsg.LeaveGroup, kmsg.ConsumerGroupHeartbeat, kmsg.StreamsGroupHeartbeat:
		return failures{absent, moved}
	case kmsg.Heartbeat:
		return failures{before: moved}
	case kmsg.DeleteRecords:
		return failures{misled, append(late, kerr.NotLeaderForPartition)}
	case kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions:
		return failures{list{kerr.NotController, kerr.RequestTimedOut, kerr.ThrottlingQuotaExceeded}, late}
	default:
		return failures{}
	}
}

// errorsAt lists the errors that Kafka can give at a request or a reply.
func errorsAt(t Trigger) []*kerr.Error {
	key, _, _ := findAPI(t.Name)
	if t.Kind == OnReply {
		return failuresOf(kmsg.Key(key)).after
	}
	return failuresOf(kmsg.Key(key)).before
}

// errorName is what Kafka calls an error today. Package kerr keeps one older name.
func errorName(err *kerr.Error) string {
	if err.Code == kerr.NotLeaderForPartition.Code {
		return "NOT_LEADER_OR_FOLLOWER"
	}
	return err.Message
}

// KafkaError is the error with which a valid [Fail] answers a message, and otherwise nil.
func (f Fault) KafkaError() *kerr.Error {
	for _, err := range errorsAt(f.Trigger) {
		if f.Error == errorName(err) || f.Error == err.Message {
			return err
		}
	}
	return nil
}

func checkFail(f Fault) error {
	t := f.Trigger
	switch {
	case t.OnCall():
		return checkCallFail(f)
	case !t.onMessage():
		return errors.New(`fail needs a message or a call; expected "on request", "on reply", "on call" or "on return"`)
	case f.For != 0:
		return errors.New(`only calls can fail for a time; expected no "for"`)
	case f.KafkaError() != nil:
		return nil
	}
	var known []string
	for _, err := range errorsAt(t) {
		known = append(known, errorName(err))
	}
	when := "without effect"
	if t.Kind == OnReply {
		when = "after it has taken effect"
	}
	switch {
	case len(known) == 0:
		return fmt.Errorf("%s has no retriable error with which Kafka fails it %s; expected hold or drop", t.Name, when)
	case f.Error == "":
		return fmt.Errorf(`expected an error after "fail": one of %s`, strings.Join(known, ", "))
	}
	return fmt.Errorf("%s is no retriable error with which Kafka fails %s %s; expected one of %s",
		quote(f.Error), t.Name, when, strings.Join(known, ", "))
}
