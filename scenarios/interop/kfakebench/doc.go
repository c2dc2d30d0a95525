// Package kfakebench holds, as a test, the workload of BenchmarkPipeline for
// franz-go on kfake. It stands apart because synctest needs a *testing.T, and
// franz-go a build tag. It is a module of its own, so that oncesim's go.mod does
// not make its users select this kfake, and the franz-go that it needs.
package kfakebench
