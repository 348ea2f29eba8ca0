// Package stored names the labels and annotations that davit keeps in a
// cluster. Every later release must read what these hold, so none is ever renamed.
package stored

// Domain is the prefix of davit's own keys.
const Domain = "davit-k8s.github.io"

const (
	// RecordPrefix and a field manager's name make the key of that manager's record.
	RecordPrefix = "record." + Domain + "/"

	// TookOverPrefix is as RecordPrefix, for the mark that a field manager has taken over what was written under its own name.
	TookOverPrefix = "took-over." + Domain + "/"

	// PartOfLabel holds the ID of the set that an object belongs to (KEP-3659).
	PartOfLabel = "applyset.kubernetes.io/part-of"
	// MemberAnnotation holds the name of that set. Controllers copy labels to
	// the objects that they make; this tells a member from such a copy.
	MemberAnnotation = Domain + "/set"
	// TakenFromAnnotation holds the ID of the set that a member has been moved from.
	TakenFromAnnotation = Domain + "/taken-from"

	// KeepAnnotation stops a set from deleting a member on which it is "true".
	KeepAnnotation = Domain + "/keep"

	// RestartMarkAnnotation is in the template of a workload whose pods were restarted for their settings.
	RestartMarkAnnotation = Domain + "/restarted-for"

	// OnceAnnotation holds the digest of the declaration that a Job was started to run once.
	OnceAnnotation = Domain + "/ran-for"

	// CanaryAnnotation holds the state of the canary of a DaemonSet or a StatefulSet.
	CanaryAnnotation = Domain + "/canary"
)
