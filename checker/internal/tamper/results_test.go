package tamper

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/oncesim/oncesim/model"
)

// isResult reports whether t was put out by an application that must do so exactly once.
func isResult(c *copied, t target) bool {
	app := c.writer(t.send.Topic)
	return app != nil && app.Guarantee != model.AtLeastOnce && notRetried(c, t)
}

// finalResult picks a record that an application put out, from a final read.
func (c *copied) finalResult(matches func(*model.Application) bool) (*model.Op, model.Record) {
	read := c.pick(func(op *model.Op) bool {
		return isFinalRead(op) && len(op.Records) > 0 && c.writer(op.Topic) != nil && matches(c.writer(op.Topic))
	})
	if read == nil {
		return nil, model.Record{}
	}
	return read, read.Records[c.IntN(len(read.Records))]
}

// edit rewrites each record of a topic in sends, reads and restores alike.
func (c *copied) edit(topic string, rewrite func(r *model.Record)) {
	for _, op := range c.Ops {
		for i := range op.Records {
			if op.Topic == topic {
				rewrite(&op.Records[i])
			}
		}
	}
}

// ofResults are an application's own faults, which the broker delivers faithfully.
var ofResults = []change{
	{"invent a result", func(c *copied) bool {
		read, victim := c.finalResult(func(*model.Application) bool { return true })
		if read == nil {
			return false
		}
		key := c.IntN(2) == 0
		c.edit(read.Topic, func(r *model.Record) {
			if sameContent(*r, victim) {
				*r = garbled(*r, key)
			}
		})
		return true
	}},
	{"count too low", func(c *copied) bool {
		read, victim := c.finalResult(func(app *model.Application) bool { return app.Reference == "count" })
		if read == nil || string(victim.Value) == "1" || !c.hasSeveralInputs(read.Topic, victim.Key) {
			return false
		}
		c.edit(read.Topic, func(r *model.Record) {
			if bytes.Equal(r.Key, victim.Key) {
				r.Value = model.Bytes("1")
			}
		})
		return true
	}},
	{"inflate a number", func(c *copied) bool {
		// Nothing bounds how often an opaque application repeats itself.
		read, victim := c.finalResult(func(app *model.Application) bool {
			return app.Changelog != "" && (!app.Opaque || app.Guarantee != model.AtLeastOnce)
		})
		if _, err := strconv.Atoi(string(victim.Value)); err != nil || string(victim.Value) == "0" {
			return false
		}
		c.edit(read.Topic, func(r *model.Record) {
			if sameContent(*r, victim) {
				r.Value = slices.Concat(r.Value, model.Bytes("00000"))
			}
		})
		return true
	}},
	{"lose every result for a key", func(c *copied) bool {
		read, victim := c.finalResult(func(*model.Application) bool { return true })
		if victim.Value == nil || c.writer(read.Topic).Opaque && c.topic(read.Topic).Compact {
			return false
		}
		c.forgetRequests()
		// Whole batches go, so that the others keep their offsets.
		has := func(r model.Record) bool { return bytes.Equal(r.Key, victim.Key) }
		for _, send := range c.all(func(op *model.Op) bool { return op.Kind == model.Send && op.Topic == read.Topic }) {
			if !slices.ContainsFunc(send.Records, has) {
				continue
			}
			for i := range send.Records {
				if located(send) {
					c.targetAt(send, i).hide()
				}
			}
			send.Outcome, send.Offset = model.Failed, 0
			send.Return = max(send.Return, send.Call)
		}
		for _, op := range c.all(func(op *model.Op) bool { return op.Topic == read.Topic && op.Kind != model.Send }) {
			op.Records = slices.DeleteFunc(op.Records, has)
		}
		return true
	}},
	onTarget("get a number wrong", func(c *copied, t target) bool {
		_, err := strconv.Atoi(string(t.record().Value))
		return isResult(c, t) && err == nil
	}, func(c *copied, t target) {
		r := *t.record()
		n, _ := strconv.Atoi(string(r.Value))
		r.Value = model.Bytes(strconv.Itoa(n + 1 + c.IntN(2)))
		t.rewrite(r)
	}),
	onTarget("drop a result", func(c *copied, t target) bool { return isResult(c, t) && c.allLocated(t.send) },
		func(c *copied, t target) {
			for i := range t.send.Records {
				c.targetAt(t.send, i).hide()
			}
			c.remove(func(op *model.Op) bool { return op == t.send })
			c.forgetRequests()
		}),
	{"repeat a result", func(c *copied) bool {
		// Compaction may have taken an opaque application's first copy, and its last word is then right.
		read, r := c.finalResult(func(app *model.Application) bool {
			return app.Guarantee != model.AtLeastOnce && (!app.Opaque || app.Changelog == "")
		})
		if read == nil {
			return false
		}
		r.Offset, r.Tag = 0, ""
		offset := c.appendTo(read, r)
		if !c.writer(read.Topic).Opaque {
			c.add(&model.Op{
				Kind: model.Send, Client: "stranger",
				Topic: read.Topic, Partition: read.Partition, Records: []model.Record{r},
				Offset: offset, Call: read.Call - 2, Return: read.Call - 1, Outcome: model.OK,
			})
		}
		return true
	}},
	{"swap the results for a key", func(c *copied) bool {
		var b target
		a, ok := c.target(func(a target) (found bool) {
			if !isResult(c, a) || a.record().Source == nil || a.record().Key == nil {
				return false
			}
			b, found = c.target(func(b target) bool {
				x, y := a.record(), b.record()
				return sameLog(a.send, b.send) && bytes.Equal(x.Key, y.Key) && !sameContent(*x, *y) &&
					x.Source.Partition == y.Source.Partition && notRetried(c, b)
			})
			return found
		})
		if ok {
			first, second := *a.record(), *b.record()
			a.rewrite(second)
			b.rewrite(first)
		}
		return ok
	}},
}

// hasSeveralInputs reports whether one read has two inputs with a key for the application
// that writes a topic.
func (c *copied) hasSeveralInputs(topic string, key []byte) bool {
	return c.has(func(op *model.Op) bool {
		others := slices.DeleteFunc(slices.Clone(op.Records), func(r model.Record) bool {
			return !bytes.Equal(r.Key, key)
		})
		return isRead(op) && op.Topic == c.writer(topic).Inputs[0] && len(others) > 1
	})
}
