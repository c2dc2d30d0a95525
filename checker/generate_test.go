package checker_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/oncesim/oncesim/model"
)

// A plant is an ideal broker with a pipeline on it, which yields long legal
// histories. Its workers run concurrently, abort, crash in mid-commit and trade
// partitions. An operation takes effect in a turn between those of its call and
// its return, so that at every moment some are under way.
type plant struct {
	model.History
	rand      *rand.Rand
	now       time.Duration
	in, out   [][]model.Record
	outEnd    []int64
	committed []int64
	workers   []*worker
	// free holds the input partitions that no worker has.
	free []int32
}

type worker struct {
	id, name string
	life     int
	txn      int64
	// todo holds the worker's next turns.
	todo []func()
}

func generate(seed uint64, ops, workers int) *model.History {
	partitions := workers + 2
	p := &plant{
		rand: rand.New(rand.NewPCG(seed, 0)), outEnd: make([]int64, partitions),
		in: make([][]model.Record, partitions), out: make([][]model.Record, partitions),
	}
	p.Header = model.Header{Profile: model.Strict, Applications: []model.Application{
		{Name: "app", Group: "g", Inputs: []string{"in"}, Outputs: []string{"out"}, Reference: "copy"},
	}}
	for i := range int32(partitions) {
		p.free, p.committed = append(p.free, i), append(p.committed, -1)
	}
	for i := range workers {
		p.workers = append(p.workers, &worker{id: "worker-" + strconv.Itoa(i)})
	}
	for busy := true; busy; {
		busy = len(p.Ops) < ops
		for _, w := range p.workers {
			if len(w.todo) == 0 && len(p.Ops) < ops {
				p.plan(w)
			}
			if busy = busy || len(w.todo) > 0; len(w.todo) > 0 && p.rand.IntN(2) == 0 {
				p.now += time.Duration(p.rand.IntN(3)) * 100 * time.Microsecond
				turn := w.todo[0]
				w.todo = w.todo[1:]
				turn()
			}
		}
	}
	p.finalLook()
	return &p.History
}

func (p *plant) call(client string, op model.Op) *model.Op {
	op.Client, op.ID, op.Call, op.Outcome = client, int64(len(p.Ops)+1), p.now, model.Unknown
	p.Ops = append(p.Ops, &op)
	return &op
}

func (p *plant) instant(client string, op model.Op) {
	done := p.call(client, op)
	done.Return, done.Outcome = p.now, model.OK
}

// request plans the call, the effect and the return of an operation.
func (p *plant) request(w *worker, op model.Op, effect func(*model.Op)) {
	var called *model.Op
	name := w.name
	w.todo = append(w.todo,
		func() { called = p.call(name, op) },
		func() { effect(called) },
		func() { called.Return, called.Outcome = p.now, model.OK })
}

func (p *plant) plan(w *worker) {
	nothing := func(*model.Op) {}
	if w.name == "" {
		w.life++
		w.name, w.txn = fmt.Sprintf("%s.%d", w.id, w.life), 0
		p.request(w, model.Op{Kind: model.Init, TransactionalID: w.id, TxnVersion: 2}, nothing)
	}
	w.txn++
	part, to := p.free[0], int32(p.rand.IntN(len(p.out)))
	p.free = p.free[1:]
	from := max(p.committed[part], 0)
	if int64(len(p.in[part])) == from {
		r := model.Record{Offset: from, Key: fmt.Appendf(nil, "customer-%d", p.rand.IntN(50)), Value: fmt.Appendf(nil, "order-%d-%d", part, from)}
		p.in[part] = append(p.in[part], r)
		p.instant("feeder", model.Op{Kind: model.Send, Topic: "in", Partition: part, Offset: from, Records: []model.Record{{Key: r.Key, Value: r.Value}}})
	}
	r := p.in[part][from]
	at := func(offset int64) []model.Position {
		return []model.Position{{Topic: "in", Partition: part, Offset: offset}}
	}
	p.request(w, model.Op{Kind: model.FetchOffsets, Group: "g", Offsets: at(p.committed[part])}, nothing)
	p.request(w, model.Op{Kind: model.Read, Topic: "in", Partition: part, From: from, Next: from + 1, Records: []model.Record{r}}, nothing)
	var slot int
	p.request(w, model.Op{Kind: model.Send, Txn: w.txn, Topic: "out", Partition: to, Records: []model.Record{{Key: r.Key, Value: r.Value}}}, func(op *model.Op) {
		op.Offset, slot = p.outEnd[to], len(p.out[to])
		p.out[to] = append(p.out[to], model.Record{Offset: op.Offset})
		p.outEnd[to]++
	})
	// Sometimes it also commits, unchanged, the offset of a second partition.
	offsets, held := at(from+1), []int32{part}
	if len(p.free) > len(p.workers)-p.busy() && p.committed[p.free[0]] >= 0 {
		offsets, held = append(offsets, model.Position{Topic: "in", Partition: p.free[0], Offset: p.committed[p.free[0]]}), append(held, p.free[0])
		p.free = p.free[1:]
	}
	p.request(w, model.Op{Kind: model.CommitOffsets, Txn: w.txn, Group: "g", Offsets: offsets}, nothing)

	kind, luck := model.Commit, p.rand.IntN(100)
	if luck < 5 {
		kind = model.Abort
	}
	p.request(w, model.Op{Kind: kind, Txn: w.txn}, func(*model.Op) {
		if p.outEnd[to]++; luck >= 8 {
			p.out[to][slot].Key, p.out[to][slot].Value, p.committed[part] = r.Key, r.Value, from+1
		}
	})
	if crash := luck >= 5 && luck < 11; crash {
		w.todo, w.name = w.todo[:len(w.todo)-1], ""
	}
	w.todo = append(w.todo, func() { p.free = append(p.free, held...) })
}

func (p *plant) busy() int {
	n := 0
	for _, w := range p.workers {
		if len(w.todo) > 0 {
			n++
		}
	}
	return n
}

func (p *plant) finalLook() {
	p.now += time.Second
	final := func(topic string, part int, log []model.Record, end int64) {
		read := model.Op{Kind: model.Read, Final: true, Topic: topic, Partition: int32(part), End: end}
		for _, r := range log {
			if r.Value != nil {
				read.Records = append(read.Records, r)
			}
			if len(read.Records) == 500 {
				read.Next = r.Offset + 1
				p.instant("audit", read)
				read.From, read.Records = read.Next, nil
			}
		}
		read.Next = end
		p.instant("audit", read)
	}
	for part := range p.in {
		// An order whose last transaction aborted is dealt with at last.
		if from := max(p.committed[part], 0); from < int64(len(p.in[part])) {
			r := p.in[part][from]
			p.instant("closer", model.Op{Kind: model.Send, Topic: "out", Partition: int32(part), Offset: p.outEnd[part], Records: []model.Record{{Key: r.Key, Value: r.Value}}})
			p.instant("closer", model.Op{Kind: model.CommitOffsets, Group: "g", Offsets: []model.Position{{Topic: "in", Partition: int32(part), Offset: from + 1}}})
			p.out[part] = append(p.out[part], model.Record{Offset: p.outEnd[part], Key: r.Key, Value: r.Value})
			p.outEnd[part]++
			p.committed[part] = from + 1
		}
		offsets := []model.Position{{Topic: "in", Partition: int32(part), Offset: p.committed[part]}}
		p.instant("audit", model.Op{Kind: model.FetchOffsets, Final: true, Group: "g", Offsets: offsets})
		final("in", part, p.in[part], int64(len(p.in[part])))
		final("out", part, p.out[part], p.outEnd[part])
	}
}

// rewind makes the first fetch from the given fraction of h onwards stale, and
// returns it.
func rewind(h *model.History, fraction float64) *model.Op {
	for _, op := range h.Ops[int(fraction*float64(len(h.Ops))):] {
		if op.Kind == model.FetchOffsets && op.Offsets[0].Offset > 3 {
			op.Offsets[0].Offset -= 3
			return op
		}
	}
	panic("no fetch to rewind")
}
