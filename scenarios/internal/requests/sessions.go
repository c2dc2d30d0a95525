package requests

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchSessions follows one client's fetch sessions, in which a request leaves
// out the partitions that have not changed. Make it with a literal.
type FetchSessions map[sessionID]*session

type sessionID struct {
	broker string
	id     int32
}

// session has what was asked for before and with the request at epoch. That one
// may come again, if it never arrived.
type session struct {
	epoch         int32
	before, after []kmsg.FetchRequestTopic
}

func isIncremental(r *kmsg.FetchRequest) bool {
	const firstWithSessions = 7
	return r.Version >= firstWithSessions && r.SessionEpoch != 0 && r.SessionEpoch != -1
}

// whole returns the request with every partition that it stands for, or nil if its session is unknown.
func (all FetchSessions) whole(broker string, r *kmsg.FetchRequest) *kmsg.FetchRequest {
	id := sessionID{broker, r.SessionID}
	if !isIncremental(r) {
		delete(all, id)
		return r
	}
	s := all[id]
	if s == nil {
		return nil
	}
	if r.SessionEpoch != s.epoch {
		s.epoch, s.before = r.SessionEpoch, s.after
	}
	s.after = changed(s.before, r)
	whole := *r
	whole.Topics = s.after
	return &whole
}

func (all FetchSessions) answered(broker string, r *kmsg.FetchRequest, response *kmsg.FetchResponse) {
	if !isIncremental(r) && response.SessionID != 0 {
		all[sessionID{broker, response.SessionID}] = &session{after: r.Topics}
	}
}

// changed applies an incremental request to a copy of topics.
func changed(topics []kmsg.FetchRequestTopic, r *kmsg.FetchRequest) (next []kmsg.FetchRequestTopic) {
	type partition struct {
		topic string
		id    [16]byte
		index int32
	}
	settled := map[partition]bool{}
	for _, t := range r.ForgottenTopics {
		for _, index := range t.Partitions {
			settled[partition{t.Topic, t.TopicID, index}] = true
		}
	}
	for _, t := range slices.Concat(r.Topics, topics) {
		kept := kmsg.FetchRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, asked := range t.Partitions {
			if p := (partition{t.Topic, t.TopicID, asked.Partition}); !settled[p] {
				settled[p], kept.Partitions = true, append(kept.Partitions, asked)
			}
		}
		if len(kept.Partitions) > 0 {
			next = append(next, kept)
		}
	}
	return next
}
