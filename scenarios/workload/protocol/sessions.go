package protocol

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fetchInSession opens a fetch session, and then moves, forgets and adds partitions in it.
func (c *caller) fetchInSession() {
	const firstWithSessions, closing = 7, -1
	partitions := c.neighbours(c.topics[ledger], c.topics[plain])
	version, isolation := c.versionWithin(kmsg.Fetch, firstWithSessions, newest[kmsg.Fetch]), int8(c.upTo(1))
	var id int32
	for epoch := range int32(3 + c.upTo(2)) {
		request := kmsg.NewPtrFetchRequest()
		request.Version, request.IsolationLevel = version, isolation
		request.SessionID, request.SessionEpoch = id, mostly(c, epoch, epoch+1, closing)
		request.MaxBytes = pick[int32](c, 1<<20, 1<<20, 300)
		for _, p := range partitions {
			switch turn := c.upTo(4); {
			case epoch == 0 || turn < 2:
				asked := kmsg.NewFetchRequestTopicPartition()
				asked.Partition, asked.PartitionMaxBytes = p.index, 1<<20
				asked.FetchOffset = pick(c, c.offsetIn(p), p.ends[p.index])
				request.Topics = append(request.Topics, kmsg.FetchRequestTopic{
					Topic: p.text, TopicID: p.id, Partitions: []kmsg.FetchRequestTopicPartition{asked},
				})
			case turn == 2:
				request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{
					Topic: p.text, TopicID: p.id, Partitions: []int32{p.index},
				})
			}
		}
		sent := call{request: request, to: partitions[0].route(), wait: 30 * time.Millisecond}
		response, ok := c.send(sent).(*kmsg.FetchResponse)
		if !ok || response.SessionID == 0 {
			return
		}
		id = response.SessionID
	}
}
