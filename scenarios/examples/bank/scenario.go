package main

import (
	"fmt"
	"strconv"

	"github.com/oncesim/oncesim/model"
	"github.com/oncesim/oncesim/scenarios/client"
	"github.com/oncesim/oncesim/scenarios/workload"
	"github.com/oncesim/oncesim/sim/host"
)

var transfers = workload.Build(workload.Scenario{
	Name: "bank",
	Help: "tellers move money between accounts, whose balances they keep in a topic",
	Settings: []workload.Setting{
		{Name: "accounts", Help: "accounts of each teller",
			Min: 2, Max: 100, Default: "4", Shrinks: true, Draw: workload.Between(3, 6)},
		{Name: "bug", Help: "whether a teller keeps its cache after a veto", Choices: workload.OnOff(), Default: "off"},
	},
	Probes: []host.ProbeInfo{{Name: "teller.debited", Help: "half of a transfer is sent", Stalls: true}},
}, plan)

// bank is what the tellers of one run share.
type bank struct {
	ledger []client.Partition
	vetoes int // how many faults are telling the tellers to abort
}

func plan(b *workload.Builder) {
	topic := b.AddTopic(model.Topic{Name: "balances"})
	bank := &bank{ledger: b.Plan.Partitions(topic)}
	b.Plan.State = bank
	for i := range b.Values.Int("workers") {
		left := 1 + b.Values.Int(workload.Size)/b.Values.Int("workers") // outlives a crash
		pace := b.Values.Pace(left)
		b.Add(&workload.Process{Name: fmt.Sprintf("teller-%d", i+1), Main: func(s *workload.Session) {
			w := s.NewWriter(b.Values.ProducerConfig(b.Prefix + s.Process.Name))
			var cache map[string]int
			for ; left > 0; left-- {
				w.Ready() // ends any transaction that an earlier life left open
				if cache == nil {
					cache = bank.load(s)
				}
				if !bank.transfer(s, w, cache) {
					cache = nil
				}
				s.Idle(pace)
			}
		}})
	}
	b.AddReaders(topic)
}

// load reads the committed balances.
func (b *bank) load(s *workload.Session) map[string]int {
	balances := map[string]int{}
	for _, p := range b.ledger {
		end, err := s.EndOffset(p)
		s.Tolerate(err)
		s.Tolerate(s.ReadRange(p, 0, end, func(f client.Fetched) {
			for _, r := range f.Records {
				balances[string(r.Key)], _ = strconv.Atoi(string(r.Value))
			}
		}))
	}
	return balances
}

// transfer writes two new balances in one transaction, and reports whether the cache is still right.
func (b *bank) transfer(s *workload.Session, w *workload.Writer, cache map[string]int) bool {
	random := s.Host.Rand()
	accounts, amount := random.Perm(s.Values.Int("accounts")), 1+random.IntN(100)
	book := func(number, change int) {
		account := fmt.Sprintf("%s/%d", s.Process.Name, number)
		cache[account] += change
		w.Put(b.ledger[number%len(b.ledger)], []byte(account), []byte(strconv.Itoa(cache[account])))
	}
	book(accounts[0], -amount)
	s.Host.ProbeStall("teller.debited")
	book(accounts[1], amount)
	if b.vetoes > 0 {
		w.Abort()
		return s.Values.On("bug")
	}
	return w.CommitOrAbort()
}
