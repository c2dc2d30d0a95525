package faults

import (
	"encoding/binary"
	"slices"

	"github.com/oncesim/oncesim/sim"
)

// message is the requests, or the replies, of one API.
type message struct {
	key int16
	dir sim.Direction
}

type messageWatch struct {
	seen    int
	strikes []*strike
}

// connState is what the injector keeps in [sim.Conn.State].
type connState struct {
	// rest is how much of a frame is still to be written, by direction.
	rest [2]int
	// awaited holds the requests whose replies are watched.
	awaited []call
}

type call struct {
	correlation uint32
	key         int16
}

func messageOf(t Trigger) message {
	key, _, _ := findAPI(t.Name)
	if t.Kind == OnReply {
		return message{key, sim.Reply}
	}
	return message{key, sim.Request}
}

func (in *Injector) watchMessage(s *strike) {
	m := messageOf(s.Fault.Trigger)
	if in.byMessage[m] == nil {
		in.byMessage[m] = &messageWatch{}
	}
	in.byMessage[m].strikes = append(in.byMessage[m].strikes, s)
}

// Write is the world's write hook. It finds Kafka's frames in the bytes, and
// needs each frame's header to be in one write.
func (in *Injector) Write(c *sim.Conn, dir sim.Direction, p []byte) (action sim.Action) {
	const lengthBytes = 4
	if len(in.byMessage) == 0 || in.disarmed {
		return action
	}
	state, _ := c.State.(*connState)
	if state == nil {
		state = &connState{}
		c.State = state
	}
	at := state.rest[dir]
	for at+lengthBytes <= len(p) {
		end := at + lengthBytes + int(binary.BigEndian.Uint32(p[at:]))
		if key, ok := in.identify(state, dir, p[at+lengthBytes:min(end, len(p))]); ok {
			in.sawMessage(c, message{key, dir}, &action)
		}
		at = end
	}
	state.rest[dir] = max(at-len(p), 0)
	return action
}

// identify returns the API of a frame, unless it is a reply that nobody awaits.
func (in *Injector) identify(state *connState, dir sim.Direction, frame []byte) (key int16, ok bool) {
	const requestHeader, replyHeader = 8, 4
	switch {
	case len(frame) >= 2 && int16(binary.BigEndian.Uint16(frame)) < 0:
		return peerKey, true
	case dir == sim.Request && len(frame) >= requestHeader:
		key = int16(binary.BigEndian.Uint16(frame))
		if in.byMessage[message{key, sim.Reply}] != nil {
			state.awaited = append(state.awaited, call{binary.BigEndian.Uint32(frame[4:]), key})
		}
		return key, true
	case dir == sim.Reply && len(frame) >= replyHeader:
		correlation := binary.BigEndian.Uint32(frame)
		if i := slices.IndexFunc(state.awaited, func(c call) bool { return c.correlation == correlation }); i >= 0 {
			key = state.awaited[i].key
			state.awaited = slices.Delete(state.awaited, 0, i+1)
			return key, true
		}
	}
	return 0, false
}

func (in *Injector) sawMessage(c *sim.Conn, m message, action *sim.Action) {
	watch := in.byMessage[m]
	if watch == nil {
		return
	}
	watch.seen++
	for _, s := range watch.strikes {
		if s.Fault.Trigger.Count != uint64(watch.seen) {
			continue
		}
		switch s.Fault.Kind {
		case Hold:
			in.fired(s, c.Sender(m.dir).Machine())
			action.Hold = max(action.Hold, s.Fault.For)
		case Drop:
			in.fired(s, c.Sender(m.dir).Machine())
			in.hold(s, s.Fault.For, c.Reset)
			action.Drop = true
		default:
			in.trigger(s, c.Server.Machine(), c.Client.Machine())
		}
	}
}
