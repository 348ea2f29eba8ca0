// Package mocks has gomock doubles of resources.Resource and applier.Applier,
// and matchers for their arguments: [HasID], [HasIDs] and [HasOptions].
//
// Start with [NewMockApplier] to test what your code queues, or with [NewMockResourceWithID] to make one object fail.
// To see what a run does to a cluster, use package davittest.
//
// A batch calls only ID, and Apply or Delete, on a mocked resource, with the
// options that the caller gave and no others. When it waits, it also calls ComputeStatus.
// It calls ID any number of times, which a mock from [NewMockResourceWithID] allows.
package mocks

//go:generate go tool mockgen -write_package_comment=false -package mocks -destination resource.go github.com/davit-k8s/davit/resources Resource
//go:generate go tool mockgen -write_package_comment=false -package mocks -destination applier.go github.com/davit-k8s/davit/applier Applier
