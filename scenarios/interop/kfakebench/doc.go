// Package kfakebench holds, as a test, the workload of BenchmarkPipeline for
// franz-go on kfake. It stands apart because synctest needs a *testing.T, and
// franz-go a build tag.
package kfakebench
