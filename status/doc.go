// Package status says whether a Kubernetes object is up and, if it is not, why.
//
// Start with [Compute], which returns a [Report]. It judges an object together with what was read around it: it follows
// ownership by UID down to the pods of the current revision, their containers,
// claims and events, and names the root cause in one line. Failures that are
// over, or that belong to an old revision or an earlier object of the same
// name, are left out. A [Judge] adds an embedder's rules for its own kinds.
//
// The package is pure. It has no client and no clock and never changes its
// input, so it can be given the contents of an informer cache, from any number
// of goroutines. To judge a live object, use ComputeStatus in package
// resources, which does the reading.
package status
