package faults

import "github.com/oncesim/oncesim/sim"

// message is the requests, or the replies, of one API.
type message int32

// messageFor makes one number, since a map finds that sooner than a struct, and every frame is looked up.
func messageFor(key int16, dir sim.Direction) message { return message(key)<<1 | message(dir) }

type messageWatch struct {
	seen    int
	strikes []*strike
}

func messageOf(t Trigger) message {
	key, _, _ := findAPI(t.Name)
	if t.Kind == OnReply {
		return messageFor(key, sim.Reply)
	}
	return messageFor(key, sim.Request)
}

func (in *Injector) watchMessage(s *strike) {
	m := messageOf(s.Fault.Trigger)
	if in.byMessage[m] == nil {
		in.byMessage[m] = &messageWatch{}
	}
	in.byMessage[m].strikes = append(in.byMessage[m].strikes, s)
}

// Message hears of a frame as its header is written, and returns the fate of
// that write. The key is Kafka's API key, or negative between our nodes.
func (in *Injector) Message(c *sim.Conn, dir sim.Direction, key int16) (action sim.Action) {
	if len(in.byMessage) == 0 || in.disarmed {
		return action
	}
	watch := in.byMessage[messageFor(max(key, peerKey), dir)]
	if watch == nil {
		return action
	}
	watch.seen++
	for _, s := range watch.strikes {
		if s.due != uint64(watch.seen) || s.Fault.alters() {
			continue
		}
		switch s.Fault.Kind {
		case Hold:
			in.fired(s, c.Sender(dir).Machine())
			action.Hold = max(action.Hold, s.Fault.For)
		case Drop:
			in.fired(s, c.Sender(dir).Machine())
			in.hold(s, s.Fault.For, c.Reset)
			action.Drop = true
		default:
			in.trigger(s, c.Server.Machine(), c.Client.Machine())
		}
	}
	return action
}
