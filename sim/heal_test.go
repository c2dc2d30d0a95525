package sim_test

import (
	"testing"
	"time"

	"github.com/oncesim/oncesim/sim"
	"github.com/oncesim/oncesim/sim/host"
)

func TestHealingEndsASlowSyncThatIsUnderWay(t *testing.T) {
	w := sim.New(1, sim.Config{})
	defer w.Close()
	m := w.Machine("m")
	m.Disk().Slow(host.Forever, time.Hour)
	var synced []time.Duration
	sync := func(h host.Host) {
		if err := h.Disk().SyncDir(); err != nil {
			t.Error(err)
		}
		synced = append(synced, w.Now())
	}
	m.Run(sync)
	w.At(time.Second, m.Kill)
	w.At(2*time.Second, func() { m.Run(sync) })
	w.At(time.Minute, m.Disk().Heal)
	w.Run()
	if len(synced) != 1 || synced[0].Truncate(time.Second) != time.Minute {
		t.Errorf("syncs ended at %v, want one just after the healing", synced)
	}
}
