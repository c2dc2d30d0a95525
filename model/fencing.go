package model

// Owner is the state of the fencing model: the client that holds one
// transactional id, or "" before any does.
//
// A refusal is no step of this model, since even the owner may be fenced at
// any time, by a timeout for instance.
type Owner string

// Init makes client the owner.
func (Owner) Init(client string) Owner { return Owner(client) }

// Commit reports whether client may commit.
func (o Owner) Commit(client string) bool { return o == Owner(client) }
