// Package client is the Kafka client of scenarios, ours and yours. It lives on a [host.Host], so the same code runs in
// a simulation and against a real cluster, and it behaves as the Java client does: it follows leaders and coordinators,
// abandons a connection whose request timed out, and retries with backoff.
//
// A [Client] holds the connections of one process. From it come a [Producer], idempotent or transactional, a [Consumer]
// of partitions that you name, and a [Member] of a consumer group. The client itself creates topics, lists offsets and
// commits them.
//
// Calls wait, in a task of the host. Most retry for as long as the answer is retriable, so that an error which they
// return is final; those named Try make one attempt. A call that changes something returns a [Result], which says
// whether the change may have happened all the same. A broker that is too old gives [ErrUnsupported], and an answer
// that breaks the protocol [ErrMalformed].
//
// With [Config.Recorder] set, the requests on the wire go into a history, where the checker looks for the cause of each
// refusal. What they add up to, such as a send or a commit, is for the caller to record.
//
// It imports sim/host and model, and shares no code with the broker.
package client
