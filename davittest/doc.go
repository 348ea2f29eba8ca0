// Package davittest gives the tests of a program that embeds davit a cluster to run against.
//
// Start with [NewFake], a clientset in memory for quick tests. To prove that an API server accepts your objects,
// [Start] boots a real control plane on loopback,
// with simulated nodes. Neither runs a container. In both, a workload becomes active by itself unless
// the test has given its image a [Failure], or it needs a Secret or a ConfigMap that is missing.
package davittest
