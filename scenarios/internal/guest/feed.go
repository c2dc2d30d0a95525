package guest

import (
	"cmp"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/internal/feeder"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

// feed writes each input record exactly once, in bursts that fill the work's time.
func (r *Run) feed(h host.Host) {
	if len(r.app.Input) == 0 {
		r.fed = true
		return
	}
	source := feeder.New(r.env, h, r.Values, r.app.Topics)
	bursts, size := r.Values.Int(workload.Size), r.app.burstSize()
	for i := range bursts {
		if _, ok := source.Write(r.burst(i*size, size, h.UnixMilli())); !ok {
			return
		}
		h.Sleep(source.Around(r.Values.Pace(bursts)))
	}
	r.fed = true
}

// burst is some of the input. A record without a timestamp gets now.
func (r *Run) burst(first, count int, now int64) (records []feeder.Record) {
	for i := first; i < min(first+count, len(r.app.Input)); i++ {
		m := r.app.Input[i]
		records = append(records, feeder.Record{Topic: m.Topic, Record: model.Record{
			Key: m.Key, Value: m.Value, Headers: m.Details.Headers, Timestamp: cmp.Or(m.Details.Timestamp, now),
		}})
	}
	return records
}
