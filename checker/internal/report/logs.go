package report

import (
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/checker/internal/facts"
	"github.com/oncesim/oncesim/checker/internal/show"
	"github.com/oncesim/oncesim/checker/internal/verdict"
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

// drawLogs shows the partitions around the first violation's places, or else
// the ends of the first few.
func drawLogs(f *facts.Facts, violations []verdict.Violation) []pageLog {
	const reach, maxLogs = 3, 5
	var places []model.Position
	if len(violations) > 0 {
		places = violations[0].Places
	}
	var logs []pageLog
	drawn := map[*facts.Slot]bool{}
	draw := func(p *facts.Partition, at int) {
		if len(logs) == maxLogs || len(p.Slots) == 0 {
			return
		}
		if at = min(at, len(p.Slots)-1); drawn[p.Slots[at]] {
			return
		}
		start := max(0, min(at-reach, len(p.Slots)-2*reach-1))
		slots := p.Slots[start:min(len(p.Slots), start+2*reach+1)]
		log := pageLog{Name: p.String()}
		for i, s := range slots {
			if i > 0 && slots[i-1].Offset+1 < s.Offset {
				log.Cells = append(log.Cells, pageCell{Offsets: show.OffsetRange(slots[i-1].Offset+1, s.Offset), Class: "gap"})
			}
			cell := drawCell(f, s)
			cell.Cited, drawn[s] = slices.Contains(places, s.Position()), true
			log.Cells = append(log.Cells, cell)
		}
		logs = append(logs, log)
	}
	for _, at := range places {
		if p := f.PartitionAt[facts.PartitionID{Topic: at.Topic, Index: at.Partition}]; p != nil {
			draw(p, len(p.Slots)-len(p.From(at.Offset)))
		}
	}
	if len(places) == 0 {
		for _, p := range f.Partitions {
			draw(p, len(p.Slots))
		}
	}
	return logs
}

func drawCell(f *facts.Facts, s *facts.Slot) pageCell {
	cell := pageCell{Offsets: show.OffsetRange(s.Offset, s.Offset+1), Key: show.Bytes(s.Key), Value: show.Bytes(s.Value), Writer: "writer unknown"}
	if s.Owner != nil {
		cell.Writer = s.Owner.Send.Client.Name
	}
	if t := s.Txn(); t != nil {
		cell.Writer += fmt.Sprintf(", txn %d", t.Number)
	}
	switch fate := s.Fate(); {
	case s.Usurper != nil:
		cell.State, cell.Class = "overwritten", "bad"
	case fate == facts.Aborted && s.Shown != nil:
		cell.State, cell.Class = "aborted, yet visible", "bad"
	case fate == facts.Aborted:
		cell.State, cell.Class = "aborted", "dead"
	case fate == facts.Open:
		cell.State, cell.Class = "outcome unknown", "open"
	case f.Absent(s):
		cell.State, cell.Class = "committed, yet missing", "bad"
	case s.Missed != nil:
		cell.State, cell.Class = "committed, later removed", "good"
	default:
		cell.State, cell.Class = "committed", "good"
	}
	return cell
}
