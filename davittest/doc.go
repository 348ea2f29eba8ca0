// Package davittest gives the tests of a program that embeds davit a cluster to run against.
//
// [NewFake] is a clientset in memory, for quick tests. [Start] boots a real control plane on loopback,
// with simulated nodes. Neither runs a container. In both, a workload becomes active by itself unless
// the test has given its image a [Failure], or it needs a Secret or a ConfigMap that is missing.
package davittest
