package wal

// Stored counts the log's files in the folder, and the bytes of the one that is being written.
func (l *Log) Stored() (files int, bytes int64) {
	numbers, _ := l.dir.Numbered(fileKind) // a folder that cannot be listed shows none
	return len(numbers), l.offset
}
