package model

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

const (
	maxEventTime       = 1 << 60
	maxWindowsPerEvent = 1000
)

// EventTime returns the time that the value of a windowed application's input starts with.
func EventTime(value Bytes) (int64, bool) {
	text, _, _ := bytes.Cut(value, []byte(","))
	t, err := strconv.ParseInt(string(text), 10, 64)
	return t, err == nil && t >= 0 && t <= maxEventTime
}

func windowKey(key Bytes, start, end int64) Bytes {
	return fmt.Appendf(nil, "%s@%d-%d", []byte(key), start, end)
}

// Subject returns the input key that a result's key stands for.
func (s Spec) Subject(key Bytes) Bytes {
	if at := bytes.LastIndexByte(key, '@'); s.Windowed && at >= 0 {
		return key[:at]
	}
	return key
}

// Window takes a windowed result's key apart. ok is false if it does not end in "@start-end".
func Window(key Bytes) (subject Bytes, start, end int64, ok bool) {
	at := bytes.LastIndexByte(key, '@')
	first, second, _ := bytes.Cut(key[at+1:], []byte("-"))
	start, startOK := EventTime(first)
	end, err := strconv.ParseInt(string(second), 10, 64)
	return key[:max(at, 0)], start, end, at >= 0 && startOK && err == nil
}

// Closed reports whether a result's key is that of a window which takes no more events at a stream time.
func (s Spec) Closed(key Bytes, streamTime int64) bool {
	_, _, end, ok := Window(key)
	return s.Windowed && ok && end+s.linger < streamTime
}

func hopping(size, advance, grace int64) func(State) func(Message) []Message {
	return func(from State) func(Message) []Message {
		counts, streamTime := from.numbers(), from.StreamTime
		return func(in Message) []Message {
			t, ok := EventTime(in.Value)
			if !ok {
				return nil
			}
			streamTime = max(streamTime, t)
			var out []Message
			for start := max(0, t-size+advance) / advance * advance; start <= t; start += advance {
				if end := start + size; end+grace > streamTime {
					key := windowKey(in.Key, start, end)
					counts[string(key)]++
					out = append(out, Message{Key: key, Value: decimal(counts[string(key)])})
				}
			}
			return out
		}
	}
}

type session struct{ start, end, count int64 }

func sessionsOf(state State) map[string][]session {
	byKey, counts := map[string][]session{}, state.numbers()
	for _, key := range slices.Sorted(maps.Keys(counts)) {
		if subject, start, end, ok := Window(Bytes(key)); ok {
			byKey[string(subject)] = append(byKey[string(subject)], session{start, end, counts[key]})
		}
	}
	return byKey
}

func sessions(gap, grace int64) func(State) func(Message) []Message {
	return func(from State) func(Message) []Message {
		byKey, streamTime := sessionsOf(from), from.StreamTime
		open := func(s session) bool { return s.end+gap+grace >= streamTime }
		return func(in Message) []Message {
			t, ok := EventTime(in.Value)
			if !ok {
				return nil
			}
			streamTime = max(streamTime, t)
			merged := session{t, t, 1}
			var joined, apart []session
			for _, s := range byKey[string(in.Key)] {
				switch {
				case !open(s):
				case s.start-gap <= t && t <= s.end+gap:
					merged = session{min(merged.start, s.start), max(merged.end, s.end), merged.count + s.count}
					joined = append(joined, s)
				default:
					apart = append(apart, s)
				}
			}
			if !open(merged) {
				return nil
			}
			byKey[string(in.Key)] = append(apart, merged)
			var out []Message
			for _, s := range joined {
				if s.start != merged.start || s.end != merged.end {
					out = append(out, Message{Key: windowKey(in.Key, s.start, s.end)})
				}
			}
			return append(out, Message{Key: windowKey(in.Key, merged.start, merged.end), Value: decimal(merged.count)})
		}
	}
}
