// Package application compares what a test of one franz-go application costs on
// apptest and on kfake. Its benchmark is a test, because both need a *testing.T:
//
//	go test -tags synctests -v -runs 20 -records 2500
//
// With "oncesim test" in place of "go test" it has the seeded runtime.
package application
