package checker

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/model"
)

// A pageLog is a stretch of a partition.
type pageLog struct {
	Name  string
	Cells []pageCell
}

// A pageCell is a record, or a gap between records.
type pageCell struct {
	Offsets, Key, Value, Writer, State string
	// Class is "good", "dead", "open", "bad" or "gap".
	Class string
	Cited bool
}

// pageLogs shows the partitions around the first violation's places, or else
// the ends of the first few.
func (f *facts) pageLogs(violations []Violation) []pageLog {
	const reach, maxLogs = 3, 5
	var places []model.Position
	if len(violations) > 0 {
		places = violations[0].Places
	}
	var logs []pageLog
	drawn := map[*slot]bool{}
	draw := func(p *partition, at int) {
		if len(logs) == maxLogs || len(p.slots) == 0 {
			return
		}
		if at = min(at, len(p.slots)-1); drawn[p.slots[at]] {
			return
		}
		start := max(0, min(at-reach, len(p.slots)-2*reach-1))
		slots := p.slots[start:min(len(p.slots), start+2*reach+1)]
		log := pageLog{Name: p.String()}
		for i, s := range slots {
			if i > 0 && slots[i-1].offset+1 < s.offset {
				log.Cells = append(log.Cells, pageCell{Offsets: offsetRange(slots[i-1].offset+1, s.offset), Class: "gap"})
			}
			cell := f.pageCell(s)
			cell.Cited, drawn[s] = slices.Contains(places, s.position()), true
			log.Cells = append(log.Cells, cell)
		}
		logs = append(logs, log)
	}
	for _, at := range places {
		if p := f.partitionAt[partitionID{at.Topic, at.Partition}]; p != nil {
			draw(p, len(p.slots)-len(p.from(at.Offset)))
		}
	}
	if len(places) == 0 {
		for _, p := range f.partitions {
			draw(p, len(p.slots))
		}
	}
	return logs
}

func (f *facts) pageCell(s *slot) pageCell {
	cell := pageCell{Offsets: offsetRange(s.offset, s.offset+1), Key: quote(s.Key), Value: quote(s.Value), Writer: "writer unknown"}
	if s.owner != nil {
		cell.Writer = s.owner.send.client.name
	}
	if t := s.txn(); t != nil {
		cell.Writer += fmt.Sprintf(", txn %d", t.number)
	}
	switch fate := s.fate(); {
	case s.usurper != nil:
		cell.State, cell.Class = "overwritten", "bad"
	case fate == aborted && s.shown != nil:
		cell.State, cell.Class = "aborted, yet visible", "bad"
	case fate == aborted:
		cell.State, cell.Class = "aborted", "dead"
	case fate == open:
		cell.State, cell.Class = "outcome unknown", "open"
	case f.absent(s):
		cell.State, cell.Class = "committed, yet missing", "bad"
	case s.missed != nil:
		cell.State, cell.Class = "committed, later removed", "good"
	default:
		cell.State, cell.Class = "committed", "good"
	}
	return cell
}
