// Package davit is the overview of a library that a deployment orchestrator embeds to manage Kubernetes objects. It applies a batch
// of them, undoes the batch if it fails, and says in one line why a workload is not running. This package has no code.
//
// Start with the example here, and then with [github.com/davit-k8s/davit/applier].
//
//   - [github.com/davit-k8s/davit/applier] runs batches, prunes sets, and rolls back.
//   - [github.com/davit-k8s/davit/resources] makes the client, and applies, reads, deletes and waits for single objects.
//   - [github.com/davit-k8s/davit/manifest] reads objects from YAML and JSON.
//   - [github.com/davit-k8s/davit/status] says whether an object is up and, if it is not, why.
//   - [github.com/davit-k8s/davit/events] lists and follows an object's events.
//   - [github.com/davit-k8s/davit/rollout] takes a DaemonSet or a StatefulSet through a canary.
//   - [github.com/davit-k8s/davit/davittest] gives your tests a fake cluster or a real control plane.
//   - [github.com/davit-k8s/davit/mocks] has gomock doubles of a batch and a resource.
//
// # Words
//
// An object is in the cluster, and a resource is the Go value that stands for it. A resource that you construct is a declaration:
// its intent is all that you want of the object. After a Get it is an observation, and applies only your edits. A foreign
// resource is one that neither is nor wraps a type of davit's.
//
// A batch is a queue of applies and deletes, and a run carries it out. An undo takes back the writes of a run that has failed.
//
// A set is a batch that the cluster remembers by name, and its objects are its members. A run prunes those that it no longer
// declares. A set's run is open until it is committed or undone, and its journal lets any process finish it.
//
// A revision is one run in a set's history, and a rollback is a new run that applies an earlier revision. In package rollout a
// revision is Kubernetes' own: one pod template of a workload. A unit is one ordinal of a StatefulSet, with its pod.
//
// An object is active when its latest spec is observed and fully available. A report gives its status and the causes of any other.
//
// # Errors and options
//
// Test errors with [errors.Is]. NotFound, NotValid, NotSupported, Unauthorized, Forbidden and Timeout are those of [github.com/juju/errors].
//
// Options are values at the end of a call. The comment of each ends with the calls that take it.
package davit
