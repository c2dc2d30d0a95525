// Package clients tests applications on sarama and kafka-go with package apptest.
// It is a module of its own, so that users of oncesim do not depend on either.
// Both hold mutexes while they wait, so the tests need "oncesim test".
package clients
