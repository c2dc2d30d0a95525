package model

// A Message is a record with the topic it comes from or goes to.
type Message struct {
	// Topic may be left empty in a result, which then goes to every output
	// and the changelog. The kind of an [Effect] counts as a topic.
	Topic      string
	Key, Value Bytes
}

// A Reference says what an application should put out. It is called once for
// each input partition, and the function it returns is then given that
// partition's committed records in order, so it may keep state.
type Reference func() func(in Message) []Message
