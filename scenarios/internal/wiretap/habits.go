package wiretap

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
)

// Habits are what the wire shows of a client's configuration, and a history does not. They can explain a failure.
type Habits struct {
	// Hasty has the sends that did not wait for all replicas.
	Hasty []HastySend
	// NewestStarts has each time that a process began to read a partition at its end.
	NewestStarts []Start
}

// A HastySend has acks of 0 or 1.
type HastySend struct {
	*model.Op
	Acks int16
}

// A Start is where a process began to read a partition.
type Start struct {
	model.Position
	Client string
	At     time.Duration
}

// listOffsets notes the ends that a process is told of.
func (p *Process) listOffsets(r *kmsg.ListOffsetsRequest) answer {
	const latest = -1
	asked := map[client.Partition]bool{}
	for _, t := range r.Topics {
		for _, part := range t.Partitions {
			asked[client.Partition{Topic: t.Topic, Index: part.Partition}] = part.Timestamp == latest
		}
	}
	return func(response kmsg.Response) {
		for _, t := range response.(*kmsg.ListOffsetsResponse).Topics {
			for _, part := range t.Partitions {
				if of := (client.Partition{Topic: t.Topic, Index: part.Partition}); asked[of] && part.ErrorCode == 0 {
					p.ends[of] = part.Offset
				}
			}
		}
	}
}

// noteStart looks at the first fetch after the process was told of a partition's end.
func (p *Process) noteStart(of client.Partition, offset int64) {
	if offset > 0 && p.ends[of] == offset {
		at := model.Position{Topic: of.Topic, Partition: of.Index, Offset: offset}
		p.tap.NewestStarts = append(p.tap.NewestStarts, Start{at, p.name, p.tap.Recorder.Now()})
	}
	delete(p.ends, of)
}

// opensVersion1 reports whether a request begins or widens a transaction of version 1.
func opensVersion1(request kmsg.Request) bool {
	const firstCommitOfVersion2 = 5
	switch r := request.(type) {
	case *kmsg.AddPartitionsToTxnRequest:
		return true
	case *kmsg.TxnOffsetCommitRequest:
		return r.Version < firstCommitOfVersion2
	}
	return false
}
