// Package rollout works on a plain apps/v1 DaemonSet node by node. It needs
// nothing installed in the cluster.
//
//   - [Inspect] says what runs on each node, and what should.
//   - [Ready] and [WaitReady] gate on several DaemonSets being ready.
//   - [Apply] applies and waits. [Restart], [History] and [Undo] agree with kubectl's.
//   - [StartCanary] tries a new template on a few nodes first. [Pause], [Resume],
//     [Promote] and [Abort] steer it, from any process.
//   - [CheckResources] and [Resize] give a container other resources on some nodes.
//
// A DaemonSet is named by a [resources.ID], whose group and kind may be left
// out. Errors name it, and answer errors.Is as those of package resources do.
// Every function is safe for concurrent use.
//
// # How a canary works
//
// One write gives the DaemonSet the new template, the OnDelete strategy and an
// annotation with the canary's state. The controller then replaces no pod, and
// davit deletes those on the chosen nodes. So every pod that is made during a
// canary gets the new template: that of a node that joins, and the replacement
// of a pod that someone deletes, too. An abort returns those as well.
//
// Only a process that is in [StartCanary] or [Resume] watches the pods. When it
// ends, the canary stays as it is until another call takes it up.
package rollout
