package partition

import (
	"bytes"
	"errors"
	"testing"

	"github.com/oncesim/oncesim/broker/internal/datadir"
)

// FuzzRestore gives recovery any bytes as a partition's state, beside real
// files. It must call them damage, or take them and be able to save them again.
func FuzzRestore(f *testing.F) {
	checkpointed := func(t testing.TB) *replica {
		r := newReplica(t, 1, Config{SegmentBytes: 200})
		r.put("a=1")
		r.send(1, "b=1")
		r.commit(1)
		r.send(2, "c=1")
		r.send(1, "d=1")
		r.abort(2)
		r.checkpoint()
		return r
	}
	f.Add(checkpointed(f).saved.State[1:])
	f.Fuzz(func(t *testing.T, state []byte) {
		r := checkpointed(t)
		if err := r.Restore(datadir.Image{State: append([]byte{imageVersion}, state...), Files: r.saved.Files}); err != nil {
			if !errors.Is(err, datadir.ErrDamaged) {
				t.Errorf("a bad image gave %v, and not damage", err)
			}
			return
		}
		saved := r.Image()
		if err := r.Restore(saved); err != nil || !bytes.Equal(r.Image().State, saved.State) {
			t.Errorf("an image that was taken does not survive being saved again (%v)", err)
		}
	})
}
