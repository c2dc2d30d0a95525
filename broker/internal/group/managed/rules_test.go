package managed

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const session, rebalanceTimeout = 45 * time.Second, 10 * time.Second

// catalog gives each topic its partition count. A topic's id is its name.
type catalog map[string]int32

func idOf(name string) (id [16]byte) {
	copy(id[:], name)
	return id
}

func (c catalog) Find(name string) (Topic, bool) { return Topic{idOf(name), c[name]}, c[name] > 0 }
func (c catalog) Names() []string                { return slices.Sorted(maps.Keys(c)) }

func (c catalog) Version() (sum uint64) {
	for _, partitions := range c {
		sum += uint64(partitions)
	}
	return sum
}

// story plays lines against a group that reads the topic "t", and stores it after each.
type story struct {
	*Group
	now    time.Duration
	stored Stored
}

func newStory(protocol Protocol, standbys int) *story {
	return &story{Group: New(protocol, Config{SessionTimeout: session, Standbys: standbys, Topics: catalog{"t": 2}})}
}

func number(word string) int32 {
	n, _ := strconv.Atoi(word)
	return int32(n)
}

// heartbeat takes a member such as "a", or "a/x" with an instance id, and what it
// owns as digits, "none" or "?". It returns the member's epoch and assignment.
func (s *story) heartbeat(who string, epoch int32, owns string) string {
	id, instance, _ := strings.Cut(who, "/")
	var owned []int32
	for _, digit := range strings.TrimFunc(owns, func(r rune) bool { return !unicode.IsDigit(r) }) {
		owned = append(owned, digit-'0')
	}
	var refusal *Refusal
	if s.protocol == Consumer {
		req := &kmsg.ConsumerGroupHeartbeatRequest{
			MemberID: id, InstanceID: optional(instance), MemberEpoch: epoch, SubscribedTopicNames: []string{"t"},
			RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		}
		if owns != "?" {
			req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{{TopicID: idOf("t"), Partitions: owned}}
		}
		_, refusal = s.ConsumerHeartbeat(req, Caller{}, s.now)
	} else {
		req := &kmsg.StreamsGroupHeartbeatRequest{
			MemberID: id, InstanceID: optional(instance), MemberEpoch: epoch, ProcessID: new(strings.Trim(who, "12")),
			RebalanceTimeoutMillis: int32(rebalanceTimeout.Milliseconds()),
		}
		if instance != "" {
			req.ProcessID = &instance
		}
		if epoch == joinEpoch {
			req.Topology = &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []subtopology{
				{SubtopologyID: "0", SourceTopics: []string{"t"}, StateChangelogTopics: []kmsg.TopicInfo{{Topic: "t"}}},
			}}
		}
		if owns != "?" {
			req.ActiveTasks = []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: owned}}
		}
		_, refusal = s.StreamsHeartbeat(req, Caller{}, s.now)
	}
	if refusal != nil {
		return refusal.Err.Message
	}
	if epoch < 0 {
		return "ok"
	}
	m, has := s.memberByID(id), ""
	for _, held := range m.assigned {
		if held.standby {
			has += "s"
		}
		has += fmt.Sprint(held.index)
	}
	return strings.TrimSpace(fmt.Sprint(m.epoch, " ", has))
}

func (s *story) do(words []string) string {
	switch words[0] {
	case "pass":
		pause, _ := time.ParseDuration(words[1])
		s.now += pause
		if s.NextDeadline() <= s.now {
			s.Expire(s.now)
		}
		return s.State()
	case "failover":
		s.Group = s.stored.Restore(s.cfg, s.now)
		return s.State()
	case "grow":
		s.cfg.Topics.(catalog)["t"]++
		return "ok"
	case "commit":
		at := Position{Topic: "t", TopicID: idOf("t"), Partition: number(words[3])}
		if err := s.AllowCommit(Commit{MemberID: words[1], Epoch: number(words[2])}, []Position{at}); err != nil {
			return err.Message
		}
		return "ok"
	}
	return s.heartbeat(words[0], number(words[1]), words[2])
}

func (s *story) play(t *testing.T, lines string) {
	for line := range strings.SplitSeq(lines, ";") {
		step, want, _ := strings.Cut(strings.TrimSpace(line), " -> ")
		if got := s.do(strings.Fields(step)); got != want {
			t.Fatalf("%s gives %q, want %q", step, got, want)
		}
		records, _ := s.Unsaved()
		for _, record := range records {
			if err := s.stored.Replay(record); err != nil {
				t.Fatal(err)
			}
		}
		if live, loaded := stateOf(s.Group), stateOf(s.stored.Restore(s.cfg, s.now)); !reflect.DeepEqual(live, loaded) {
			t.Fatalf("after %s the group is %q, but would be loaded as %q", step, live, loaded)
		}
	}
}

func stateOf(g *Group) [][]byte {
	parts := [][]byte{g.encode()}
	for _, m := range g.members {
		parts = append(parts, []byte(m.id), m.encode())
	}
	return parts
}

// revoking leaves a in epoch 2, told to give up partition 1 for b.
const revoking = "a 0 none -> 2 01; b 0 none -> 3; a 2 01 -> 2 0;"

func TestReconciliation(t *testing.T) {
	for name, lines := range map[string]string{
		"a partition waits for its owner": revoking +
			"b 3 none -> 3; a 2 01 -> 2 0; a 2 ? -> 2 0; b 3 ? -> 3; a 2 0 -> 3 0; b 3 ? -> 3 1; pass 1s -> Stable",
		"what was never taken up is free at once": "a 0 none -> 2 01; b 0 none -> 3; a 2 none -> 3 0; b 3 ? -> 3 1",
		"a lost answer": revoking +
			"a 2 0 -> 3 0; a 2 01 -> FENCED_MEMBER_EPOCH; a 2 ? -> FENCED_MEMBER_EPOCH; a 2 0 -> 3 0",
		"other epochs": revoking +
			"a 3 0 -> FENCED_MEMBER_EPOCH; a 1 0 -> FENCED_MEMBER_EPOCH; c 3 ? -> UNKNOWN_MEMBER_ID",
		"a join gives everything up": revoking + "a 0 none -> 3 0; b 3 ? -> 3 1",
		"what comes back is still owned": revoking +
			"b -1 ? -> ok; a 2 0 -> 4 01; c 0 none -> 5; c 5 ? -> 5; commit a 2 1 -> STALE_MEMBER_EPOCH; commit a 2 0 -> ok",
		"holding on too long": revoking + "pass 9s -> Reconciling; a 2 01 -> 2 0; pass 1s -> Assigning; b 3 ? -> 4 01",
		"silence":             "a 0 none -> 2 01; pass 44s -> Stable; a 2 ? -> 2 01; pass 44s -> Stable; pass 1s -> Empty",
		"a failover in mid-revocation": revoking +
			"pass 9s -> Reconciling; failover -> Reconciling; b 3 ? -> 3; pass 9s -> Reconciling; pass 1s -> Assigning",
		"a topic grows": "a 0 none -> 2 01; grow -> ok; failover -> Stable; a 2 01 -> 3 012",
		"a static member": "a/x 0 none -> 2 01; b/x 0 none -> UNRELEASED_INSTANCE_ID; a/x -2 ? -> ok; b/x 0 none -> 2 01;" +
			"a/x 2 01 -> FENCED_INSTANCE_ID; commit a 2 0 -> UNKNOWN_MEMBER_ID; b/x -2 ? -> ok; pass 45s -> Empty",
		"commits": revoking + "commit a 2 1 -> ok; a 2 0 -> 3 0; b 3 ? -> 3 1; commit a 2 0 -> ok;" +
			"commit a 2 1 -> STALE_MEMBER_EPOCH; commit b 2 1 -> STALE_MEMBER_EPOCH; commit a 4 0 -> STALE_MEMBER_EPOCH;" +
			"commit c -1 0 -> UNKNOWN_MEMBER_ID; a -1 ? -> ok; b -1 ? -> ok; commit c -1 0 -> ok",
	} {
		for _, protocol := range []Protocol{Consumer, Streams} {
			t.Run(protocol.String()+"/"+name, func(t *testing.T) { newStory(protocol, 0).play(t, lines) })
		}
	}
}

func TestStandbys(t *testing.T) {
	for name, lines := range map[string]string{
		"a standby takes over": "a 0 none -> 2 01; b 0 none -> 3 s0; a 2 01 -> 2 0; a 2 0 -> 3 0s1; b 3 ? -> 3 s01;" +
			"a -1 ? -> ok; b 3 ? -> 3 1; b 3 1 -> 4 01",
		// The members a1 and a2 are threads of one process.
		"a process has a task once": "a1 0 none -> 2 01; a2 0 none -> 3; a1 2 0 -> 3 0; a2 3 ? -> 3 1; pass 1s -> Stable",
	} {
		t.Run(name, func(t *testing.T) { newStory(Streams, 1).play(t, lines) })
	}
}

func TestTheInitialDelayGathersMembers(t *testing.T) {
	s := newStory(Streams, 0)
	s.cfg.InitialDelay = 3 * time.Second
	s.play(t, "a 0 none -> 1; pass 2s -> Assigning; b 0 none -> 1; pass 1s -> Assigning; a 1 ? -> 3 0; b 1 ? -> 3 1")
}

func TestAGroupHasASizeLimit(t *testing.T) {
	g := newStory(Consumer, 0)
	names := make([]string, 30)
	for i := range names {
		names[i] = fmt.Sprintf("%032000d", i)
	}
	send := func(id int, epoch int32) *Refusal {
		req := &kmsg.ConsumerGroupHeartbeatRequest{MemberID: fmt.Sprint(id), MemberEpoch: epoch, SubscribedTopicNames: names}
		_, refusal := g.ConsumerHeartbeat(req, Caller{}, 0)
		g.Unsaved()
		return refusal
	}
	const fit = DefaultMaxBytes / (30 * 32000)
	for id := range fit + 1 {
		if refusal := send(id, joinEpoch); (refusal != nil) != (id == fit) {
			t.Fatalf("member %d gets %v", id, refusal)
		}
	}
	if refusal := send(0, 2); refusal != nil {
		t.Errorf("a member of the full group gets %v", refusal)
	}
}

func TestReplayRefusesDamagedRecords(t *testing.T) {
	whole := (&member{id: "a"}).encode()
	for name, record := range map[string]Record{
		"no key":          {Value: whole},
		"an unknown part": {Key: []byte{9}, Value: whole},
		"a later format":  {Key: memberKey("a"), Value: []byte{formatVersion + 1}},
		"cut short":       {Key: memberKey("a"), Value: whole[:len(whole)-1]},
		"bytes left over": {Key: memberKey("a"), Value: append(slices.Clone(whole), 0)},
		"no topology":     {Key: []byte{topologyPart}, Value: []byte{formatVersion, 0}},
	} {
		if new(Stored).Replay(record) == nil {
			t.Errorf("a record with %s is taken", name)
		}
	}
}

func TestLayout(t *testing.T) {
	topics := func(names ...string) (infos []kmsg.TopicInfo) {
		for _, name := range names {
			name, count, _ := strings.Cut(name, "=")
			infos = append(infos, kmsg.TopicInfo{Topic: name, NumPartitions: number(count)})
		}
		return infos
	}
	writes := func(source, sink string) subtopology {
		return subtopology{SourceTopics: []string{source}, RepartitionSinkTopics: []string{sink}}
	}
	joins := func(source, repartition string) subtopology {
		return subtopology{
			SourceTopics: []string{source}, RepartitionSourceTopics: topics(repartition),
			CopartitionGroups: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup{
				{SourceTopics: []int16{0}, RepartitionSourceTopics: []int16{0}},
			},
		}
	}
	counts := subtopology{RepartitionSourceTopics: topics("r"), StateChangelogTopics: topics("log")}
	reads := func(topic string) subtopology { return subtopology{RepartitionSourceTopics: topics(topic)} }
	relays := func(from, to string) subtopology {
		return subtopology{RepartitionSourceTopics: topics(from), RepartitionSinkTopics: []string{to}}
	}
	dangling := joins("two", "r")
	dangling.RepartitionSourceTopics = nil
	invalid := kerr.StreamsInvalidTopology.Message
	for _, test := range []struct {
		name string
		subs []subtopology
		want string
	}{
		{"the widest writer decides", []subtopology{counts, writes("two", "r"), writes("five", "r")}, "status 3 r=5 log=5"},
		{"through a chain", []subtopology{counts, relays("q", "r"), writes("two", "q")}, "status 3 r=2 log=2 q=2"},
		{"a join decides", []subtopology{writes("five", "r"), joins("two", "r")}, "status 3 r=2"},
		{"a join against a fixed count", []subtopology{writes("five", "r"), joins("two", "r=3")}, "status 2"},
		{"the wrong width", []subtopology{writes("two", "five"), reads("five")}, "status 2"},
		{"all is there", []subtopology{writes("five", "two"), reads("two=2")}, "ready"},
		{"a missing source", []subtopology{writes("absent", "r"), counts}, "status 1"},
		{"nobody writes", []subtopology{counts}, invalid},
		{"a cycle", []subtopology{relays("q", "r"), relays("r", "q")}, invalid},
		{"no input", []subtopology{{}}, invalid},
		{"a join of nothing", []subtopology{dangling}, invalid},
		{"two readers", []subtopology{writes("two", "r"), writes("two", "q")}, invalid},
	} {
		for i := range test.subs {
			test.subs[i].SubtopologyID = strconv.Itoa(i)
		}
		graph, got := &topology{Subtopologies: test.subs}, "ready"
		if refusal := graph.check(); refusal != nil {
			got = refusal.Err.Message
		} else if l := graph.layOut(catalog{"two": 2, "five": 5}); l.obstacle != nil {
			got = fmt.Sprint("status ", l.obstacle.StatusCode)
			for _, topic := range l.missing {
				got += fmt.Sprint(" ", topic.Topic, "=", topic.NumPartitions)
			}
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}
