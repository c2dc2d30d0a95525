package model

import "bytes"

// A Join names the tables that a stream is joined with. Either may be empty.
type Join struct{ Table, Global string }

func (j *Join) stream() func(Message) []Message {
	return func(in Message) []Message {
		if in.Topic == j.Table || in.Topic == j.Global {
			return nil
		}
		return []Message{{Key: in.Key, Value: append(Bytes{}, in.Value...)}}
	}
}

// Split takes a join's output apart. ok is false if it lacks a separator.
func (*Join) Split(value Bytes) (stream, table, global Bytes, ok bool) {
	last := bytes.LastIndexByte(value, '|')
	first := bytes.LastIndexByte(value[:max(last, 0)], '|')
	if first < 0 {
		return nil, nil, nil, false
	}
	return value[:first], value[first+1 : last], value[last+1:], true
}

// GlobalKey returns the key under which a stream value finds its global row.
func (*Join) GlobalKey(stream Bytes) Bytes {
	return stream[bytes.LastIndexByte(stream, ',')+1:]
}
