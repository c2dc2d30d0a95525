package conformance

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchSession is a session for one partition.
type fetchSession struct {
	*client
	p         partition
	id, epoch int32
}

// request names the partition if it is given an offset.
func (s *fetchSession) request(offset ...int64) *kmsg.FetchRequest {
	req := fetchRequest(s.p, 0, readCommitted)
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	if len(offset) == 0 {
		req.Topics = nil
	} else {
		req.Topics[0].Partitions[0].FetchOffset = offset[0]
	}
	return req
}

// news describes the answer to a request, and moves on to the next epoch unless it was refused.
func (s *fetchSession) news(req *kmsg.FetchRequest) string {
	resp := s.exchange(s.connectionTo(s.addressOf(leaderOf(s.p))), req).(*kmsg.FetchResponse)
	if resp.ErrorCode != 0 {
		return nameOf(errorIn(resp))
	}
	s.id, s.epoch = resp.SessionID, req.SessionEpoch+1
	var words []string
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			words = append(words, fmt.Sprintf("%s [%s]", nameOf(errorIn(answer)), s.visible(answer, 0)))
		}
	}
	return strings.Join(words, " ")
}

// fetchByID is in a version that carries hints.
func (c *client) fetchByID(p partition) *kmsg.FetchRequest {
	req := fetchRequest(p, 0, readCommitted)
	req.Version, req.Topics[0].TopicID = 16, c.metadata(p.topic).Topics[0].TopicID
	return req
}

var sessionCases = cases{
	"fetch/a session tells only what is new": func(c *client) {
		s := &fetchSession{client: c, p: c.newPartition()}
		equal(c, s.news(s.request(0)), "NONE []")
		equal(c, s.news(s.request()), "")
		c.append(s.p, "a")
		equal(c, s.news(s.request()), "NONE [0:a]")
		equal(c, s.news(s.request()), "NONE [0:a]") // only the client moves the offset
		equal(c, s.news(s.request(1)), "")
		c.ok(c.send(leaderOf(s.p), deleteRecordsRequest(s.p, 1)))
		equal(c, s.news(s.request()), "NONE []")
		equal(c, s.news(s.request(0)), "OFFSET_OUT_OF_RANGE []")
		equal(c, s.news(s.request()), "OFFSET_OUT_OF_RANGE []")
		equal(c, s.news(s.request(1)), "NONE []")
		equal(c, s.news(s.request()), "")
	},
	"fetch/a session keeps to its epochs and its kind of names": func(c *client) {
		s := &fetchSession{client: c, p: c.newPartition()}
		s.news(s.request(0))
		first := s.request()
		equal(c, s.news(first), "")
		equal(c, s.news(first), kerr.InvalidFetchSessionEpoch.Message)
		byID := s.request()
		byID.Version = 13
		equal(c, s.news(byID), kerr.FetchSessionTopicIDError.Message)
		equal(c, s.news(s.request()), "")
	},
	"fetch/a session ends when it is closed, replaced or emptied": func(c *client) {
		p := c.newPartition()
		for _, end := range []func(*kmsg.FetchRequest){
			func(req *kmsg.FetchRequest) { req.SessionEpoch = -1 },
			func(req *kmsg.FetchRequest) { req.SessionEpoch = 0 },
			func(req *kmsg.FetchRequest) {
				req.Topics = nil
				req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: p.topic, Partitions: []int32{p.index}}}
			},
		} {
			s := &fetchSession{client: c, p: p}
			s.news(s.request(0))
			last, late := s.request(0), s.request()
			end(last)
			s.news(last)
			equal(c, s.id != 0, last.SessionEpoch == 0)
			equal(c, s.news(late), kerr.FetchSessionIDNotFound.Message)
		}
	},
}
