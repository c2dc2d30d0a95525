// Package scenarios turns a script into a result. [Generate] expands a seed
// into a script; [Run] puts a cluster of broker nodes and a workload on the
// simulator, injects the script's faults, and checks what the clients saw.
// It may import every other package of ours.
package scenarios
