package partlog

import "github.com/oncesim/oncesim/broker/internal/batch"

// Walk is Scan for a visitor that waits, while others change the log. The
// batches are copies, which it may keep. What is appended meanwhile is visited
// too, if it is below to.
func (l *Log) Walk(from, to int64, visit Visitor) error {
	for from < min(to, l.end) {
		rest, next, err := l.Read(from, to, l.Limits.windowBytes())
		if err != nil || len(rest) == 0 {
			return err
		}
		for len(rest) > 0 {
			var b batch.Batch
			b, rest, _ = batch.Cut(rest) // Read returns whole batches
			if more, err := visit(b); !more || err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}
