// Package kfake shows how to host a broker that is not ours: franz-go's kfake.
// Run its tests with "oncesim test".
package kfake
