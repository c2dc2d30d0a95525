package groups

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type protocol int

const (
	classicProtocol protocol = iota
	consumerProtocol
	streamsProtocol
	protocols = 3
)

func (p protocol) String() string { return [...]string{"classic", "consumer", "streams"}[p] }

const longestScene = 170

var (
	errInDoubt    = errors.New("the order of two events is not known")
	errUnanswered = errors.New("a healed cluster keeps giving no final answer")
	errSwept      = errors.New("the group may expire at any moment")
)

// scene is the life of one group. After its first error, no request is sent and nothing is judged.
type scene struct {
	*director
	name string
	// favourite is the protocol of most moves.
	favourite protocol
	steps     int
	err       error

	// address is the coordinator's, in the term that the scene knows of.
	address string
	term    int32
	from    caller
	// at is when the broker handled the latest request. Up to horizon, nothing happens by itself.
	at      moment
	horizon time.Duration
	// writableFrom is the end of the last time in which the coordinator's log took no writes.
	writableFrom time.Duration

	classic *classicGroup
	// managed hides the classic group, unless it is nil.
	managed *managedGroup
	offsets
	// former are members that the group has had.
	former []identity
	// parked are the joins and syncs whose answers have not been judged.
	parked   []*call
	topology *topology
}

// identity is what a request says of its member.
type identity struct {
	id, instance string
	generation   int32
}

func (d *director) newScene(favourite protocol) *scene {
	scene := &scene{director: d, name: d.newName(), favourite: favourite, from: d.clients[0]}
	scene.classic = newClassicGroup(d.timing)
	return scene
}

func (d *scene) run(steps int) {
	if !d.awaitCoordinator() {
		d.stop(errUnanswered)
		return
	}
	d.prepareTopics()
	d.topology = d.drawTopology()
	// Other group ids have the same coordinator only if there is just one.
	if d.healed && d.s.Values.Int("internal-partitions") == 1 && d.chance(25) {
		pick(d, d.fillManagedGroup, d.fillOffsets, d.tryOddGroupIDs)()
	}
	d.catchUp()
	if d.chance(20) { // a group may have offsets, and nothing else
		d.commitAs(identity{generation: -1}, d.version(2, 10))
		d.visitVacant()
	}
	for d.catchUp(); d.steps < steps && d.err == nil && d.s.Working() != d.healed; d.catchUp() {
		d.steps++
		d.move()
		d.s.Idle(3 * d.unit)
	}
	if errors.Is(d.err, errSwept) {
		d.err = nil
		d.awaitSweep()
	}
	d.endTransaction(false)
}

func (d *scene) move() {
	d.from = mostly(d, d.clients[0], d.clients[1])
	if d.vacant() && d.chance(10) {
		d.favourite = protocol(d.upTo(protocols - 1))
	}
	switch n := d.upTo(99); {
	case d.retention > 0 && d.vacant() && len(d.slots) > 0 && d.chance(40):
		d.outlastRetention()
	// Only a node that hands over lives to answer what it has parked.
	case len(d.parked) > 0 && len(d.s.Env.Bootstrap) > 1 && d.chance(3):
		d.failOver()
	case n < 62:
		d.moveIn(d.favourite)
	case n < 63:
		d.moveIn(protocol(d.upTo(protocols - 1)))
	case n < 72:
		d.commit()
	case n < 77:
		d.fetch()
	case n < 79:
		d.deleteOffsets()
	case n < 80:
		d.endTransaction(d.chance(60))
	case n < 86:
		d.describe(mostly(d, d.protocol(), classicProtocol, consumerProtocol, streamsProtocol))
	case n < 88:
		d.list()
	case n < 89:
		d.deleteGroup()
	case n < 92:
		d.changeTopics()
	case n < 96:
		d.wait()
	case n < 97:
		d.linger()
	case n < 98:
		d.failOver()
	default:
		d.emptyOut()
	}
}

func (d *scene) moveIn(p protocol) {
	if p == classicProtocol {
		d.moveClassic()
	} else {
		d.moveManaged(p)
	}
}

func (d *scene) protocol() protocol {
	if d.managed == nil {
		return classicProtocol
	}
	return d.managed.protocol
}

func (d *scene) stop(err error) { d.err = cmp.Or(d.err, err) }

// demand stops the scene unless something holds.
func (d *scene) demand(holds bool, format string, args ...any) {
	if !holds {
		d.stop(fmt.Errorf(format, args...))
	}
}

// wasDeposed reports whether the coordinator changed without being told to.
func (d *scene) wasDeposed() bool {
	term := d.term
	d.s.Host.Sleep(d.electionTimeout())
	return d.address != "" && d.awaitCoordinator() && d.term != term
}

// awaitCoordinator finds the group's, on connections that no earlier crash has broken. Under faults it does not wait.
func (d *scene) awaitCoordinator() bool {
	patience := 10*d.electionTimeout() + d.s.Values.Millis("restart-delay-ms")
	for end := d.now() + patience; ; d.s.Host.Sleep(d.session()) {
		d.disconnect()
		if d.findTermAfter(0) {
			return true
		}
		if !d.healed || d.now() > end {
			return false
		}
	}
}

// ask sends a request to the coordinator, as part of a step. The response is empty if the scene has stopped.
func ask[R any](d *scene, request kmsg.Request) *R {
	response := send[R](d, d.address, request)
	if d.now() > d.horizon {
		d.stop(errInDoubt)
	}
	return response
}

// send is ask for a request that may take any time.
func send[R any](d *scene, address string, request kmsg.Request) *R {
	if d.err != nil {
		return new(R)
	}
	sent := d.now()
	response, err := d.from.TryAt(address, request, 0)
	d.at = moment{sent, d.now()}
	if err != nil {
		d.stop(fmt.Errorf("%w: %s: %w", errUnanswered, kmsg.NameForKey(request.Key()), err))
		return new(R)
	}
	return any(response).(*R)
}

// asSent gives the fields that a request's version lacks the values that the broker will take for them.
func asSent[R kmsg.Request](request R) R {
	sent := kmsg.RequestForKey(request.Key())
	sent.SetVersion(request.GetVersion())
	if err := sent.ReadFrom(request.AppendTo(nil)); err != nil {
		panic(err)
	}
	return sent.(R)
}

// passingCode finds REQUEST_TIMED_OUT and the errors of a coordinator that is away or loading.
var passingCode = regexp.MustCompile(`"ErrorCode":(7|14|15|16)\b`)

// expect compares every field that the response's version has.
func (d *scene) expect(got, want kmsg.Response) {
	want.SetVersion(got.GetVersion())
	wanted := want.AppendTo(nil)
	if d.err != nil || bytes.Equal(got.AppendTo(nil), wanted) {
		return
	}
	want = kmsg.ResponseForKey(got.Key())
	want.SetVersion(got.GetVersion())
	_ = want.ReadFrom(wanted)
	gotText, _ := json.Marshal(got)
	wantText, _ := json.Marshal(want)
	at := 0
	for at < min(len(gotText), len(wantText)) && gotText[at] == wantText[at] {
		at++
	}
	const before, after = 60, 100
	at = max(0, at-before)
	d.mismatch(gotText, fmt.Errorf("the answer to %s has …%.*s…, expected …%.*s…",
		kmsg.NameForKey(got.Key()), before+after, gotText[at:], before+after, wantText[at:]))
}

// mismatch stops the scene at a response, given as JSON, that is wrong or not final.
func (d *scene) mismatch(response []byte, err error) {
	if passingCode.Match(response) {
		err = fmt.Errorf("%w: %w", errUnanswered, err)
	}
	d.stop(err)
}

// succeeds stops the scene at an error of a request that only prepares the ground.
func (d *scene) succeeds(what string, code int16) {
	if code != 0 {
		d.stop(fmt.Errorf("%w: %s: %w", errUnanswered, what, kerr.ErrorForCode(code)))
	}
}

func code(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}
