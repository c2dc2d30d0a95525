//go:build interop

package main

import (
	"encoding/json"
	"log"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/oncesim/oncesim/model"
)

// history writes one client's part file, a whole line at a time. The library
// hides its retries, so an error leaves an outcome unknown: it has no return.
type history struct {
	file   *os.File
	client string
	lastID atomic.Int64
}

// now reads the clock that the machine's processes share.
func now() time.Duration {
	var t unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &t); err != nil {
		log.Fatal(err)
	}
	return time.Duration(t.Nano())
}

func (h *history) call(op model.Op) int64 {
	op.Client, op.ID, op.Call = h.client, h.lastID.Add(1), now()
	h.write(op)
	return op.ID
}

// read records a read that has succeeded.
func (h *history) read(call time.Duration, op model.Op) {
	op.Client, op.ID, op.Call, op.Return, op.Outcome = h.client, h.lastID.Add(1), call, now(), model.OK
	// The format wants "from" even when it is zero, which Op alone leaves out.
	h.write(struct {
		model.Op
		From int64 `json:"from"`
	}{op, op.From})
}

func (h *history) succeeded(id int64, offset *int64) {
	line := map[string]any{"op": "return", "client": h.client, "id": id, "return": now(), "outcome": model.OK}
	if offset != nil {
		line["offset"] = *offset
	}
	h.write(line)
}

func (h *history) write(line any) {
	if err := json.NewEncoder(h.file).Encode(line); err != nil {
		log.Fatal(err)
	}
}
