package client

// PlainBatch encodes records as a producer without an id would, for a caller
// that builds its own requests.
func PlainBatch(records []Record, codec Codec, unixMilli int64) []byte {
	return encodeBatch(records, stamp{-1, -1, -1}, false, codec, unixMilli)
}
