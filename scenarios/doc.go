// Package scenarios is the one runner. A run is a workload on a cluster, under a
// script of faults, judged by promises, and a [Suite] lets you replace each of
// those. [Suite.Generate] expands a seed into a script, and [Suite.Run] turns a
// script into a result. The package's functions use the built-in suite.
//
// It may import every package of ours but those that stand on it: the front ends
// simtest, rapidsim, apptest, verify and campaign.
package scenarios
