package applier

import "github.com/davit-k8s/davit/resources"

// Policy says when one queued object is written and how it is updated. It is the Go form of the annotations step,
// after, wait, update, ignore, shared, keep, restart and forward-only under davit-k8s.github.io/. Only the last four add
// their annotation to the object, since later runs and other sets go by it.
//
// A Policy works for any [resources.Resource]. [resources.Health] is the Go form of the annotations ready and failed.
//
// A field that is zero leaves the annotation, or the default, in force. Several policies may name one object.
// Their After and Ignore add to each other and to the annotations, and the last Step or Update wins. A Policy for
// an object that is not queued is NotValid, unless the run applies nothing or has [NoPrune]. It then holds for that member.
//
// [Applier.Run] takes it. [Resume], [Abort] and [Disown] refuse it. [Rollback] refuses it unless its revision has the same.
type Policy struct {
	// ID names the object, with its group. Without a namespace it is in that of the [Namespace] option.
	ID resources.ID
	// Step orders the object. Steps run from the lowest number up, and the default is 0. Each is active before the
	// next begins, with or without [Wait]. Deletes go in reverse.
	Step int
	// After is an object that must be active before this one is written. It need not be in the batch. Without a
	// namespace it is in that of ID. To wait for several objects, give one Policy for each.
	After resources.ID
	// NoWait leaves the object out of the wait of its step, and out of the run's [Wait]. An object that names it
	// in After still waits for it.
	NoWait bool
	// Update says what an apply does when the object exists.
	Update Update
	// Ignore lists fields that are declared on create and then left to others, with commas between them, as in
	// "spec.replicas, webhooks[name=a].failurePolicy". Only the types of package resources honour it, also behind
	// a wrapper.
	Ignore string
	// Shared applies the object without making it a member of the [Set]. No prune
	// or undo deletes it, a [Rollback] leaves it as it is, and it gets no [Owner].
	// It stays shared until it is declared with the annotation shared as "false".
	Shared bool
	// Keep lets only a queued Delete remove the object. No prune, recreate or undo does, and it gets no [Owner].
	Keep bool
	// Restart says for which changes to its ConfigMaps and Secrets a Deployment, a StatefulSet or a DaemonSet restarts.
	Restart Restart
	// ForwardOnly keeps every undo and [Rollback] from changing the object, pruning it or bringing it back, as a rotated
	// password or a revoked right needs. No revision stores its content. A failed run that has changed it is [ErrPartial].
	ForwardOnly bool
}

// Restart says when a run restarts a workload for its settings.
type Restart string

const (
	// RestartAuto is for a key that reaches its containers only at their start: through env, envFrom or a subPath.
	// That is the default, unless the workload has the annotations of Stakater's Reloader.
	RestartAuto Restart = "auto"
	// RestartAlways is also for a key of a mounted volume, for a program that reads its files only once.
	RestartAlways Restart = "always"
	// RestartNever leaves its pods alone.
	RestartNever Restart = "never"
)

func (v Policy) to(o *Options) { o.Policies = append(o.Policies, v) }

// Update says what an apply does to an object that exists. By default the object is changed in place.
type Update string

const (
	// UpdateNever creates the object when it is absent, and then leaves it alone.
	UpdateNever Update = "never"
	// UpdateRecreate is [Recreate] for one object.
	UpdateRecreate Update = "recreate"
	// UpdateRecreateOrphan is UpdateRecreate that keeps the object's pods.
	UpdateRecreateOrphan Update = "recreate-orphan"
	// UpdateOnce runs a Job or a Pod until it has succeeded once with the declared spec, and recreates it for a
	// new spec. It needs a [Set], which remembers the success after the object is gone.
	UpdateOnce Update = "once"
	// UpdateAlways runs a Job or a Pod to success on every run.
	UpdateAlways Update = "always"
)

// CreateNamespace makes a run that applies something create the namespace that the [Namespace] option names, if it
// is absent. It creates no other namespace that an object names. The new Namespace is the first Item of the
// Result. It is no member of a [Set], and an undo deletes it again.
//
// [Applier.Run] and [Rollback] take it.
type CreateNamespace bool

func (v CreateNamespace) to(o *Options) { o.CreateNamespace = bool(v) }

// KeepAnnotation is the annotation for [Policy.Keep]. Its value is "true".
const KeepAnnotation = "davit-k8s.github.io/keep"
