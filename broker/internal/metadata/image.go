package metadata

import (
	"fmt"

	"github.com/oncesim/oncesim/broker/internal/acl"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
)

const (
	imageVersion = 2
	// usualTopicBytes is a guess at a topic's share of an image, which saves growing the buffer.
	usualTopicBytes = 256
)

// Image returns the whole state. Equal states give equal bytes.
func (s *State) Image() datadir.Image {
	w := &codec.Writer{Buf: make([]byte, 0, usualTopicBytes*(len(s.topics)+1))}
	w.Uint(imageVersion)
	w.Uint(s.nextGroup)
	w.Int(s.nextProducerID)
	writeList(w, s.topics, (*Topic).write)
	writeList(w, s.acls.All(), acl.Binding.Write)
	s.writeDeletions(w)
	return datadir.Image{State: w.Buf}
}

// Restore replaces the state with an image's. After an error it is unchanged.
func (s *State) Restore(image datadir.Image) error {
	r := &codec.Reader{Buf: image.State}
	version := r.Uint()
	if r.Err() == nil && (version < 1 || version > imageVersion) {
		return fmt.Errorf("the metadata image has format version %d, and this build reads 1 to %d",
			version, imageVersion)
	}
	next := New()
	next.topicsVersion = s.topicsVersion + 1
	next.nextGroup = r.Uint()
	next.nextProducerID = r.Int()
	for _, t := range readList(r, readTopic) {
		if next.byID[t.ID] != nil || next.byMetricName[metricName(t.Name)] != nil {
			r.Fail()
		}
		next.addTopic(t)
	}
	for _, b := range readList(r, acl.ReadBinding) {
		next.acls.Add(b)
	}
	if version >= 2 {
		next.readDeletions(r)
	}
	if r.Err() != nil || r.More() {
		return fmt.Errorf("%w: the metadata image is malformed", datadir.ErrDamaged)
	}
	*s = *next
	return nil
}

func (t *Topic) write(w *codec.Writer) {
	w.Text(t.Name)
	writeID(w, t.ID)
	w.Bool(t.Internal)
	writeConfigs(w, t.Configs)
	writeList(w, t.Partitions, func(p Partition, w *codec.Writer) {
		w.Uint(p.Group)
		writeVoters(w, p.Voters)
	})
}

func readTopic(r *codec.Reader) *Topic {
	return &Topic{
		Name: r.Text(), ID: readID(r), Internal: r.Bool(), Configs: readConfigs(r),
		Partitions: readList(r, func(r *codec.Reader) Partition {
			return Partition{Group: r.Uint(), Voters: readVoters(r)}
		}),
	}
}
