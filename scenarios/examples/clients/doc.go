// Package clients tests applications on sarama, kafka-go and an old franz-go with package apptest.
// It is a module of its own, so that users of oncesim do not depend on those.
// All three hold mutexes while they wait, so the tests need "oncesim test".
package clients
