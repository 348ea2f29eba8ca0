package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	jujuerrors "github.com/juju/errors"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/goal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/run"
	"github.com/davit-k8s/davit/resources"
)

// CheckResources returns the pods of a DaemonSet that do not match their node's
// override, by node, and changes nothing. The overrides are those given, which
// may be none, and those in the nodes' annotations.
func CheckResources(ctx context.Context, client kubernetes.Interface, id resources.ID, overrides []Override, opts ...Option) ([]Sizing, error) {
	r, err := newResizer(ctx, client, id, overrides, opts)
	if err != nil {
		return nil, err
	}
	return r.sizings, nil
}

// Resize brings the pods that [CheckResources] finds in line, in place, and
// waits for their kubelets. It returns what became of each. The error names
// every pod that still differs: as NotSupported where it is [Impossible], which
// before Kubernetes 1.33 it is for all, and as Timeout where its node has not followed.
//
// A resize lasts as long as the pod. Every new pod starts with the template's
// resources, so call Resize again after a rollout and when nodes join. A pod
// whose override is removed keeps its size until it is replaced.
//
// Called with the context of a batch's dry run, it changes nothing and waits for nothing, and each pod that it would resize still [Differs].
func Resize(ctx context.Context, client kubernetes.Interface, id resources.ID, overrides []Override, opts ...Option) ([]Sizing, error) {
	r, err := newResizer(ctx, client, id, overrides, opts)
	if err != nil {
		return nil, err
	}
	err = forEach(ctx, r.sizings, func(z *Sizing) error { return r.resize(ctx, z) })
	unfinished := map[Fit]jujuerrors.ConstError{Impossible: jujuerrors.NotSupported, Resizing: jujuerrors.Timeout}
	if run.From(ctx).DryRun {
		delete(unfinished, Resizing)
	} else if ctx.Err() == nil && slices.ContainsFunc(r.sizings, Sizing.awaited) {
		err = errors.Join(err, r.awaitKubelets(ctx))
	}
	errs := []error{err}
	for _, z := range r.sizings {
		if kind, isUnfinished := unfinished[z.Fit]; isUnfinished {
			errs = append(errs, ofKind(kind, "pod %s on node %s: %s", z.Pod, z.Node, z.Message))
		}
	}
	return r.sizings, named(r.id, errors.Join(errs...))
}

// resizer is one call about a DaemonSet's overrides.
type resizer struct {
	*call
	id      resources.ID
	rules   []rule
	sizings []Sizing
}

func newResizer(ctx context.Context, client kubernetes.Interface, id resources.ID, overrides []Override, opts []Option) (*resizer, error) {
	c, id, err := callOn(ctx, client, id, opts)
	if err != nil {
		return nil, err
	}
	if id.Kind != daemonSetKind {
		return nil, named(id, ofKind(jujuerrors.NotSupported, "only a DaemonSet has resources per node"))
	}
	s, err := c.snapshot(ctx, id)
	if err != nil {
		return nil, err
	}
	rules, err := compileOverrides(overrides, &s.DaemonSet.Spec.Template.Spec)
	if err = cmp.Or(err, s.nodesErr); err != nil {
		return nil, named(id, err)
	}
	canResize, err := c.canResize(ctx)
	return &resizer{c, id, rules, s.sizings(rules, canResize)}, named(id, err)
}

// canResize asks discovery, since a feature gate decides as much as the version.
func (c *call) canResize(ctx context.Context) (bool, error) {
	var served *metav1.APIResourceList
	err := c.retry(ctx, func(ctx context.Context) (err error) {
		served, err = c.client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, corev1.SchemeGroupVersion.String())
		return err
	})
	switch {
	case apierrors.IsNotFound(err) && !kube.New(c.client, kube.Options{}).Real(): // the fake, unless it is told otherwise
		return false, nil
	case err != nil:
		return false, fmt.Errorf("asking whether pods can be resized: %w", err)
	}
	return slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == "pods/resize" }), nil
}

// resize writes one pod's spec, and notes the outcome in z.
func (r *resizer) resize(ctx context.Context, z *Sizing) error {
	if z.Fit != Differs {
		return nil
	}
	patch, err := resizePatch(z)
	if err != nil {
		return err
	}
	err = r.retry(ctx, func(ctx context.Context) error { return r.sendResize(ctx, z.Pod, patch) })
	switch causes := kube.StatusOf(err).Details.Causes; {
	case err == nil && run.From(ctx).DryRun:
	case err == nil:
		z.Fit, z.patched = Resizing, true
	case apierrors.IsInvalid(err) && len(causes) > 0:
		z.Fit, z.Message = Impossible, oneLine(fmt.Sprintf("the server refuses it: %s: %s (%s)", causes[0].Field, causes[0].Message, z.Message))
	case isRefusal(err):
		z.Fit, z.Message = Impossible, oneLine(fmt.Sprintf("the server refuses it: %s (%s)", kube.StatusOf(err).Message, z.Message))
	case r.isGoing(ctx, z.object):
		return errReplaced(z)
	default:
		return fmt.Errorf("resizing pod %s on node %s: %w", z.Pod, z.Node, err)
	}
	return nil
}

// sendResize patches a subresource, which the write engine does not reach. So it obeys the run in ctx by itself.
func (r *resizer) sendResize(ctx context.Context, pod string, patch []byte) error {
	opts := metav1.PatchOptions{FieldManager: cmp.Or(r.manager, goal.DefaultManager), FieldValidation: metav1.FieldValidationStrict}
	switch outer := run.From(ctx); {
	case outer.DryRun && !r.api.Real(): // a fake would carry out a dry run
		return nil
	case outer.DryRun:
		opts.DryRun = []string{metav1.DryRunAll}
	case outer.Gate != nil:
		if err := outer.Gate(ctx, meta.MustBuiltin("", "Pod").Ref(r.id.Namespace, pod)); err != nil {
			return err
		}
	}
	_, err := r.client.CoreV1().Pods(r.id.Namespace).Patch(ctx, pod, types.JSONPatchType, patch, opts, "resize")
	return err
}

// isRefusal reports whether a quota or admission will not have the new size. A lack of permission is an error instead.
func isRefusal(err error) bool {
	refuser := kube.RefuserOf(err)
	return refuser == errkind.ByAdmission || apierrors.IsForbidden(err) && refuser != errkind.ByAuthorizer
}

func errReplaced(z *Sizing) error {
	return conflict("pod %s on node %s has gone meanwhile; resize again for its replacement", z.Pod, z.Node)
}

// resizePatch holds to the pod's UID.
func resizePatch(z *Sizing) ([]byte, error) {
	var operations []merge.Operation
	if uid := z.object.UID; uid != "" {
		operations = append(operations, merge.Operation{Op: "test", Path: "/metadata/uid", Value: uid})
	}
	for _, c := range z.Containers {
		_, path := containerIn(&z.object.Spec, c.Name)
		operations = append(operations, merge.Operation{Op: "add", Path: path + "/resources", Value: c.Want})
	}
	return json.Marshal(operations)
}

func (z Sizing) awaited() bool { return z.Fit == Resizing && !z.deferred }

// awaitKubelets brings the sizings up to date until no kubelet is about to act.
func (r *resizer) awaitKubelets(ctx context.Context) error {
	began := r.now()
	r.steady = 0 // whether pods are available does not matter here
	return r.follow(ctx, []resources.ID{r.id}, func(snapshots []*Snapshot) step {
		if snapshots[0] == nil {
			return finish(errDeleted())
		}
		latest, err := r.updated(snapshots[0])
		if slices.ContainsFunc(latest, Sizing.awaited) && r.now().Sub(began) < r.timeout {
			return nil
		}
		return func(context.Context) (bool, error) {
			r.sizings = latest
			return true, err
		}
	})
}

// updated returns the sizings as a later snapshot shows them, and an error for each that has come undone.
func (r *resizer) updated(s *Snapshot) ([]Sizing, error) {
	open := map[string]Sizing{}
	for _, z := range s.sizings(r.rules, true) {
		open[z.Pod] = z
	}
	latest, errs := slices.Clone(r.sizings), []error(nil)
	for i := range latest {
		z := &latest[i]
		node, _ := s.Node(z.Node)
		switch now, unfinished := open[z.Pod]; {
		case z.Fit != Resizing:
		case !slices.ContainsFunc(node.Pods, func(p Pod) bool { return p.Name == z.Pod && p.Object.UID == z.object.UID && !p.Terminating }):
			z.Fit, errs = Differs, append(errs, errReplaced(z))
		case !unfinished:
			z.Fit, z.Message = Resized, z.differences()
		case now.Fit == Differs:
			*z, errs = now, append(errs, conflict("someone else has changed pod %s on node %s, or its override", z.Pod, z.Node))
		case z.patched && now.repeatsVerdictOf(z.object):
		default:
			*z = now
		}
	}
	return latest, errors.Join(errs...)
}

// retry is kube's Try for discovery and for the resize subresource, which only the typed clients reach.
func (c *call) retry(ctx context.Context, send func(context.Context) error) error {
	return c.api.Try(ctx, func() error {
		if err := ctx.Err(); err != nil {
			return kube.Classify(err)
		}
		bounded, cancel := context.WithTimeout(kube.Quiet(ctx), time.Minute)
		defer cancel()
		return kube.Classify(send(bounded))
	})
}
