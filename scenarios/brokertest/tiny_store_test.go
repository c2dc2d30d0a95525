//go:build synctests

package brokertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// State is all that the tiny broker knows. The leader sends it whole to each store, which
// keeps it unless it has heard from a later life of the leader, and answers with its own.
type State struct {
	// Life counts the node's own starts, and Leader is the latest life of the leader that it has heard from.
	Life, Leader int64
	Entries      []Entry
}

type Entry struct {
	Topic     string
	Partition int32
	Batch     kmsg.RecordBatch
}

func (t *tiny) file() string { return filepath.Join(t.Dir, "state.json") }

func (t *tiny) writeFile() {
	state := t.state
	if t.ID == 1 {
		state.Entries = nil
	}
	data, _ := json.Marshal(state)
	_ = os.WriteFile(t.file(), data, 0o666)
}

// recoverState has the leader wait for both stores.
func (t *tiny) recoverState() error {
	data, err := os.ReadFile(t.file())
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case t.bug == "cannot-recover":
		return fmt.Errorf("%s is in the way", t.file())
	default:
		if err := errors.Join(err, json.Unmarshal(data, &t.state)); err != nil {
			return err
		}
	}
	t.state.Life++
	t.writeFile()
	if t.ID == 1 {
		t.state.Leader = t.state.Life
		t.replicate()
		t.replicate() // the second store may have had more than the first
	}
	return nil
}

// replicate returns once each store has all entries, or this life is over.
func (t *tiny) replicate() {
	for _, host := range t.Hosts[1:] {
		for t.exchange(host) != nil && t.ctx.Err() == nil {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func (t *tiny) exchange(host string) error {
	conn, err := t.Dial(t.ctx, "tcp", host+":7000")
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	if err := json.NewEncoder(conn).Encode(t.state); err != nil {
		return err
	}
	var missing []Entry
	err = json.NewDecoder(conn).Decode(&missing)
	t.state.Entries = append(t.state.Entries, missing...)
	return err
}

func (t *tiny) servePeer(conn net.Conn) {
	defer conn.Close()
	var sent State
	if json.NewDecoder(conn).Decode(&sent) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if sent.Leader < t.state.Leader {
		return
	}
	t.state.Leader = sent.Leader
	if len(sent.Entries) > len(t.state.Entries) {
		t.state.Entries = sent.Entries
	}
	if t.bug != "saves-on-stop" {
		t.writeFile()
	}
	t.Probe("store.saved")
	_ = json.NewEncoder(conn).Encode(t.state.Entries[len(sent.Entries):])
}
