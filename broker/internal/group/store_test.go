package group

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncesim/oncesim/broker/internal/batch"
)

var orders = TopicPartition{"orders", 0}

func plain(offset int64) batch.Batch {
	return batch.Build(batch.Producer{ID: -1}, 1, []batch.Record{offsetRecord("g", orders, &kmsg.OffsetCommitValue{Offset: offset}, 1)})
}

func pending(producerID, offset int64) batch.Batch {
	record := offsetRecord("g", orders, &kmsg.OffsetCommitValue{Offset: offset}, 1)
	return batch.Build(batch.Producer{ID: producerID, Transactional: true}, 1, []batch.Record{record})
}

func tombstone() batch.Batch {
	return batch.Build(batch.Producer{ID: -1}, 1, []batch.Record{offsetRecord("g", orders, nil, 1)})
}

func commit(producerID int64) batch.Batch { return batch.BuildMarker(producerID, 0, 0, true, 1) }
func abort(producerID int64) batch.Batch  { return batch.BuildMarker(producerID, 0, 0, false, 1) }

func TestReplayOfOffsets(t *testing.T) {
	type log = []batch.Batch
	for _, test := range []struct {
		name string
		log  log
		want string
	}{
		{"the later commit wins", log{plain(7), plain(3)}, "3"},
		{"pending until the marker", log{plain(1), pending(1, 2)}, "1 pending"},
		{"commit", log{plain(1), pending(1, 2), commit(1)}, "2"},
		{"abort", log{plain(1), pending(1, 2), abort(1)}, "1"},
		{"an abort leaves no trace", log{pending(1, 2), abort(1)}, "no group"},
		{"another producer's marker", log{pending(1, 2), commit(2)}, "none pending"},
		{"a transaction's last offset wins", log{pending(1, 2), pending(1, 3), commit(1)}, "3"},
		{"a resent marker changes nothing", log{pending(1, 2), abort(1), plain(1), commit(1)}, "1"},
		{"a plain commit outlives an earlier pending one", log{pending(1, 2), plain(9), commit(1)}, "9"},
		{"position decides, not the marker", log{pending(1, 2), pending(2, 5), commit(2), commit(1)}, "5"},
		{"an aborted offset supersedes nothing", log{pending(1, 2), pending(2, 5), abort(2), commit(1)}, "2"},
		{"tombstone", log{plain(1), tombstone()}, "no group"},
		{"a tombstone drops earlier pending offsets", log{pending(1, 2), tombstone(), commit(1)}, "no group"},
		{"a tombstone spares later ones", log{pending(1, 2), tombstone(), pending(1, 3), commit(1)}, "3"},
		{"emptied batches", log{pending(1, 2).Emptied(), commit(1).Emptied(), plain(4), plain(5).Emptied()}, "4"},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newStore()
			for position, b := range test.log {
				b.Place(int64(position), 0)
				if err := s.replay(b); err != nil {
					t.Fatal(err)
				}
			}
			got := "no group"
			if s.has("g") {
				at := s.offsets["g"][orders]
				if got = "none"; at.committed != nil {
					got = fmt.Sprint(at.committed.Offset)
				}
				got += strings.Repeat(" pending", len(at.pending))
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
			if want := strings.Count(test.want, "pending"); len(s.open) != want {
				t.Errorf("%d open transactions are remembered, want %d", len(s.open), want)
			}
		})
	}
}

func TestReplayRefusesForeignRecords(t *testing.T) {
	offsetKey, metadataKey := offsetRecord("g", orders, nil, 1).Key, metadataRecord("g", nil, 1).Key
	for want, record := range map[string]batch.Record{
		"the key has no version": {Key: []byte{0}},
		"key version 9":          {Key: []byte{0, 9}},
		"offset key":             {Key: offsetKey[:4]},
		"group key":              {Key: metadataKey[:3]},
		`offset of group "g"`:    {Key: offsetKey, Value: []byte{0, 4}},
		`state of group "g"`:     {Key: metadataKey, Value: []byte{0, 4}},
	} {
		s := newStore()
		err := s.replay(batch.Build(batch.Producer{ID: -1}, 1, []batch.Record{record}))
		if err == nil || !strings.Contains(err.Error(), "record at offset 0: "+want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}
