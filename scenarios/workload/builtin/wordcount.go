package builtin

import (
	"bytes"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/workload"
)

func planWordCount(b *workload.Builder) {
	lines, words := b.AddTopic(model.Topic{Name: "lines"}), b.AddTopic(model.Topic{Name: "words-repartition"})
	counts := b.AddTopic(changelogTopic(b, "counts-changelog"))
	vocabulary := []string{"hello", "kafka", "streams", "exactly", "once", "or", "never", "twice"}
	addSource(b, func(in *burst) {
		if in.number == 0 {
			in.add(lines, nil, []byte("hello kafka hello"))
			in.add(lines, nil, []byte("kafka streams kafka"))
			return
		}
		var line []byte
		for range in.size {
			line = append(append(line, workload.Pick(in.Rand, vocabulary)...), ' ')
		}
		in.add(lines, nil, line)
	})
	addWorkers(b, crew{inGroup: true}, &stage{
		Application: model.Application{Name: "split", Inputs: []string{lines}, Outputs: []string{words}, Reference: "split"},
		logic:       split,
	}, &stage{
		Application: model.Application{Name: "count", Inputs: []string{words}, Changelog: counts, Reference: "count"},
		logic:       count,
		purged:      true,
	})
	b.AddReaders(words, counts)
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
