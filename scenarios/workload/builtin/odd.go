package builtin

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func oddRecords() []workload.Setting {
	return []workload.Setting{{
		Name: "odd-records", Help: "whether a client writes records of every size, header and time, and whose time counts",
		Choices: []string{"off", "create-time", "log-append-time"}, Default: "off", Before: "off", Simplest: "off",
		Draw: workload.Among("off", "off", "off", "off", "off", "create-time", "create-time", "log-append-time"),
	}, {
		Name: "flip-policy", Help: "whether that client also turns the compaction of its table off and on",
		Choices: workload.OnOff(), Default: "off", Before: "off", Simplest: "off", Draw: workload.Among("on", "off"),
	}}
}

// oddWriter writes what the scenarios' own records never are, to a log and a
// table of its own. The checker judges the records that the history has. Those
// of aborted transactions, and the broker's own times, are compared here.
type oddWriter struct {
	log, table client.Partition
	appendTime bool
	// sent is by tag, and outlives the process.
	sent map[string]model.Record
}

func addOddWriter(b *workload.Builder) {
	if !b.Values.Has("odd-records") || b.Values.Word("odd-records") == "off" {
		return
	}
	o := &oddWriter{appendTime: b.Values.Word("odd-records") == "log-append-time", sent: map[string]model.Record{}}
	o.log = o.addTopic(b, model.Topic{Name: "odd-log"})
	o.table = o.addTopic(b, model.Topic{Name: "odd-table", Compact: true, DeleteRetentionMs: 2000})
	id := ""
	if b.Plan.Traffic.Transactions {
		id = b.Prefix + "odd-writer"
	}
	left := min(b.Values.Scaled(32), b.Values.Int(workload.Size))
	pace := b.Values.Pace(left)
	b.Add(&workload.Process{Name: "odd-writer", Main: func(s *workload.Session) {
		w := s.NewWriter(b.Values.ProducerConfig(id))
		for left > 0 && s.Working() {
			left--
			w.Ready()
			o.write(s, w)
			if left%4 == 0 {
				o.compare(s, workload.Pick(s.Host.Rand(), []client.Partition{o.log, o.table}))
			}
			if b.Values.On("flip-policy") && s.Chance(50) {
				policy := workload.Pick(s.Host.Rand(), []string{"compact", "compact", "delete"})
				s.Tolerate(s.Client.SetTopicConfig(o.table.Topic, "cleanup.policy", policy))
			}
			s.Idle(pace)
		}
		// The last life may have left a transaction open.
		w.Ready()
	}})
}

func (o *oddWriter) addTopic(b *workload.Builder, t model.Topic) client.Partition {
	t.SenderTime = !o.appendTime
	p := client.Partition{Topic: b.AddTopicOf(1, t)}
	if o.appendTime {
		b.Plan.Topics[len(b.Plan.Topics)-1].Configs["message.timestamp.type"] = "LogAppendTime"
	}
	return p
}

func (o *oddWriter) write(s *workload.Session, w *workload.Writer) {
	random := s.Host.Rand()
	for _, p := range []client.Partition{o.log, o.table} {
		records := make([]model.Record, 1+random.IntN(4))
		for i := range records {
			records[i] = oddRecord(random, s.Host.UnixMilli())
			if p == o.table {
				records[i].Key = tableKey(random)
			}
		}
		w.Send(&client.Batch{Partition: p, Records: records})
		for _, r := range records {
			o.sent[r.Tag] = r
		}
	}
	if w.Transactional() && s.Chance(20) {
		s.Tolerate(w.Flush())
		w.Abort()
		return
	}
	w.CommitOrAbort()
}

func oddRecord(random *rand.Rand, now int64) model.Record {
	r := model.Record{Key: oddBytes(random), Value: oddBytes(random)}
	for range workload.Pick(random, []int{0, 0, 1, 1, 2, 3, 3, 70}) {
		key := workload.Pick(random, []string{"", "trace", "trace", "größe"})
		value := workload.Pick(random, [][]byte{nil, {}, {0}, randomBytes(random, 9)})
		r.Headers = append(r.Headers, model.RecordHeader{Key: key, Value: value})
	}
	// Kafka refuses a time that is more than an hour ahead.
	const soon = 20 * time.Minute
	r.Timestamp = workload.Pick(random, []int64{
		now, now - random.Int64N(1000), now - random.Int64N(now), 1, now + random.Int64N(soon.Milliseconds()),
	})
	return r
}

// oddBytes is null, empty, short, or as long as where a length takes one more byte to write.
func oddBytes(random *rand.Rand) []byte {
	switch random.IntN(16) {
	case 0, 1, 2:
		return nil
	case 3, 4:
		return []byte{}
	case 5, 6, 7:
		return randomBytes(random, 63+random.IntN(2))
	case 8:
		return randomBytes(random, workload.Pick(random, []int{1000, 4096, 8191, 8192, 40_000}))
	}
	return randomBytes(random, 1+random.IntN(20))
}

// tableKey draws from a few keys that are easily confused: one is another's
// prefix, or they differ only in their last byte, or they look like a marker's.
func tableKey(random *rand.Rand) []byte {
	length := workload.Pick(random, []int{0, 1, 4, 4, 16, 23, 24, 32, 300})
	key := make([]byte, length)
	if length > 0 {
		key[length-1] = byte(random.IntN(2))
	}
	return key
}

func randomBytes(random *rand.Rand, n int) []byte {
	p := make([]byte, n)
	for i := range p {
		p[i] = byte(random.Uint32())
	}
	return p
}

// compare reads what it can of a partition. Faults may prevent that, and a later call tries again.
func (o *oddWriter) compare(s *workload.Session, p client.Partition) {
	stored, _, _ := s.Client.TryDump(p)
	for _, got := range stored {
		want, known := o.sent[got.Tag]
		switch {
		case !known:
		case !slices.EqualFunc(got.Headers, want.Headers, sameHeader):
			s.Complain(fmt.Errorf("offset %d of %s has other headers than were sent", got.Offset, p))
		case !o.appendTime && got.Timestamp != want.Timestamp:
			s.Complain(fmt.Errorf("offset %d of %s has the time %d, expected %d", got.Offset, p, got.Timestamp, want.Timestamp))
		case o.appendTime && got.Timestamp <= 1:
			s.Complain(fmt.Errorf("offset %d of %s has the time %d, expected the broker's", got.Offset, p, got.Timestamp))
		}
	}
}

func sameHeader(a, b model.RecordHeader) bool {
	return a.Key == b.Key && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil)
}
