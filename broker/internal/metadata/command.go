package metadata

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncesim/oncesim/broker/internal/acl"
	"github.com/oncesim/oncesim/broker/internal/codec"
)

// Command is a change that any node may propose. It carries all that it needs
// and is validated as it is applied, so a stale proposer does no harm.
type Command interface {
	Encode() []byte
	// check refuses the command or lets it pass, and changes nothing.
	check(s *State) Result
	// apply carries out a command that passed check.
	apply(s *State) Result
}

// Result is the answer to a command. One that is refused changes nothing.
type Result struct {
	Err     *kerr.Error
	Message string
	// FirstProducerID starts the block that ReserveProducerIDs took.
	FirstProducerID int64
	// Deleted is what each filter of DeleteACLs selected.
	Deleted [][]acl.Binding
}

func refuse(code *kerr.Error, format string, args ...any) Result {
	return Result{Err: code, Message: fmt.Sprintf(format, args...)}
}

// A command's first byte. These are stored: a new layout takes a new tag.
const (
	tagCreateTopic = iota + 1
	tagDeleteTopic
	tagGrowTopic
	tagAlterConfigs
	tagCreateACLs
	tagDeleteACLs
	tagReserveProducerIDs
)

// Apply carries out an encoded command. The error is only for bytes that no
// Encode produced; a refusal is in the Result.
func (s *State) Apply(command []byte) (Result, error) {
	c, err := decode(command)
	if err != nil {
		return Result{}, err
	}
	if refusal := c.check(s); refusal.Err != nil {
		return refusal, nil
	}
	return c.apply(s), nil
}

// Check returns the refusal that Apply would give now, if any.
func (s *State) Check(c Command) Result { return c.check(s) }

func decode(command []byte) (Command, error) {
	r := &codec.Reader{Buf: command}
	var c Command
	tag := r.Byte()
	switch tag {
	case tagCreateTopic:
		c = readCreateTopic(r)
	case tagDeleteTopic:
		c = DeleteTopic{ID: readID(r)}
	case tagGrowTopic:
		c = GrowTopic{ID: readID(r), Partitions: int32(r.Int()), Voters: readVoters(r)}
	case tagAlterConfigs:
		c = readAlterConfigs(r)
	case tagCreateACLs:
		c = CreateACLs{Bindings: readList(r, acl.ReadBinding)}
	case tagDeleteACLs:
		c = DeleteACLs{Filters: readList(r, acl.ReadFilter)}
	case tagReserveProducerIDs:
		c = ReserveProducerIDs{Count: r.Int()}
	default:
		r.Fail()
	}
	if r.Err() != nil || r.More() {
		return nil, fmt.Errorf("metadata command with tag %d: %w", tag, codec.ErrMalformed)
	}
	return c, nil
}

// Encode lets a result travel back to the node that proposed the command.
func (res Result) Encode() []byte {
	var w codec.Writer
	if res.Err != nil {
		w.Int(int64(res.Err.Code))
	} else {
		w.Int(0)
	}
	w.Text(res.Message)
	w.Int(res.FirstProducerID)
	w.Count(len(res.Deleted))
	for _, bindings := range res.Deleted {
		writeList(&w, bindings, acl.Binding.Write)
	}
	return w.Buf
}

// DecodeResult undoes Result.Encode.
func DecodeResult(encoded []byte) (Result, error) {
	r := &codec.Reader{Buf: encoded}
	res := Result{Err: kerr.TypedErrorForCode(int16(r.Int())), Message: r.Text(), FirstProducerID: r.Int()}
	res.Deleted = readList(r, func(r *codec.Reader) []acl.Binding { return readList(r, acl.ReadBinding) })
	return res, r.Err()
}

func newCommand(tag byte) *codec.Writer { return &codec.Writer{Buf: []byte{tag}} }

func writeList[T any](w *codec.Writer, list []T, write func(T, *codec.Writer)) {
	w.Count(len(list))
	for _, item := range list {
		write(item, w)
	}
}

func readList[T any](r *codec.Reader, read func(*codec.Reader) T) []T {
	var list []T
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		list = append(list, read(r))
	}
	return list
}

func writeID(w *codec.Writer, id [16]byte) { w.Bytes(id[:]) }

func readID(r *codec.Reader) (id [16]byte) {
	b := r.Bytes()
	if len(b) != len(id) {
		r.Fail()
	}
	copy(id[:], b)
	return id
}

func writeVoters(w *codec.Writer, voters []uint64) {
	writeList(w, voters, func(voter uint64, w *codec.Writer) { w.Uint(voter) })
}

func readVoters(r *codec.Reader) []uint64 { return readList(r, (*codec.Reader).Uint) }

func writeConfigs(w *codec.Writer, configs map[string]string) {
	names := make([]string, 0, 16) // on the stack, since an observer has every state encoded
	for name := range configs {
		names = append(names, name)
	}
	slices.Sort(names)
	w.Count(len(names))
	for _, name := range names {
		w.Text(name)
		w.Text(configs[name])
	}
}

func readConfigs(r *codec.Reader) map[string]string {
	configs := map[string]string{}
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		name := r.Text()
		configs[name] = r.Text()
	}
	return configs
}
