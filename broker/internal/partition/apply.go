package partition

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/batch"
	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/broker/internal/datadir"
	"github.com/oncesim/oncesim/broker/internal/producer"
)

// keptBufferBytes is the largest buffer that a partition keeps for its next append.
const keptBufferBytes = 32 << 10

// Result is the outcome of a command.
type Result struct {
	// Err is the reason for a refusal, which changes nothing.
	Err *kerr.Error
	// BaseOffset is where the batch or marker is, the original's place for a
	// duplicate, the log start after a Trim, and otherwise -1.
	BaseOffset int64
	// LogAppendTime is the time that was stamped on the batch, or -1.
	LogAppendTime int64
	// Appended is the batch or marker as stored, or nil if none was. It is good
	// until the next Apply.
	Appended batch.Batch
}

func resultAt(offset int64) Result { return Result{BaseOffset: offset, LogAppendTime: -1} }

func refused(err *kerr.Error) Result { return Result{Err: err, BaseOffset: -1, LogAppendTime: -1} }

// BeginEpoch notes that a new leader's entries start here.
func (p *Partition) BeginEpoch(term uint64) {
	p.epochs.begin(int32(term), p.log.End())
	p.assertEpochs()
}

// Apply carries out a committed command, which it does not modify or keep. An
// error means that the disk failed or is damaged.
func (p *Partition) Apply(term uint64, command []byte) (Result, error) {
	p.BeginEpoch(term)
	before := p.bounds()
	result, err := p.apply(term, command)
	if err == nil {
		p.assertApplied(before, result)
	}
	return result, err
}

func (p *Partition) apply(term uint64, command []byte) (Result, error) {
	r := codec.Reader{Buf: command}
	switch kind := r.Byte(); kind {
	case kindAppend, kindAppendNotResuming:
		if c := decodeAppend(&r); r.Err() == nil {
			c.NotResuming = kind == kindAppendNotResuming
			return p.applyAppend(int32(term), c)
		}
	case kindMarker:
		if c := decodeMarker(&r); r.Err() == nil {
			return p.applyMarker(int32(term), c)
		}
	case kindTrim:
		if before := r.Int(); r.Err() == nil {
			return p.applyTrim(before), nil
		}
	case kindExpireProducers:
		if since := r.Int(); r.Err() == nil {
			p.producers.Expire(since)
			return resultAt(-1), nil
		}
	}
	return Result{}, fmt.Errorf("%w: a partition's command of %d bytes does not decode", datadir.ErrDamaged, len(command))
}

func (p *Partition) applyAppend(epoch int32, c Append) (Result, error) {
	from := producer.Origin{
		TV2: c.TV2, FromCoordinator: c.FromCoordinator, CheckedAt: c.CheckedAt, FirstSequence: c.FirstSequence,
		NotResuming: c.NotResuming,
	}
	original, refusal := p.producers.Check(c.Batch, from)
	if refusal != nil {
		return refused(refusal), nil
	}
	if original != nil {
		if p.EpochAt(original.BaseOffset) < epoch {
			p.probe(probeRetryCrossed)
		}
		result := resultAt(original.BaseOffset)
		if c.StampTime {
			result.LogAppendTime = original.Timestamp
		}
		return result, nil
	}

	result := resultAt(p.log.End())
	b := batch.Batch(append(p.appended[:0], c.Batch...))
	if cap(b) <= keptBufferBytes {
		p.appended = b
	}
	if c.StampTime {
		b.SetLogAppendTime(c.Now)
		result.LogAppendTime = c.Now
	}
	if err := p.store(b, epoch, c.Now); err != nil {
		return Result{}, err
	}
	p.producers.Record(b, from, c.Now)
	result.Appended = b
	return result, nil
}

func (p *Partition) applyMarker(epoch int32, c Marker) (Result, error) {
	if c.ProducerID < 0 || c.Epoch < 0 {
		return refused(kerr.InvalidProducerEpoch), nil
	}
	m := producer.Marker{ProducerID: c.ProducerID, Epoch: c.Epoch, CoordinatorEpoch: c.CoordinatorEpoch, TV2: c.TV2}
	if refusal := p.producers.CheckMarker(m); refusal != nil {
		return refused(refusal), nil
	}
	result := resultAt(p.log.End())
	result.Appended = batch.BuildMarker(c.ProducerID, c.Epoch, c.CoordinatorEpoch, c.Commit, c.Now)
	if err := p.store(result.Appended, epoch, c.Now); err != nil {
		return Result{}, err
	}
	if first, ended := p.producers.RecordMarker(m, result.BaseOffset, c.Now); ended && !c.Commit {
		p.log.NoteAborted(c.ProducerID, first)
	}
	return result, nil
}

// store places a batch at the end of the log.
func (p *Partition) store(b batch.Batch, epoch int32, now int64) error {
	if err := p.makeRoom(b, now); err != nil {
		return err
	}
	b.Place(p.log.End(), epoch)
	return p.log.Append(b, now)
}

func (p *Partition) applyTrim(before int64) Result {
	if before < 0 || before > p.log.End() {
		return refused(kerr.OffsetOutOfRange)
	}
	if before > p.log.Start() {
		p.log.Trim(before)
		p.epochs.trim(before)
		p.probe(probeTrimmed)
	}
	return resultAt(p.log.Start())
}
