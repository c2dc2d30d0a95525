package input

import (
	"slices"
)

const (
	// defaultStart is the start of 2026, and spacing the time between the records of the longest file.
	defaultStart = 1_767_225_600_000
	spacing      = 10
)

// stamp gives a timestamp to each record without one, so that windows are the same
// in every run. Files that have none are spread over the same span.
func stamp(lists [][]Record) {
	var firsts []int64
	longest := 0
	for _, list := range lists {
		longest = max(longest, len(list))
		if i := slices.IndexFunc(list, isTimed); i >= 0 {
			firsts = append(firsts, list[i].Timestamp)
		}
	}
	start := int64(defaultStart)
	if len(firsts) > 0 {
		start = slices.Min(firsts)
	}
	for _, list := range lists {
		hasTimes := slices.ContainsFunc(list, isTimed)
		previous := start
		for i := range list {
			switch {
			case list[i].timed:
				previous = list[i].Timestamp
			case hasTimes:
				list[i].Timestamp = previous
			default:
				list[i].Timestamp = start + int64(i)*int64(longest)*spacing/int64(len(list))
			}
		}
	}
}

func isTimed(r Record) bool { return r.timed }

func merge(lists [][]Record) (merged []Record) {
	for {
		earliest := -1
		for i, list := range lists {
			if len(list) > 0 && (earliest < 0 || list[0].Timestamp < lists[earliest][0].Timestamp) {
				earliest = i
			}
		}
		if earliest < 0 {
			return merged
		}
		merged = append(merged, lists[earliest][0])
		lists[earliest] = lists[earliest][1:]
	}
}

// Bursts cuts the records into so many parts, and each part by topic. A program
// that gets one burst at a time cannot see the topics interleave in another way.
func Bursts(records []Record, parts int) (bursts [][]Record) {
	for i := range parts {
		first := len(bursts)
		for _, r := range records[i*len(records)/parts : (i+1)*len(records)/parts] {
			at := slices.IndexFunc(bursts[first:], func(burst []Record) bool { return burst[0].Topic == r.Topic })
			if at < 0 {
				bursts = append(bursts, []Record{r})
			} else {
				bursts[first+at] = append(bursts[first+at], r)
			}
		}
	}
	return bursts
}

// Halved has the same records in the same order, in up to twice as many bursts.
func Halved(bursts [][]Record) (halves [][]Record) {
	for _, burst := range bursts {
		halves = slices.AppendSeq(halves, slices.Chunk(burst, (len(burst)+1)/2))
	}
	return halves
}
