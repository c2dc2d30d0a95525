package faults

// Kind is what a fault does. Its value is the verb in a script.
type Kind string

// The kinds of fault. See [Kinds] for their meanings.
const (
	Kill       Kind = "kill"
	PowerOff   Kind = "power-off"
	Restart    Kind = "restart"
	Roll       Kind = "roll"
	Pause      Kind = "pause"
	Stall      Kind = "stall"
	Hold       Kind = "hold"
	Drop       Kind = "drop"
	Isolate    Kind = "isolate"
	Partition  Kind = "partition"
	Block      Kind = "block"
	Bridge     Kind = "bridge"
	Flap       Kind = "flap"
	Clog       Kind = "clog"
	Reset      Kind = "reset"
	Drift      Kind = "drift"
	Jump       Kind = "jump"
	SlowDisk   Kind = "slow-disk"
	FillDisk   Kind = "fill-disk"
	FailDisk   Kind = "fail-disk"
	Rot        Kind = "rot"
	Wipe       Kind = "wipe"
	MoveLeader Kind = "move-leader"
	Reseed     Kind = "reseed"
)

// clause is a set of the parts that may follow a verb.
type clause uint16

const (
	hasTarget clause = 1 << iota
	hasTo
	hasBy
	hasPercent
	hasEvery
	hasFor
	hasSeed
	// mayLast makes "for" optional.
	mayLast
	// nodesOnly refuses a client as the target.
	nodesOnly
	// oneNode refuses "all" as the target.
	oneNode
)

type kindSpec struct {
	kind    Kind
	clauses clause
	help    string
}

var kindSpecs = []kindSpec{
	{Kill, hasTarget | mayLast, "end the process at once; the disk keeps its page cache"},
	{PowerOff, hasTarget | mayLast, "end the process and lose any part of what was not synced"},
	{Restart, hasTarget | mayLast, "stop the process cleanly, if it runs, and start it again"},
	{Roll, hasEvery, "restart every node cleanly, one after another"},
	{Pause, hasTarget | mayLast, "freeze the process while its clock runs on"},
	{Stall, hasFor, "make the task that reached the probe wait"},
	{Hold, hasFor, "delay the request or reply, and all behind it on its connection"},
	{Drop, mayLast, "silently lose the request or reply and all behind it, then reset its connection"},
	{Isolate, hasTarget | mayLast, "cut the target off from all nodes and clients"},
	{Partition, hasTarget | nodesOnly | oneNode | mayLast, "put the target in a minority that only clients can reach"},
	{Block, hasTarget | hasTo | mayLast, "stop traffic in one direction only"},
	{Bridge, hasTarget | nodesOnly | oneNode | mayLast, "split the other nodes in two halves that both reach the target"},
	{Flap, hasTarget | hasEvery | hasFor, "cut and restore the target's links, again and again"},
	{Clog, hasTarget | hasEvery | hasFor, "stop up to eight of the target's links one by one, then free them in random order"},
	{Reset, hasTarget, "reset all of the target's connections"},
	{Drift, hasTarget | hasPercent | mayLast, "make the target's clocks run fast or slow"},
	{Jump, hasTarget | hasBy | mayLast, "step the target's wall clock, and step it back afterwards"},
	{SlowDisk, hasTarget | nodesOnly | hasBy | mayLast, "add latency to every sync"},
	{FillDisk, hasTarget | nodesOnly | mayLast, "fail writes that need more space"},
	{FailDisk, hasTarget | nodesOnly | mayLast, "fail disk operations with an I/O error"},
	{Rot, hasTarget | nodesOnly | oneNode, "flip a bit in a synced file; only a minority of nodes is ever damaged"},
	{Wipe, hasTarget | oneNode | mayLast, "kill the process and erase its disk; only a minority of nodes is ever damaged"},
	{MoveLeader, hasTarget | nodesOnly | oneNode | mayLast, "hand all that the target leads to another node, and back afterwards"},
	{Reseed, hasSeed, "change all randomness from here on"},
}

func (k Kind) spec() (kindSpec, bool) {
	for _, spec := range kindSpecs {
		if spec.kind == k {
			return spec, true
		}
	}
	return kindSpec{}, false
}

func (s kindSpec) has(c clause) bool { return s.clauses&c != 0 }

func (s kindSpec) usage() string {
	usage := string(s.kind)
	for _, part := range []struct {
		clause clause
		text   string
	}{
		{hasSeed, " SEED"}, {hasTarget, " TARGET"}, {hasTo, " to TARGET"}, {hasBy, " by TIME"},
		{hasPercent, " by N%"}, {hasEvery, " every TIME"}, {hasFor, " for TIME"}, {mayLast, " [for TIME]"},
	} {
		if s.has(part.clause) {
			usage += part.text
		}
	}
	return usage
}

// Info describes a word of the script language.
type Info struct {
	Name  string `json:"name"`
	Usage string `json:"usage"`
	Help  string `json:"help"`
}

// Kinds describes every kind of fault.
func Kinds() []Info {
	infos := make([]Info, len(kindSpecs))
	for i, spec := range kindSpecs {
		infos[i] = Info{string(spec.kind), spec.usage(), spec.help}
	}
	return infos
}

// Roles describes every way to name a target.
func Roles() []Info {
	return []Info{
		{string(Node), "node N", "the node with that id, from 1"},
		{string(Leader), "leader [TOPIC/N]", "a partition's leader, by preference one with an unfinished transaction"},
		{string(Coordinator), "coordinator", "a transaction or group coordinator, by preference one with an unfinished transaction"},
		{string(Controller), "controller", "the leader of the metadata group"},
		{string(Follower), "follower", "a node that leads as little as any"},
		{string(Any), "any", "a node chosen by the seed"},
		{string(All), "all", "every node"},
		{string(Client), "client [NAME]", "a client, by preference the one behind the trigger"},
		{string(This), "this", "the machine that reached the probe, or that serves the request"},
	}
}
