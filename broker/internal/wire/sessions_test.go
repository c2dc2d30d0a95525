package wire

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/sim/host"
)

type stillHost struct {
	host.Host
	now    time.Duration
	random *rand.Rand
}

func (h *stillHost) Now() time.Duration { return h.now }
func (h *stillHost) Rand() *rand.Rand   { return h.random }

func TestFetchSessionsStayWithinTheirMemory(t *testing.T) {
	h := &stillHost{random: rand.New(rand.NewPCG(1, 1))}
	all := fetchSessions{host: h, limit: 5 * sessionItemBytes, most: 1000}
	fetch := func(user string, id, epoch, partitions int32) (int32, *kerr.Error) {
		var topic kmsg.FetchRequestTopic
		for index := range partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: index})
		}
		request := &kmsg.FetchRequest{Version: 12, SessionID: id, SessionEpoch: epoch}
		request.Topics = append(request.Topics, topic)
		s, err := all.begin(request, user)
		if all.bytes > all.limit {
			t.Errorf("sessions hold %d bytes of %d", all.bytes, all.limit)
		}
		if s == nil {
			return 0, err
		}
		all.end(s)
		return s.id, err
	}
	first, _ := fetch("a", 0, 0, 3)
	if id, err := fetch("a", 0, 0, 3); first == 0 || id != 0 || err != nil {
		t.Errorf("got sessions %d and %d, and %v; want only a first", first, id, err)
	}
	if _, err := fetch("b", first, 1, 0); err != kerr.FetchSessionIDNotFound {
		t.Errorf("another user got %v", err)
	}
	h.now += sessionGrace + 1
	second, _ := fetch("a", 0, 0, 3)
	if _, err := fetch("a", first, 1, 0); second == 0 || err != kerr.FetchSessionIDNotFound {
		t.Errorf("a stale session was not replaced: %d, %v", second, err)
	}
	if _, err := fetch("a", second, 1, 5); err != kerr.FetchSessionIDNotFound || all.bytes != 0 {
		t.Errorf("a session that outgrew the limit got %v, and left %d bytes", err, all.bytes)
	}
}
