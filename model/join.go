package model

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
