package client

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchSession is what a broker remembers of a consumer's fetches. At epoch 0
// the next request closes it, if it has an id, and opens another.
type fetchSession struct {
	id, epoch int32
	asked     map[Partition]fetchPlace
}

type fetchPlace struct {
	offset      int64
	leaderEpoch int32
}

// askInSession sends a full request, or what is new in it. The response to an
// incremental one leaves out the partitions of which there is no news.
func (co *Consumer) askInSession(
	address string, req *kmsg.FetchRequest,
) (resp *kmsg.FetchResponse, incremental bool, err error) {
	// After a seek two fetches can be under way, and only one may have the session.
	s := co.sessions[address]
	delete(co.sessions, address)
	if co.c.cfg.FetchSessions {
		s.shorten(req)
	}
	resp, err = ask[*kmsg.FetchResponse](co.c, address, req, co.cfg.MaxWait)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	incremental = s.epoch > 0
	switch {
	case IsAny(err, kerr.FetchSessionIDNotFound):
		co.c.h.Probe(probeSessionLost)
	case err != nil:
		co.sessions[address] = fetchSession{id: s.id}
	case resp.SessionID != 0:
		co.sessions[address] = fetchSession{resp.SessionID, s.epoch + 1, s.asked}
	}
	return resp, incremental, err
}

// shorten puts a full request in the session, and takes out of it what the broker remembers.
func (s *fetchSession) shorten(req *kmsg.FetchRequest) {
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	before := s.asked
	s.asked = map[Partition]fetchPlace{}
	for i := range req.Topics {
		topic := &req.Topics[i]
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(wanted kmsg.FetchRequestTopicPartition) bool {
			p := Partition{topic.Topic, wanted.Partition}
			s.asked[p] = fetchPlace{wanted.FetchOffset, wanted.CurrentLeaderEpoch}
			old, known := before[p]
			return known && old == s.asked[p]
		})
	}
	req.Topics = slices.DeleteFunc(req.Topics, func(t kmsg.FetchRequestTopic) bool { return len(t.Partitions) == 0 })
	for _, p := range slices.SortedFunc(maps.Keys(before), Partition.Compare) {
		if _, kept := s.asked[p]; !kept {
			forgotten := kmsg.FetchRequestForgottenTopic{Topic: p.Topic, Partitions: []int32{p.Index}}
			req.ForgottenTopics = append(req.ForgottenTopics, forgotten)
		}
	}
}
