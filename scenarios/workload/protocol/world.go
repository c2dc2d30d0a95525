package protocol

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/workload"
)

// mostDoubts is how many writes to a name may have an unknown outcome before a fresh name takes its place. Each of
// them doubles the orders that the checker may have to try.
const mostDoubts = 5

// name is that of a topic, a group or a transactional id.
type name struct {
	text   string
	doubts int
}

func (n *name) worn() bool { return n.doubts >= mostDoubts }

type topic struct {
	name
	role
	// id is made up until an answer shows the true one.
	id      [16]byte
	created bool
	// ends and epochs have the latest log end and leader epoch that were heard of, by partition.
	ends   map[int32]int64
	epochs map[int32]int32
}

// role is what a topic is for. Only scratch topics are altered and deleted, so that the others' logs can be modelled.
type role struct {
	title      string
	partitions int32
	configs    []string
}

// The places of the topics in a world.
const (
	plain = iota
	ledger
	table
	scratch
)

var roles = []role{
	{"plain", 2, nil}, {"ledger", 2, nil}, {"table", 1, []string{"cleanup.policy=compact", "max.message.bytes=400"}},
	{"scratch", 1, nil}, {"scratch", 1, nil},
}

type partition struct {
	*topic
	index int32
}

type group struct {
	name
	members []*member
}

// world is what all callers know. It only steers their requests, and may well be out of date.
type world struct {
	prefix, user string
	// serial makes names and values unique.
	serial int
	deck   []func(*caller)

	// Requests are about the current names. The others are only read.
	topics, allTopics             []*topic
	groups, allGroups             []*group
	transactions, allTransactions []*transaction

	idempotent []producer
	sequences  map[sequenceKey]int32
	granted    bool
	acls       []kmsg.CreateACLsRequestCreation
	sent       []call
}

func newWorld(prefix string) *world {
	return &world{
		prefix: prefix + "p-", user: prefix + "alice", sequences: map[sequenceKey]int32{},
		topics: make([]*topic, len(roles)), groups: make([]*group, 3), transactions: make([]*transaction, 2),
	}
}

func (w *world) unique() int {
	w.serial++
	return w.serial
}

func (w *world) newName(title string) name {
	return name{text: fmt.Sprintf("%s%s-%d", w.prefix, title, w.unique())}
}

func (w *world) newTopic(n name, r role) *topic {
	t := &topic{name: n, role: r, ends: map[int32]int64{}, epochs: map[int32]int32{}}
	copy(t.id[:], fmt.Sprintf("no id %d", w.unique()))
	return t
}

// renew replaces the names that are worn out.
func (w *world) renew() {
	for i, t := range w.topics {
		if t == nil || t.worn() {
			w.topics[i] = w.newTopic(w.newName(roles[i].title), roles[i])
			w.allTopics = append(w.allTopics, w.topics[i])
		}
	}
	for i, g := range w.groups {
		if g == nil || g.worn() {
			w.groups[i] = &group{name: w.newName("group")}
			w.allGroups = append(w.allGroups, w.groups[i])
		}
	}
	for i, t := range w.transactions {
		if t == nil || t.worn() {
			w.transactions[i] = &transaction{name: w.newName("txn"), producer: producer{-1, -1}}
			w.allTransactions = append(w.allTransactions, w.transactions[i])
		}
	}
}

// prepare sets up what most requests need in order to get past the first check.
func (c *caller) prepare() {
	c.renew()
	for _, t := range c.topics[:scratch] {
		if !t.created {
			c.create(t)
		}
	}
	if c.user != nil && !c.granted {
		c.grantBasics()
	}
}

func pick[T any](c *caller, values ...T) T { return workload.Pick(c.s.Host.Rand(), values) }

func (c *caller) upTo(most int) int { return c.s.Host.Rand().IntN(most + 1) }
func (c *caller) coin() bool        { return c.s.Chance(50) }
func (c *caller) odd() bool         { return c.s.Chance(c.oddPercent) }

// mostly draws the usual value, or now and then one of the others.
func mostly[T any](c *caller, usual T, others ...T) T {
	if c.odd() {
		return pick(c, others...)
	}
	return usual
}

// some draws one thing, or a few that need not differ.
func some[T any](c *caller, draw func() T) []T {
	drawn := make([]T, pick(c, 1, 1, 1, 2, 3))
	for i := range drawn {
		drawn[i] = draw()
	}
	return drawn
}

// orOdd swaps a topic, now and then, for a name that is missing or illegal.
func (c *caller) orOdd(t *topic) *topic {
	if !c.odd() {
		return t
	}
	text := pick(c, c.prefix+"not legal", c.prefix+strings.Repeat("x", 250), "..", c.prefix+"ü")
	return c.newTopic(name{text: text}, roles[scratch])
}

func (c *caller) scratchTopic() *topic { return c.orOdd(pick(c, c.topics[scratch:]...)) }

// orInternal swaps a topic, now and then, for one of the broker's own. No caller may alter or delete those.
func (c *caller) orInternal(t *topic) *topic {
	if c.odd() {
		return c.newTopic(name{text: "__consumer_offsets"}, roles[scratch])
	}
	return c.orOdd(t)
}

func (c *caller) anyTopic() *topic { return c.orInternal(pick(c, c.topics...)) }

// readTopic, readGroup and readTransaction may also draw a name that is worn out.
func (c *caller) readTopic() *topic {
	return pick(c, c.anyTopic(), c.anyTopic(), pick(c, c.allTopics...))
}
func (c *caller) readGroup() *group {
	return pick(c, c.anyGroup(), c.anyGroup(), pick(c, c.allGroups...))
}

func (c *caller) readTransaction() *transaction {
	return pick(c, c.anyTransaction(), c.anyTransaction(), pick(c, c.allTransactions...))
}

func (c *caller) anyGroup() *group { return pick(c, c.groups...) }

func (c *caller) anyTransaction() *transaction {
	return mostly(c, pick(c, c.transactions...), &transaction{producer: producer{-1, -1}})
}

func (c *caller) partitionOf(t *topic) partition {
	return partition{t, mostly(c, int32(c.upTo(int(t.partitions)-1)), t.partitions, 99, -1)}
}

func (c *caller) readPartition() partition { return c.partitionOf(c.readTopic()) }
