package groups

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

const offsetsTopic = "__consumer_offsets"

// director is one life of the process that runs the scenes.
type director struct {
	timing
	s *workload.Session
	// clients differ in their ids. They record nothing, since all is judged here.
	clients []caller
	// host is where the broker sees them come from.
	host string
	// names counts the names that all lives have used up.
	names  *int
	topics catalog
	// healed is set once no fault can explain a wrong answer.
	healed bool
}

type caller struct {
	*client.Client
	id string
}

func newDirector(s *workload.Session, t timing, names *int) *director {
	address, _, _ := net.SplitHostPort(s.Env.World.Machine(s.Process.Name).Address(0))
	d := &director{timing: t, s: s, names: names, host: "/" + address}
	for _, id := range []string{"first", "second"} {
		config := client.Config{ID: id, Bootstrap: s.Env.Bootstrap, RequestTimeout: 200 * t.unit}
		d.clients = append(d.clients, caller{client.New(s.Host, config), id})
	}
	return d
}

// programme is the round of judged scenes. Short ones try more topologies.
var programme = []struct {
	favourite protocol
	steps     int
}{
	{classicProtocol, longestScene}, {streamsProtocol, 12}, {consumerProtocol, longestScene}, {streamsProtocol, 12},
	{classicProtocol, longestScene}, {streamsProtocol, 12}, {streamsProtocol, longestScene}, {streamsProtocol, 12},
}

// direct plays scenes under faults, where only the broker's own invariants can judge, and then on the healed cluster.
func (d *director) direct() {
	d.topics = catalog{prefix: d.newName() + "."}
	for turn := 0; d.s.Working(); turn++ {
		d.newScene(protocol(turn % protocols)).run(longestScene)
		d.s.Idle(d.session())
	}
	// A request that a fault held up may still arrive, so the names are new.
	d.topics, d.healed = catalog{prefix: d.newName() + "."}, true
	d.s.Host.Sleep(2 * d.electionTimeout())

	// A node that is still catching up with its peers may cost a scene or two their answers.
	excuses, judged := percentIf(len(d.s.Env.Bootstrap) > 1, 2), 0
	end := d.now() + time.Duration(d.s.Values.Int("heal-seconds"))*time.Second/2
	steps := d.s.Values.Int("director-steps")
	for turn := d.upTo(len(programme)); judged < steps && d.now() < end && !d.s.Over(); turn++ {
		next := programme[turn%len(programme)]
		scene := d.newScene(next.favourite)
		scene.run(min(next.steps, steps-judged))
		judged += scene.steps
		switch {
		case scene.err == nil:
			d.s.Host.Probe(probeScenePassed)
		case errors.Is(scene.err, errInDoubt) || scene.wasDeposed():
			d.s.Host.Sleep(d.session())
		case errors.Is(scene.err, errUnanswered) && excuses > 0:
			excuses--
			turn--
			d.s.Host.Sleep(time.Second)
		default:
			d.s.Complain(fmt.Errorf("step %d in group %s: %w", scene.steps, scene.name, scene.err))
			return
		}
	}
	if judged == 0 && !d.s.Over() {
		d.s.Complain(errors.New("the healed cluster kept no group coordinator for long enough to ask it anything"))
	}
}

func (d *director) newName() string {
	*d.names++
	return d.s.Env.Prefix + "scene-" + strconv.Itoa(*d.names)
}

// term is the sum of the leader epochs of the groups' partitions, and so changes with any of their coordinators.
// It is -1 if the node cannot say.
func (d *director) term(address string) (sum int32) {
	request := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new(offsetsTopic)}}}
	response, err := d.clients[0].TryAt(address, request, 0)
	if err != nil {
		return -1
	}
	for _, topic := range response.(*kmsg.MetadataResponse).Topics {
		for _, p := range topic.Partitions {
			sum += p.LeaderEpoch
		}
	}
	return sum
}

func (d *director) disconnect() {
	for _, c := range d.clients {
		c.Close()
	}
}

func (d *director) electionTimeout() time.Duration {
	return d.s.Values.Millis("tick-ms") * time.Duration(d.s.Values.Int("election-ticks"))
}

func (d *director) now() time.Duration { return d.s.Env.World.Now() }

func (d *director) sleepUntil(at time.Duration) {
	if at > d.now() {
		d.s.Host.Sleep(at - d.now())
	}
}

func (d *director) chance(percent int) bool { return d.s.Chance(percent) }

// upTo draws from 0 to most, both included.
func (d *director) upTo(most int) int { return d.s.Host.Rand().IntN(most + 1) }

// version draws one of a range, and most often the newest.
func (d *director) version(oldest, newest int) int16 {
	if d.chance(50) {
		return int16(newest)
	}
	return int16(oldest + d.upTo(newest-oldest))
}

func pick[T any](d *scene, values ...T) T { return workload.Pick(d.s.Host.Rand(), values) }

// mostly returns the usual value, and now and then one of the others.
func mostly[T any](d *scene, usual T, others ...T) T {
	if d.chance(6) {
		return pick(d, others...)
	}
	return usual
}

// where returns the items that fit, in a new slice.
func where[S ~[]T, T any](items S, fits func(T) bool) S {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !fits(item) })
}

// first returns the first item that fits, or nil.
func first[T any](items []*T, fits func(*T) bool) *T {
	if i := slices.IndexFunc(items, fits); i >= 0 {
		return items[i]
	}
	return nil
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}
