package workload

import (
	"bytes"

	"github.com/oncesim/oncesim/model"
)

func planWordCount(r *Run) {
	r.hasGroup = true
	lines, words := r.addTopic(model.Topic{Name: "lines"}), r.addTopic(model.Topic{Name: "words-repartition"})
	counts := r.addTopic(r.changelog("counts-changelog"))
	vocabulary := []string{"hello", "kafka", "streams", "exactly", "once", "or", "never", "twice"}
	r.addSource(func(b *burst) {
		if b.number == 0 {
			b.add(lines, nil, []byte("hello kafka hello"))
			b.add(lines, nil, []byte("kafka streams kafka"))
			return
		}
		var line []byte
		for range b.size {
			line = append(append(line, pick(b.Rand, vocabulary)...), ' ')
		}
		b.add(lines, nil, line)
	})
	r.addWorkers(&stage{
		Application: model.Application{Name: "split", Inputs: []string{lines}, Outputs: []string{words}, Reference: "split"},
		logic:       split,
	}, &stage{
		Application: model.Application{Name: "count", Inputs: []string{words}, Changelog: counts, Reference: "count"},
		logic:       count,
		purged:      true,
	})
	r.addReaders(words, counts)
}

func split(_ state, in model.Record) []model.Record {
	var words []model.Record
	for word := range bytes.FieldsSeq(in.Value) {
		words = append(words, model.Record{Key: word, Value: []byte("1")})
	}
	return words
}

func count(st state, in model.Record) []model.Record {
	return []model.Record{{Key: in.Key, Value: decimal(integer(st.rows[string(in.Key)]) + 1)}}
}
