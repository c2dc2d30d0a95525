package sim

// Tasks counts the process's unfinished tasks by name.
func (p *Process) Tasks() map[string]int {
	count := map[string]int{}
	for _, t := range p.tasks {
		count[t.name]++
	}
	return count
}

// LastConn is the ID of the newest connection.
func (w *World) LastConn() uint64 { return w.net.conns }

// ConnsWith counts the connections to or from a machine that the process has not closed, of those with IDs above after.
func (p *Process) ConnsWith(m *Machine, after uint64) (count int) {
	for _, s := range p.sockets {
		if s.peer.process.machine == m && s.conn.ID > after {
			count++
		}
	}
	return count
}

// Synced reports whether a power cut would leave all of a file's contents.
func (d *Disk) Synced(name string) bool {
	f := d.files[name]
	return f != nil && f.stableSize() == len(f.cache)
}
