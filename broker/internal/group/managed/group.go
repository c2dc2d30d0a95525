// Package managed holds the rules of groups whose assignment the broker makes:
// the consumer protocol (KIP-848) and the Streams protocol (KIP-1071). The two
// differ in what they share out, and have one reconciliation.
//
// The rules are told the time and never wait. They note what they changed, and
// the caller must store that before anyone hears of it. The package imports
// codec, and sim/host for the description of its probes.
package managed

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Never is the deadline of a group that waits for nothing.
const Never time.Duration = math.MaxInt64

// Protocol says what a group shares out.
type Protocol byte

// The protocols. Their numbers are stored.
const (
	Consumer Protocol = iota + 1
	Streams
)

func (p Protocol) String() string { return [...]string{Consumer: "consumer", Streams: "streams"}[p] }

// Config holds the settings that all groups share.
type Config struct {
	SessionTimeout    time.Duration
	HeartbeatInterval time.Duration
	// InitialDelay is how long an empty Streams group waits for more members.
	InitialDelay time.Duration
	// Standbys is the number of standby copies of each task that has state.
	Standbys int
	// MaxBytes bounds each batch that a group may need, such as one that rewrites
	// all of its members. Zero means DefaultMaxBytes.
	MaxBytes int
	Topics   Topics
}

// DefaultMaxBytes is far more than any sound group needs.
const DefaultMaxBytes = 16 << 20

// Topics is the cluster's list of topics. Its methods never wait.
type Topics interface {
	Find(name string) (Topic, bool)
	Names() []string
	// Version changes whenever an answer above does.
	Version() uint64
}

// Topic is what an assignment depends on.
type Topic struct {
	ID         [16]byte
	Partitions int32
}

// Group is one group of either protocol.
type Group struct {
	head
	cfg Config
	// members are in order of id.
	members []*member
	// topology is nil in a consumer group.
	topology *topology
	// holders lists who has each unit, or is still giving it up.
	holders map[unit][]*member

	// What follows from the topics is worked out again when their version moves.
	topicsSeen    bool
	topicsVersion uint64
	layout        layout
	// assignAt is the end of the initial delay.
	assignAt time.Duration

	unsaved Changes
	events  []string
}

// head is the part of a group that is stored apart from its members.
type head struct {
	protocol Protocol
	// epoch rises with each change that calls for a new assignment.
	epoch int32
	// targetEpoch is the epoch for which the members' targets were made.
	targetEpoch int32
	// basis is a hash of the topics, and settings, that epoch stands for.
	basis uint64
	// endpointsEpoch rises when the map for interactive queries changes.
	endpointsEpoch int32
	// shutdownBy is the member that asked the whole application to stop.
	shutdownBy string
}

// firstEpoch is Kafka's. It leaves 0 to mean a join.
const firstEpoch = 1

// New returns a group that has never had a member.
func New(protocol Protocol, cfg Config) *Group {
	return &Group{
		head:    head{protocol: protocol, epoch: firstEpoch, targetEpoch: firstEpoch},
		cfg:     cfg,
		holders: map[unit][]*member{},
		unsaved: Changes{head: true},
	}
}

// Protocol never changes.
func (g *Group) Protocol() Protocol { return g.protocol }

// Epoch is the group's epoch.
func (g *Group) Epoch() int32 { return g.epoch }

// Size is the number of members.
func (g *Group) Size() int { return len(g.members) }

// State is the group's state under Kafka's name for it.
func (g *Group) State() string {
	switch {
	case len(g.members) == 0:
		return "Empty"
	case g.layout.obstacle != nil:
		return "NotReady"
	case g.epoch > g.targetEpoch:
		return "Assigning"
	case slices.ContainsFunc(g.members, func(m *member) bool { return !g.reconciled(m) }):
		return "Reconciling"
	}
	return "Stable"
}

// Subscribes reports whether some member reads the topic.
func (g *Group) Subscribes(topic string) bool {
	if g.protocol == Streams {
		return len(g.members) > 0 && g.topology.readerOf(topic) != nil
	}
	return slices.ContainsFunc(g.members, func(m *member) bool { return slices.Contains(m.topics(), topic) })
}

// TakeEvents returns the probes that the rules have reached since the last call.
func (g *Group) TakeEvents() []string {
	events := g.events
	g.events = nil
	return events
}

func (g *Group) probe(name string) {
	if !slices.Contains(g.events, name) {
		g.events = append(g.events, name)
	}
}

// raiseEpoch calls for a new assignment.
func (g *Group) raiseEpoch() {
	g.epoch++
	g.unsaved.head = true
}

func (g *Group) position(id string) (int, bool) {
	return slices.BinarySearchFunc(g.members, id, func(m *member, id string) int { return strings.Compare(m.id, id) })
}

func (g *Group) memberByID(id string) *member {
	if i, found := g.position(id); found {
		return g.members[i]
	}
	return nil
}

func (g *Group) memberByInstance(instanceID string) *member {
	for _, m := range g.members {
		if m.instanceID == instanceID {
			return m
		}
	}
	return nil
}

// NextDeadline is the first time at which Expire has something to do.
func (g *Group) NextDeadline() time.Duration {
	next := Never
	for _, m := range g.members {
		next = min(next, m.sessionEnd, m.revocationDeadline())
	}
	return next
}

// Expire removes the members that are silent, or too slow to give units up.
func (g *Group) Expire(now time.Duration) {
	for _, m := range slices.Clone(g.members) {
		switch {
		case m.sessionEnd <= now:
			g.probe(probeSessionExpired)
			g.remove(m)
		case m.revocationDeadline() <= now:
			g.probe(probeRevocationOverdue)
			g.remove(m)
		}
	}
}

// Refusal is an error, with the text that heartbeats carry beside it.
type Refusal struct {
	Err     *kerr.Error
	Message string
}

// Refuse makes a refusal.
func Refuse(err *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{Err: err, Message: fmt.Sprintf(format, args...)}
}

// Consumer is the refusal as an answer in the consumer protocol.
func (r *Refusal) Consumer() *kmsg.ConsumerGroupHeartbeatResponse {
	return &kmsg.ConsumerGroupHeartbeatResponse{ErrorCode: r.Err.Code, ErrorMessage: optional(r.Message)}
}

// Streams is the refusal as an answer in the Streams protocol.
func (r *Refusal) Streams() *kmsg.StreamsGroupHeartbeatResponse {
	return &kmsg.StreamsGroupHeartbeatResponse{
		ErrorCode: r.Err.Code, ErrorMessage: optional(r.Message), Status: []status{},
	}
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
