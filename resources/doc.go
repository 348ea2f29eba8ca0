// Package resources applies, reads, deletes and judges one Kubernetes object.
//
// [NewDaemonSet] and [New] make a [Resource] of any built-in kind or custom
// resource. It works through any kubernetes.Interface: [NewClient]'s, a plain
// clientset, a wrapper of one and, for built-in kinds, the fake.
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
// # Concurrency
//
// A Resource is for one goroutine at a time; its Clone is independent. A
// [Client] and every option may be shared.
package resources
