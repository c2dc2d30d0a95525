package wire

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

const (
	firstSessionFetch = 7
	// A request at one of these epochs names all its partitions, and closes the session that it names.
	openingEpoch = 0
	noSession    = -1

	// sessionGrace, for which a session is safe from newcomers, is Kafka's.
	sessionGrace = 2 * time.Minute
	// sessionItemBytes is the charge for a session, and for each partition with its part of a waiting answer.
	sessionItemBytes = 512
)

type partitionRef struct {
	topicRef
	index int32
}

// sessionPartition is what a client last asked of a partition, and was last told.
type sessionPartition struct {
	partitionRef
	offset                  int64
	leaderEpoch, maxBytes   int32
	highWatermark, logStart int64
	// served says that the last answer had records.
	served bool
}

// fetchSession lets a client name only the partitions that changed, and hear only of those.
type fetchSession struct {
	id, nextEpoch int32
	user          string
	byTopicID     bool
	partitions    []*sessionPartition
	byRef         map[partitionRef]*sessionPartition
	bytes         int
	lastUsed      time.Duration
	// A session is busy while a request is served, and stays charged for until then, even if closed.
	busy, closed bool
}

// fetchSessions is a node's sessions. A client for which there is no room goes without.
type fetchSessions struct {
	host         host.Host
	open         []*fetchSession
	bytes, limit int
	// most bounds their number.
	most int
}

func isIncremental(request *kmsg.FetchRequest) bool {
	epoch := request.SessionEpoch
	return request.Version >= firstSessionFetch && epoch != openingEpoch && epoch != noSession
}

// begin returns the session in which a request is served, if any. The caller must end it.
func (all *fetchSessions) begin(request *kmsg.FetchRequest, user string) (*fetchSession, *kerr.Error) {
	if request.Version < firstSessionFetch {
		return nil, nil
	}
	s, byTopicID := all.find(request.SessionID), request.Version >= firstFetchByID
	if s != nil && s.user != user {
		s = nil
	}
	if !isIncremental(request) {
		if s != nil {
			all.close(s)
		}
		if request.SessionEpoch == noSession {
			return nil, nil
		}
		return all.create(request, &fetchSession{user: user, byTopicID: byTopicID}), nil
	}
	switch {
	case s == nil:
		return nil, kerr.FetchSessionIDNotFound
	case s.nextEpoch != request.SessionEpoch || s.busy:
		return nil, kerr.InvalidFetchSessionEpoch
	case s.byTopicID != byTopicID:
		return nil, kerr.FetchSessionTopicIDError
	}
	if !all.update(s, request) {
		return nil, kerr.FetchSessionIDNotFound
	}
	if len(s.partitions) == 0 {
		all.close(s)
		s.id = 0 // which tells the client
	}
	return s, nil
}

func (all *fetchSessions) find(id int32) *fetchSession {
	if i := slices.IndexFunc(all.open, func(s *fetchSession) bool { return s.id == id }); i >= 0 {
		return all.open[i]
	}
	return nil
}

func (all *fetchSessions) create(request *kmsg.FetchRequest, s *fetchSession) *fetchSession {
	// A random id is unlikely to be one that a client still holds from before a restart.
	for s.id == 0 || all.find(s.id) != nil {
		s.id = all.host.Rand().Int32()
	}
	s.byRef = map[partitionRef]*sessionPartition{}
	all.open = append(all.open, s)
	if !all.update(s, request) {
		return nil
	}
	return s
}

// update takes in a request and makes the session busy, or closes it for lack of room.
func (all *fetchSessions) update(s *fetchSession, request *kmsg.FetchRequest) bool {
	s.change(request)
	all.bytes -= s.bytes
	s.bytes = sessionItemBytes
	for _, p := range s.partitions {
		s.bytes += sessionItemBytes + len(p.name)
	}
	all.bytes += s.bytes
	s.lastUsed = all.host.Now()
	for all.bytes > all.limit || len(all.open) > all.most {
		stale := slices.IndexFunc(all.open, func(other *fetchSession) bool {
			return !other.busy && s.lastUsed-other.lastUsed > sessionGrace
		})
		if stale < 0 {
			all.close(s)
			return false
		}
		all.close(all.open[stale])
	}
	s.busy, s.nextEpoch = true, s.nextEpoch%math.MaxInt32+1
	return true
}

func (all *fetchSessions) end(s *fetchSession) {
	s.busy = false
	if s.closed {
		all.bytes -= s.bytes
	}
}

func (all *fetchSessions) close(s *fetchSession) {
	all.open = slices.DeleteFunc(all.open, func(other *fetchSession) bool { return other == s })
	s.closed = true
	if !s.busy {
		all.bytes -= s.bytes
	}
}

func (s *fetchSession) change(request *kmsg.FetchRequest) {
	for _, topic := range request.Topics {
		ref := topicRef{strings.Clone(topic.Topic), topic.TopicID} // the request's bytes are reused
		for _, asked := range topic.Partitions {
			p := s.byRef[partitionRef{ref, asked.Partition}]
			if p == nil {
				p = &sessionPartition{partitionRef: partitionRef{ref, asked.Partition}, highWatermark: -1, logStart: -1}
				s.byRef[p.partitionRef], s.partitions = p, append(s.partitions, p)
			}
			p.offset, p.leaderEpoch, p.maxBytes = asked.FetchOffset, asked.CurrentLeaderEpoch, asked.PartitionMaxBytes
		}
	}
	if !isIncremental(request) || len(request.ForgottenTopics) == 0 {
		return
	}
	for _, topic := range request.ForgottenTopics {
		for _, index := range topic.Partitions {
			delete(s.byRef, partitionRef{topicRef{topic.Topic, topic.TopicID}, index})
		}
	}
	// Both are built anew, since neither would give its memory back.
	var kept []*sessionPartition
	byRef := make(map[partitionRef]*sessionPartition, len(s.byRef))
	for _, p := range s.partitions {
		if s.byRef[p.partitionRef] != nil {
			byRef[p.partitionRef], kept = p, append(kept, p)
		}
	}
	s.partitions, s.byRef = kept, byRef
}

// topics is what a full request would name.
func (s *fetchSession) topics() (topics []kmsg.FetchRequestTopic) {
	for i, p := range s.partitions {
		if i == 0 || p.topicRef != s.partitions[i-1].topicRef {
			topics = append(topics, kmsg.FetchRequestTopic{Topic: p.name, TopicID: p.id})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.FetchRequestTopicPartition{
			Partition: p.index, FetchOffset: p.offset, CurrentLeaderEpoch: p.leaderEpoch, PartitionMaxBytes: p.maxBytes,
		})
	}
	return topics
}

// trim notes what a whole response tells, and takes out of an incremental one what is no news.
func (s *fetchSession) trim(response *kmsg.FetchResponse, incremental bool) {
	response.SessionID = s.id
	var topics []kmsg.FetchResponseTopic
	for _, topic := range response.Topics {
		ref := topicRef{topic.Topic, topic.TopicID}
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(answer kmsg.FetchResponseTopicPartition) bool {
			news := s.byRef[partitionRef{ref, answer.Partition}].tell(&answer)
			return incremental && !news
		})
		if len(topic.Partitions) > 0 || !incremental {
			topics = append(topics, topic)
		}
	}
	response.Topics = topics
	// The first partitions can fill a response, so they take turns.
	var waiting, served []*sessionPartition
	for _, p := range s.partitions {
		if p.served {
			served = append(served, p)
		} else {
			waiting = append(waiting, p)
		}
	}
	s.partitions = append(waiting, served...)
}

// tell reports whether an answer is news. After an error the next one is, since its high watermark is -1.
func (p *sessionPartition) tell(answer *kmsg.FetchResponseTopicPartition) bool {
	moved := answer.HighWatermark != p.highWatermark || answer.LogStartOffset != p.logStart
	p.highWatermark, p.logStart, p.served = answer.HighWatermark, answer.LogStartOffset, len(answer.RecordBatches) > 0
	return moved || p.served || answer.ErrorCode != 0
}
