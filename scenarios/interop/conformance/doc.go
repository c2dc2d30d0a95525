// Package conformance holds tests only: the broker's wire protocol, as raw
// requests show it. One suite runs on the simulated host and on the real one.
// With ONCESIM_KAFKA set to the address of an Apache Kafka cluster, the suite
// runs there too, and generated request sequences go to both brokers.
//
// It shares no code with the broker or with the scenarios' clients, so that a
// misreading in either shows up here.
package conformance
