package goal

import (
	"github.com/davit-k8s/davit/internal/stored"
	"github.com/davit-k8s/davit/internal/tree"
)

// OnceDigest returns the digest of the declaration that a Job or a Pod was started to run once, or "".
func OnceDigest(obj tree.Object) string { return tree.Annotation(obj, stored.OnceAnnotation) }

const timeToLive = "ttlSecondsAfterFinished"

// TimeToLive returns that of a Job, in seconds, or nil.
func TimeToLive(job tree.Object) *int64 {
	if seconds, isSet := tree.At(job, "spec", timeToLive).(int64); isSet {
		return &seconds
	}
	return nil
}

// WithTimeToLive returns a Job with a time to live, or without one if seconds is nil.
func WithTimeToLive(job tree.Object, seconds *int64) tree.Object {
	if seconds == nil {
		return tree.Without(job, "spec", timeToLive)
	}
	return tree.With(job, *seconds, "spec", timeToLive)
}

// amendJob makes sure that the outcome of a Job can still be read, and told apart, by a run that did not see it end.
func (d Directive) amendJob(target tree.Object) tree.Object {
	if d.OnceDigest != "" && OnceDigest(target) != d.OnceDigest {
		target = tree.With(target, d.OnceDigest, "metadata", "annotations", stored.OnceAnnotation)
	}
	if d.WithholdsTimeToLive && TimeToLive(target) != nil {
		target = WithTimeToLive(target, nil)
	}
	return target
}
