package conformance

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Each cell is a refusal, or the state that follows and how far the epoch rose.
// "Last" requests carry the epoch before the current one, and "next" the one after.
const (
	version1Table = `
state          | init         | add     | commit         | abort         | add last | commit last | abort next
Empty          | Empty+1      | Ongoing | invalid        | invalid       | fenced   | fenced      | fenced
Ongoing        | concurrent   | Ongoing | CompleteCommit | CompleteAbort | fenced   | fenced      | fenced
CompleteCommit | Empty+1      | Ongoing | CompleteCommit | invalid       | fenced   | fenced      | fenced
CompleteAbort  | Empty+1      | Ongoing | invalid        | CompleteAbort | fenced   | fenced      | fenced`

	version2Table = `
state          | commit           | abort           | commit last    | abort last    | commit next
Empty          | invalid          | CompleteAbort+1 | fenced         | fenced        | fenced
Ongoing        | CompleteCommit+1 | CompleteAbort+1 | fenced         | fenced        | fenced
CompleteCommit | invalid          | CompleteAbort+1 | CompleteCommit | invalid       | fenced
CompleteAbort  | invalid          | CompleteAbort+1 | invalid        | CompleteAbort | fenced`
)

func transactionTables() cases {
	all := cases{}
	for name, table := range map[string]struct {
		versions
		text string
	}{"version 1": {tv1, version1Table}, "version 2": {tv2, version2Table}} {
		rows := strings.Split(strings.TrimSpace(table.text), "\n")
		requests := strings.Split(rows[0], "|")[1:]
		for _, row := range rows[1:] {
			cells := strings.Fields(strings.ReplaceAll(row, "|", ""))
			all["transaction table/"+name+"/"+cells[0]] = func(c *client) {
				p := c.newPartition()
				for i, request := range requests {
					w := c.producerIn(cells[0], table.versions, fmt.Sprint(i), p)
					equal(c, request+"-> "+w.transition(strings.Fields(request), p), request+"-> "+cells[i+1])
				}
			}
		}
	}
	return all
}

func (c *client) producerIn(state string, v versions, suffix string, p partition) *producer {
	w := c.transactional(v, suffix)
	c.ok(w.initialize()) // Leaves room for an earlier epoch.
	if state != "Empty" {
		w.put(p, "a")
	}
	if strings.HasPrefix(state, "Complete") {
		c.ok(w.finish(state == "CompleteCommit"))
	}
	equal(c, w.settled().State, state)
	return w
}

func (p *producer) transition(request []string, to partition) string {
	sender := p.at(map[string]int16{"last": -1, "next": 1}[request[len(request)-1]])
	var resp kmsg.Response
	switch request[0] {
	case "init":
		resp = sender.initialize()
	case "add":
		resp = sender.addPartitions(to)
	default:
		resp = sender.finish(request[0] == "commit")
	}
	short := map[*kerr.Error]string{kerr.InvalidTxnState: "invalid", kerr.ProducerFenced: "fenced", kerr.ConcurrentTransactions: "concurrent"}
	if err := errorIn(resp); short[err] != "" {
		return short[err]
	}
	p.ok(resp)
	after := p.settled()
	return strings.TrimSuffix(fmt.Sprintf("%s%+d", after.State, after.ProducerEpoch-p.epoch), "+0")
}

func atomicAcrossPartitions(v versions) func(*client) {
	return func(c *client) {
		out, w, m := c.createTopic("out", 2), c.transactional(v, "id"), c.consumer()
		for i, commit := range []bool{true, false} {
			w.put(out[0], "a")
			w.put(out[1], "b")
			c.ok(w.putOffset(m, out[0], int64(10+i)))
			c.ok(w.finish(commit))
		}
		equal(c, []string{c.read(out[0], 0, readCommitted), c.read(out[1], 0, readCommitted), m.committed(out[0], true)}, []string{"0:a", "0:b", "10"})
		equal(c, c.offsetAt(out[1], latest, readCommitted), 4)
	}
}

func successorFences(v versions, fenced *kerr.Error) func(*client) {
	return func(c *client) {
		p, zombie, m := c.newPartition(), c.transactional(v, "id"), c.consumer()
		zombie.put(p, "x")
		c.ok(zombie.putOffset(m, p, 1))
		successor := c.transactional(v, "id")
		equal(c, []int64{successor.id, int64(successor.epoch)}, []int64{zombie.id, int64(zombie.epoch) + 2})
		c.expect(zombie.writeNext(p, "y"), kerr.InvalidProducerEpoch)
		c.expect(c.send(groupOf(m.group), zombie.offsetsRequest(m, p, 2)), kerr.InvalidProducerEpoch)
		c.expect(zombie.addPartitions(p), fenced)
		c.expect(zombie.addOffsets(m.group), fenced)
		c.expect(zombie.commit(), fenced)
		c.expect(zombie.initialize(), fenced)
		successor.put(p, "a")
		c.ok(successor.commit())
		equal(c, []string{c.read(p, 0, readCommitted), m.committed(p, true)}, []string{"2:a", "-1"})
	}
}

// timedOut is a producer whose transaction the coordinator has aborted.
func (c *client) timedOut(v versions) *producer {
	p, w := c.newPartition(), c.uninitialized(v, new(c.name("id")))
	w.timeout = 1000
	c.ok(w.initialize())
	w.put(p, "x")
	c.until("the timeout", func() bool { return w.settled().State == "CompleteAbort" })
	equal(c, c.offsetAt(p, latest, readCommitted), 2)
	equal(c, c.read(p, 0, readCommitted), "")
	c.expect(w.writeNext(p, "y"), kerr.InvalidProducerEpoch)
	return w
}

var transactionCases = cases{
	"transaction/atomic in version 1": atomicAcrossPartitions(tv1),
	"transaction/atomic in version 2": atomicAcrossPartitions(tv2),
	"transaction/fencing, oldest":     successorFences(ancient, kerr.InvalidProducerEpoch),
	"transaction/fencing, version 1":  successorFences(tv1, kerr.ProducerFenced),
	"transaction/fencing, version 2":  successorFences(tv2, kerr.ProducerFenced),

	"transaction/version 2 is advertised": func(c *client) { equal(c, c.transactionVersion(), 2) },
	"transaction/bad initialisations": func(c *client) {
		w := c.uninitialized(tv1, new(c.name("id")))
		for _, w.timeout = range []int32{0, 900_001} {
			c.expect(w.initialize(), kerr.InvalidTransactionTimeout)
		}
		w.timeout, w.epoch = 1000, 3
		c.expect(w.initialize(), kerr.InvalidRequest)
		c.expect(c.uninitialized(tv1, new("")).initialize(), kerr.InvalidRequest)
	},
	"transaction/a repeated epoch bump is answered once": func(c *client) {
		w := c.transactional(tv1, "id")
		retry := w.at(0)
		c.ok(w.initialize())
		c.ok(retry.initialize())
		equal(c, []int16{w.epoch, retry.epoch}, []int16{1, 1})
	},
	"transaction/identity is checked first": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv1, "id")
		stranger, unknown := w.at(0), w.at(0)
		stranger.id++
		unknown.txnID = new(c.name("unknown"))
		for _, other := range []*producer{stranger, unknown} {
			c.expect(other.addPartitions(p), kerr.InvalidProducerIDMapping)
			c.expect(other.commit(), kerr.InvalidProducerIDMapping)
		}
	},
	"transaction/adds are all or nothing": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv1, "id")
		got := map[string]*kerr.Error{}
		for _, topic := range w.addPartitions(p, partition{c.name("absent"), 0}).Topics {
			got[topic.Topic] = errorIn(topic)
		}
		equal(c, got, map[string]*kerr.Error{p.topic: kerr.OperationNotAttempted, c.name("absent"): kerr.UnknownTopicOrPartition})
		equal(c, w.settled().State, "Empty")
	},
	notAddedCase: func(c *client) {
		p, w, m := c.newPartition(), c.transactional(tv1, "id"), c.consumer()
		w.put(p, "a")
		c.ok(w.commit())
		c.expect(w.writeNext(p, "x"), kerr.TransactionAbortable)
		c.expect(c.send(groupOf(m.group), w.offsetsRequest(m, p, 1)), kerr.TransactionAbortable)
		w.versions = old
		c.expect(w.writeNext(p, "x"), kerr.InvalidTxnState)
		c.expect(c.send(groupOf(m.group), w.offsetsRequest(m, p, 1)), kerr.InvalidTxnState)
		equal(c, c.offsetAt(p, latest, readUncommitted), 2)
	},
	"transaction/no plain write inside one": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv1, "id")
		w.put(p, "a")
		w.txnID = nil
		c.expect(w.writeNext(p, "x"), kerr.InvalidTxnState)
	},
	"transaction/version 2 starts every sequence at 0": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		c.expect(w.writeAt(p, 1, "x"), kerr.OutOfOrderSequenceNumber)
		w.put(p, "a")
		c.ok(w.commit())
		c.expect(w.writeAt(p, 1, "x"), kerr.OutOfOrderSequenceNumber)
		c.ok(w.writeAt(p, 0, "b"))
	},
	"transaction/late requests cannot touch the next one in version 2": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		w.put(p, "a")
		late := w.at(0)
		c.ok(w.commit())
		w.put(p, "x")
		c.expect(late.commit(), kerr.ProducerFenced)
		c.expect(late.writeNext(p, "y"), kerr.InvalidProducerEpoch)
		c.ok(w.abort())
		equal(c, c.read(p, 0, readCommitted), "0:a")
	},
	"transaction/a decision cannot be reversed while its markers are written": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv1, "id")
		w.put(p, "a")
		conn := c.connectionTo(c.addressOf(w.coordinator()))
		c.write(conn, append(frameOf(w.endRequest(true)), frameOf(w.endRequest(false))...))
		c.ok(c.receive(conn, w.endRequest(true)))
		if second := c.receive(conn, w.endRequest(false)); errorIn(second) != kerr.ConcurrentTransactions {
			c.expect(second, kerr.InvalidTxnState)
		}
		equal(c, w.settled().State, "CompleteCommit")
	},
	"transaction/an empty abort straight after a commit waits for the markers": func(c *client) {
		p, w := c.newPartition(), c.transactional(tv2, "id")
		for range 5 {
			w.put(p, "a")
			committed := ask[*kmsg.EndTxnResponse](c, w.coordinator(), w.endRequest(true))
			c.ok(committed)
			w.become(committed.ProducerID, committed.ProducerEpoch)
			var aborted *kmsg.EndTxnResponse
			c.until("the abort", func() bool {
				aborted = w.abort()
				return errorIn(aborted) != kerr.ConcurrentTransactions
			})
			c.ok(aborted)
		}
	},
	"transaction/timeout": func(c *client) {
		w := c.timedOut(tv2)
		c.expect(w.commit(), kerr.InvalidTxnState)
		c.ok(w.at(0).abort())
		c.ok(w.initialize())
	},
	"transaction/markers skip a deleted topic": func(c *client) {
		gone, kept, w := c.createTopic("gone", 1)[0], c.newPartition(), c.transactional(tv2, "id")
		w.put(gone, "a")
		w.put(kept, "b")
		c.ok(c.send(anyNode, deleteRequest(gone.topic)))
		c.ok(w.commit())
		equal(c, c.read(kept, 0, readCommitted), "0:b")
	},
}

var version1ClusterCases = cases{
	"atomic":                      atomicAcrossPartitions(tv1),
	"fencing":                     successorFences(tv1, kerr.ProducerFenced),
	"version 2 is not advertised": func(c *client) { equal(c, c.transactionVersion() < 2, true) },
	"timeout": func(c *client) {
		w := c.timedOut(tv1)
		c.expect(w.commit(), kerr.ProducerFenced)
		c.expect(w.abort(), kerr.ProducerFenced)
	},
}
