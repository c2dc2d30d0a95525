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
	Delay      Kind = "delay"
	Lose       Kind = "lose"
	Repeat     Kind = "repeat"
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
	LoseFile   Kind = "lose-file"
	Wipe       Kind = "wipe"
	MoveLeader Kind = "move-leader"
	Reseed     Kind = "reseed"
)

// builtinSpecs is the table of our own faults. Those that have no Do
// act on the task or message of their trigger, inside the world's hooks.
func builtinSpecs() []Spec {
	const (
		nodes   = HasTarget | NodesOnly
		oneNode = nodes | OneNode
	)
	return []Spec{{
		Kind: Kill, Shape: HasTarget | MayLast, Do: own((*Injector).crash),
		Help: "end the process at once; the disk keeps its page cache",
	}, {
		Kind: PowerOff, Shape: HasTarget | MayLast, Do: own((*Injector).crash),
		Help: "end the process and lose any part of what was not synced",
	}, {
		Kind: Restart, Shape: HasTarget | MayLast, Do: own((*Injector).restart),
		Help: "stop the process cleanly, if it runs, and start it again",
	}, {
		Kind: Roll, Shape: HasEvery, Draw: drawRoll, Do: own((*Injector).roll),
		Help: "restart every node cleanly, one after another",
	}, {
		Kind: Pause, Shape: HasTarget | MayLast, Do: own((*Injector).pause),
		Help: "freeze the process while its clock runs on",
	}, {
		Kind: Stall, Shape: HasFor, Draw: drawWait,
		Help: "make the task that reached the probe wait",
	}, {
		Kind: Hold, Shape: HasFor, Draw: drawWait,
		Help: "delay the request or reply, and all behind it on its connection",
	}, {
		Kind: Drop, Shape: MayLast,
		Help: "silently lose the request or reply and all behind it, then reset its connection",
	}, {
		Kind: Delay, Shape: HasBy | MayLast, Draw: drawLateness, Check: checkLateness,
		Help: "let later messages overtake the raft message; with for, also those like it",
	}, {
		Kind: Lose, Shape: MayLast, Draw: drawSpell,
		Help: "lose the raft message and no other; with for, also those like it",
	}, {
		Kind: Repeat, Shape: HasBy | MayLast, Draw: drawLateness, Check: checkLateness,
		Help: "send the raft message again later; with for, also those like it",
	}, {
		Kind: Isolate, Shape: HasTarget | MayLast, Do: own((*Injector).isolate),
		Help: "cut the target off from all nodes and clients",
	}, {
		Kind: Partition, Shape: oneNode | MayLast, Do: own((*Injector).partition),
		Help: "put the target in a minority that only clients can reach",
	}, {
		Kind: Block, Shape: HasTarget | hasTo | MayLast, Do: own((*Injector).block),
		Help: "stop traffic in one direction only",
	}, {
		Kind: Bridge, Shape: oneNode | MayLast, Do: own((*Injector).bridge),
		Help: "split the other nodes in two halves that both reach the target",
	}, {
		Kind: Flap, Shape: HasTarget | HasEvery | HasFor,
		Draw: drawFlap, Check: checkFlap, Do: own((*Injector).flap),
		Help: "cut and restore the target's links, again and again",
	}, {
		Kind: Clog, Shape: HasTarget | HasEvery | HasFor, Draw: drawClog, Do: own((*Injector).clog),
		Help: "stop up to eight of the target's links one by one, then free them in random order",
	}, {
		Kind: Reset, Shape: HasTarget, Do: own((*Injector).reset),
		Help: "reset all of the target's connections",
	}, {
		Kind: Drift, Shape: HasTarget | HasPercent | MayLast,
		Draw: drawDrift, Check: checkDrift, Do: own((*Injector).upsetClocks),
		Help: "make the target's clocks run fast or slow",
	}, {
		Kind: Jump, Shape: HasTarget | HasBy | MayLast,
		Draw: drawJump, Check: checkJump, Do: own((*Injector).upsetClocks),
		Help: "step the target's wall clock, and step it back afterwards",
	}, {
		Kind: SlowDisk, Shape: nodes | HasBy | MayLast,
		Draw: drawSlowDisk, Check: checkSlowDisk, Do: own((*Injector).upsetDisks),
		Help: "add latency to every sync",
	}, {
		Kind: FillDisk, Shape: nodes | MayLast, Do: own((*Injector).upsetDisks),
		Help: "leave little or no free space",
	}, {
		Kind: FailDisk, Shape: nodes | MayLast, Do: own((*Injector).upsetDisks),
		Help: "fail disk operations with an I/O error",
	}, {
		Kind: Rot, Shape: oneNode, Do: own((*Injector).rot),
		Help: "flip a bit in a synced file; every piece of data keeps a sound majority",
	}, {
		Kind: LoseFile, Shape: oneNode | MayLast, Do: own((*Injector).loseFile),
		Help: "kill the process and delete one synced file; every piece of data keeps a sound majority",
	}, {
		Kind: Wipe, Shape: HasTarget | OneNode | MayLast, Do: own((*Injector).wipe),
		Help: "kill the process and erase its disk; every piece of data keeps a sound majority",
	}, {
		Kind: MoveLeader, Shape: oneNode | MayLast, Do: own((*Injector).moveLeader),
		Help: "hand all that the target leads to another node, and back afterwards",
	}, {
		Kind: Reseed, Shape: hasSeed, Draw: drawReseed, Do: own((*Injector).reseed),
		Help: "change all randomness from here on",
	}}
}
