package guest

import (
	"fmt"
	"maps"
	"slices"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
)

// Contents has the committed records of each topic, in order of partition and offset,
// and the effects of each kind, in order of time.
type Contents map[string][]model.Message

// view is what the driver has read so far, and what instances have done outside Kafka.
type view struct {
	logs    map[client.Partition]*log
	effects []model.Message
}

type log struct {
	records []model.Message
	next    int64
}

// catchUp reads some partitions to their ends, which waits for the transactions that are open there.
func (v *view) catchUp(s *workload.Session, partitions []client.Partition) error {
	if v.logs == nil {
		v.logs = map[client.Partition]*log{}
	}
	for _, p := range partitions {
		if v.logs[p] == nil {
			v.logs[p] = &log{}
		}
		s.Env.Awaiting = "the end of " + p.String()
		end, err := s.EndOffset(p)
		if err != nil {
			return err
		}
		s.Env.Awaiting = fmt.Sprintf("%s to be readable up to offset %d", p, end)
		l := v.logs[p]
		err = s.ReadRange(p, l.next, end, func(f client.Fetched) {
			for _, r := range f.Records {
				details := model.Details{Headers: r.Headers, Timestamp: r.Timestamp, Partition: p.Index, Offset: r.Offset}
				l.records = append(l.records, model.Message{Topic: p.Topic, Key: r.Key, Value: r.Value, Details: &details})
			}
		})
		if err != nil {
			return err
		}
		l.next = end
	}
	return nil
}

func (v *view) contents() Contents {
	contents := Contents{}
	for _, p := range slices.SortedFunc(maps.Keys(v.logs), client.Partition.Compare) {
		contents[p.Topic] = append(contents[p.Topic], v.logs[p].records...)
	}
	for _, m := range v.effects {
		contents[m.Topic] = append(contents[m.Topic], m)
	}
	return contents
}

// consumedAt is the least offset that is past every record of a partition. Markers may follow it.
func (v *view) consumedAt(p client.Partition) int64 {
	records := v.logs[p].records
	if len(records) == 0 {
		return 0
	}
	return records[len(records)-1].Details.Offset + 1
}
