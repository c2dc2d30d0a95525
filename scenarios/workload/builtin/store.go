package builtin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/sim/host"
)

// store is a task's state. Like a Streams store it writes to disk at once,
// before the transaction commits, so its file can be trusted only if a
// checkpoint beside it says that the task was closed cleanly.
//
// The files only save a restore. After any disk error the store carries on in
// memory, and writes no checkpoint.
type store struct {
	rows map[string][]byte
	// offset is how much of the changelog the rows are known to include.
	offset int64
	// partial is true while a restore that stopped at that offset has not gone on.
	partial bool

	disk host.Disk
	name string
	file host.File
	size int64
}

const (
	checkpointSuffix  = ".checkpoint"
	checkpointVersion = 1
	checkpointSize    = 1 + 8 + 8
)

func storeName(stream client.Partition) string {
	return fmt.Sprintf("%s-%d.store", stream.Topic, stream.Index)
}

// open loads what a clean close left, and otherwise starts empty.
func (st *store) open(disk host.Disk, name string) {
	st.disk, st.name = disk, name
	checkpoint := readFile(disk, name+checkpointSuffix)
	// The checkpoint must be gone for good before the store changes.
	if checkpoint != nil && errors.Join(disk.Remove(name+checkpointSuffix), disk.SyncDir()) != nil {
		st.disk = nil
		return
	}
	var journal []byte
	if len(checkpoint) == checkpointSize && checkpoint[0] == checkpointVersion {
		journal = readFile(disk, name)
	}
	st.wipe()
	if len(journal) == 0 || uint64(len(journal)) != binary.BigEndian.Uint64(checkpoint[9:]) {
		return
	}
	for r := (kbin.Reader{Src: journal}); len(r.Src) > 0 && r.Ok(); {
		st.put(r.VarintString(), r.VarintBytes())
	}
	st.offset = int64(binary.BigEndian.Uint64(checkpoint[1:]))
}

// wipe empties the store.
func (st *store) wipe() {
	clear(st.rows)
	st.offset, st.size = 0, 0
	st.dropFile()
	if st.disk == nil {
		return
	}
	if file, err := st.disk.Create(st.name); err == nil {
		st.file = file
	}
}

func (st *store) dropFile() {
	if st.file != nil {
		st.file.Close()
		st.file = nil
	}
}

// put sets a row, or with a nil value deletes it.
func (st *store) put(key string, value []byte) {
	if value == nil {
		delete(st.rows, key)
	} else {
		st.rows[key] = value
	}
	if st.file == nil {
		return
	}
	n, err := st.file.WriteAt(kbin.AppendVarintBytes(kbin.AppendVarintString(nil, key), value), st.size)
	st.size += int64(n)
	if err != nil {
		st.dropFile()
	}
}

// keys lists the keys with a prefix, in order.
func (st *store) keys(prefix string) []string {
	var keys []string
	for key := range st.rows {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// close leaves a checkpoint if the store is clean: all its rows are committed.
func (st *store) close(clean bool) {
	defer st.dropFile()
	if !clean || st.file == nil || st.file.Sync() != nil || st.disk.SyncDir() != nil {
		return
	}
	file, err := st.disk.Create(st.name + checkpointSuffix)
	if err != nil {
		return
	}
	defer file.Close()
	checkpoint := binary.BigEndian.AppendUint64([]byte{checkpointVersion}, uint64(st.offset))
	// A checkpoint that is lost or cut short is ignored.
	_, _ = file.WriteAt(binary.BigEndian.AppendUint64(checkpoint, uint64(st.size)), 0)
}

// readFile returns nil if the file cannot be read.
func readFile(disk host.Disk, name string) []byte {
	file, err := disk.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	size, err := file.Size()
	if err != nil {
		return nil
	}
	data := make([]byte, size)
	if n, _ := file.ReadAt(data, 0); n < len(data) {
		return nil
	}
	return data
}
