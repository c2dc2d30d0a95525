// Package interop tests the real server against software that we did not
// write: Kafka Streams, the Java, Python and Go clients, kcat, Kafka's tools
// and Apache Kafka itself. It has tests only, behind the build tag interop,
// and the script run installs what they need. It may import any of our
// packages, but reaches the broker and the checker through the command line.
package interop
