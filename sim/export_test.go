package sim

// HealNetwork removes every block and clog. Held and dropped writes stay so.
func (w *World) HealNetwork() {
	w.Trace("", "heal-network")
	for _, m := range w.machines {
		for _, l := range m.links {
			if l != nil {
				l.blocks, l.cloggedUntil = 0, 0
				l.drain()
			}
		}
	}
}
