package datadir

import (
	"errors"
	"fmt"
	"slices"

	"github.com/oncesim/oncesim/broker/internal/codec"
	"github.com/oncesim/oncesim/sim/host"
)

const identityName = "identity"

// Identity says whose folder this is.
type Identity struct {
	Node int32
	// Incarnation is drawn afresh whenever the node may have lost synced state,
	// so that promises made by the old one are never taken as the new one's.
	Incarnation uint64
	// Founders are the raft ids with which the cluster began. They name the
	// cluster, and are empty until it is founded.
	Founders []uint64
}

// LoadIdentity reads the folder's identity. An empty folder is ErrDamaged too:
// it cannot be told from a wiped one.
func LoadIdentity(disk host.Disk) (Identity, Sealed, error) {
	sealed, err := ReadSealed(disk, identityName)
	if err != nil {
		return Identity{}, sealed, err
	}
	r := codec.Reader{Buf: sealed.Contents}
	id := Identity{Node: int32(r.Int()), Incarnation: r.Fixed(), Founders: r.FixedList()}
	if err := r.Err(); err != nil {
		return Identity{}, sealed, fmt.Errorf("%w: %s: %w", ErrDamaged, identityName, err)
	}
	return id, sealed, nil
}

// Save waits until the identity is durable.
func (id Identity) Save(disk host.Disk) error {
	if err := id.Prepare(disk); err != nil {
		return err
	}
	return CommitIdentity(disk)
}

// CommitIdentity is the second half of Save.
func CommitIdentity(disk host.Disk) error { return CommitSealed(disk, identityName) }

// Prepare is the first half of Save. If it fails, the folder's identity is unchanged.
func (id Identity) Prepare(disk host.Disk) error {
	var w codec.Writer
	w.Int(int64(id.Node))
	w.Fixed(id.Incarnation)
	w.FixedList(id.Founders)
	if err := PrepareSealed(disk, identityName, w.Buf); err != nil {
		return errors.Join(err, AbandonSealed(disk, identityName))
	}
	return nil
}

// HoldsData reports whether a node has ever got as far as recording an identity
// or storing records in the folder.
func HoldsData(disk host.Disk) (bool, error) {
	names, err := disk.List()
	return slices.ContainsFunc(names, func(name string) bool {
		return name == identityName || IsDataFile(name)
	}), err
}
