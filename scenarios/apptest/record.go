package apptest

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/oncesim/oncesim/model"
)

// Record is a record of a topic, or an effect of the kind that Topic names.
type Record struct {
	Topic      string
	Key, Value []byte
	// Headers of a result are compared if some expected result of its topic has one of that name.
	Headers []Header
	// Timestamp of an input record is the time at which it is fed, unless it is set.
	Timestamp time.Time
	// Partition and Offset say where a record that was read lies. They are ignored in any other.
	Partition int32
	Offset    int64
}

// Header is one header of a record.
type Header struct {
	Key   string
	Value []byte
}

// Header returns the value of the last header with that key, or nil.
func (r Record) Header(key string) []byte {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}

// JSONWithout makes an [App.Compare] for values in JSON. It ignores the fields with
// these names, at any depth, and spacing and the order of fields. Other values stay as they are.
func JSONWithout(fields ...string) func(Record) Record {
	return func(r Record) Record {
		decoder := json.NewDecoder(bytes.NewReader(r.Value))
		decoder.UseNumber()
		var value any
		if !json.Valid(r.Value) || decoder.Decode(&value) != nil {
			return r
		}
		dropFields(value, fields)
		r.Value, _ = json.Marshal(value) // what was decoded can be encoded
		return r
	}
}

func dropFields(value any, names []string) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range names {
			delete(v, name)
		}
		for _, field := range v {
			dropFields(field, names)
		}
	case []any:
		for _, item := range v {
			dropFields(item, names)
		}
	}
}

// message and record copy all bytes, because the history must survive a function that changes them.
func message(r Record) model.Message {
	details := &model.Details{Partition: r.Partition, Offset: r.Offset}
	if !r.Timestamp.IsZero() {
		details.Timestamp = r.Timestamp.UnixMilli()
	}
	for _, h := range r.Headers {
		details.Headers = append(details.Headers, model.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	return model.Message{Topic: r.Topic, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value), Details: details}
}

func record(m model.Message) Record {
	r := Record{
		Topic: m.Topic, Key: bytes.Clone(m.Key), Value: bytes.Clone(m.Value),
		Partition: m.Details.Partition, Offset: m.Details.Offset,
	}
	if m.Details.Timestamp != 0 {
		r.Timestamp = time.UnixMilli(m.Details.Timestamp)
	}
	for _, h := range m.Details.Headers {
		r.Headers = append(r.Headers, Header{h.Key, bytes.Clone(h.Value)})
	}
	return r
}

func messages(records []Record) []model.Message {
	all := make([]model.Message, len(records))
	for i, r := range records {
		all[i] = message(r)
	}
	return all
}
