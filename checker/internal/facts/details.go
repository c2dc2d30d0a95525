package facts

import (
	"slices"

	"github.com/oncesim/oncesim/model"
)

// Details is what reads showed of one record's headers and timestamp.
type Details struct {
	// First is the record as Read had it.
	First *model.Record
	Read  *model.Op
	// Other is a read that differs from that in Difference, or nil.
	Other      *model.Op
	Difference string
}

// hasDetails is false of a record whose headers and timestamp may just not have been recorded.
func hasDetails(r *model.Record) bool { return r.Timestamp != 0 || len(r.Headers) > 0 }

// DetailDifference names what differs between two copies of a record, as far as both were recorded, or is empty.
func DetailDifference(a, b *model.Record, timestamps bool) string {
	sameHeader := func(x, y model.RecordHeader) bool { return x.Key == y.Key && SameBytes(x.Value, y.Value) }
	switch {
	case !hasDetails(a) || !hasDetails(b):
	case !slices.EqualFunc(a.Headers, b.Headers, sameHeader):
		return "other headers"
	case timestamps && a.Timestamp != b.Timestamp && a.Timestamp != 0 && b.Timestamp != 0:
		return "another timestamp"
	}
	return ""
}

func (s *Slot) compareDetails(read *model.Op, r *model.Record) {
	switch d := s.Details; {
	case !hasDetails(r):
	case d == nil:
		s.Details = &Details{First: r, Read: read}
	case d.Other == nil:
		d.Difference = DetailDifference(d.First, r, true)
		if d.Difference != "" {
			d.Other = read
		}
	}
}
