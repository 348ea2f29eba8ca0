// Package resources applies, reads, deletes and judges one Kubernetes object.
//
// Start with [New], which makes a [Resource] of any built-in kind or custom resource. Call its methods, or queue
// it with others in package applier. It works through any kubernetes.Interface: [NewClient]'s, a plain
// clientset, a wrapper of one, or a fake.
//
//   - [NewWithScheme] is New for your own Go types, and [NewDaemonSet] gives a DaemonSet plain fields.
//   - [List], [ListOf] and [Lookup] find objects.
//   - [Edit] and [Scale] change a part of one.
//   - [WaitActive] and [WaitGone] wait for many, and [ComputeStatuses] judges them once.
//   - [NewCachedClient] reads from watches, for a controller.
//
// # Declarations and observations
//
// A value that was constructed is a declaration. Apply makes the object what it
// declares: it removes what was declared last time and is no longer, puts back
// what has drifted, and keeps what others have added. The value stays a
// declaration afterwards. What the server added never becomes intent, and later
// edits extend the intent. So removing from the value what others have added
// removes nothing; use Get for that.
//
// Get turns a value into an observation. Applying one sends only the edits
// made since, as another writer would, so they outlive the next declaration.
//
// # Errors
//
// An error names its object. Test it with [errors.Is], for [ErrConflict], [ErrImmutable], [ErrHoldsData] and [ErrStuck], or for NotFound,
// NotValid, NotSupported, Unauthorized, Forbidden and Timeout of [github.com/juju/errors].
//
// # Concurrency
//
// A Resource is for one goroutine at a time; its Clone is independent. A
// [Client] and every option may be shared.
package resources
