// Package rollout works on a plain apps/v1 DaemonSet node by node, and on a
// StatefulSet unit by unit. It needs nothing installed in the cluster.
//
// Start with [Inspect] to look at a workload, or with [StartCanary] to change one with care.
//
//   - [Inspect] says what runs on each node or as each unit, and what should.
//   - [Ready] and [WaitReady] gate on several workloads being ready.
//   - [Apply] applies and waits. [Restart], [History] and [Undo] agree with kubectl's.
//   - [StartCanary] tries a new template on a few pods first. [Pause], [Resume],
//     [Promote] and [Abort] steer it, from any process.
//   - [CheckResources] and [Resize] give a DaemonSet's container other resources on some nodes.
//
// A workload is named by a [resources.ID], whose group may be left out. One
// with no kind is a DaemonSet. Errors name it, and answer errors.Is as those of package resources do.
// Every function is safe for concurrent use.
//
// # How a canary works
//
// One write gives the workload the new template, the OnDelete strategy and an
// annotation with the canary's state. The controller then replaces no pod, and
// davit deletes the chosen ones. So every pod that is made during a canary gets
// the new template: that of a node that joins or of a scale-up, and the replacement
// of a pod that someone deletes, too. An abort returns those as well.
//
// A DaemonSet's controller carries out its promotion. A StatefulSet stays under
// OnDelete to the end, and davit replaces one unit at a time, in the order that
// [Last] asks for and between [BeforeUnit] and [AfterUnit].
//
// Only a process that is in [StartCanary] or [Resume] watches the pods. When it
// ends, the canary stays as it is until another call takes it up.
package rollout
