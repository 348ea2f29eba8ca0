package write

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/guard"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

func deletesClaimsWhenScaled(set tree.Object) bool {
	return tree.String(set, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
}

// claimsOf returns the names of the claims of a StatefulSet's pods.
func claimsOf(set tree.Object) map[string]bool {
	first, replicas := tree.Int(set, "spec", "ordinals", "start"), tree.Int(set, "spec", "replicas")
	if tree.At(set, "spec", "replicas") == nil {
		replicas = 1
	}
	names := map[string]bool{}
	for _, template := range tree.Maps(set, "spec", "volumeClaimTemplates") {
		for ordinal := first; ordinal < first+replicas; ordinal++ {
			names[fmt.Sprintf("%s-%s-%d", tree.Name(template), tree.Name(set), ordinal)] = true
		}
	}
	return names
}

// claimsLeaving returns the claims that the controller deletes when a StatefulSet goes from one spec to another.
func claimsLeaving(from, to tree.Object) []string {
	if !deletesClaimsWhenScaled(to) {
		return nil
	}
	leaving, staying := claimsOf(from), claimsOf(to)
	maps.DeleteFunc(leaving, func(name string, _ bool) bool { return staying[name] })
	return slices.Sorted(maps.Keys(leaving))
}

// claimsAtRisk reads the claims that a patch, or its undo, would make the controller delete.
func (w *writer) claimsAtRisk(ctx context.Context, target tree.Object) (map[string]string, error) {
	if w.dryRun || w.live == nil || !w.ref.ID().Is(meta.StatefulSetKind) {
		return nil, nil
	}
	uids, leaving := map[string]string{}, claimsLeaving(w.live, target)
	for _, name := range slices.Concat(leaving, claimsLeaving(target, w.live)) {
		claim, err := w.api.Find(ctx, w.claim(name))
		switch {
		case apierrors.IsForbidden(err) && slices.Contains(leaving, name):
			uids[name] = ""
		case err != nil && !apierrors.IsForbidden(err):
			return nil, err
		case claim != nil && !tree.Terminating(claim):
			uids[name] = tree.UID(claim)
		}
	}
	return uids, nil
}

func (w *writer) claim(name string) meta.Ref {
	return meta.MustBuiltin("", meta.ClaimKind).Ref(w.ref.Namespace, name)
}

// finishStatefulSet follows the revert of a StatefulSet, whose spec alone does not bring it back.
func (w *writer) finishStatefulSet(ctx context.Context, e journal.Entry) error {
	if len(w.landed) == 0 && len(e.Claims) == 0 {
		return nil
	}
	observed, err := w.awaitObserved(ctx)
	if observed {
		err = w.replaceStuckPods(ctx)
	}
	return errors.Join(err, w.checkClaims(ctx, e.Claims))
}

// checkClaims names the claims that have gone since they were read, or are bound to.
func (w *writer) checkClaims(ctx context.Context, uids map[string]string) error {
	var lost []string
	staying := claimsOf(w.live)
	for _, name := range slices.Sorted(maps.Keys(uids)) {
		claim, err := w.api.Find(ctx, w.claim(name))
		// The controller hands a claim to its pod, and the garbage collector deletes it with that.
		goesWithPod := slices.ContainsFunc(ownersOf(claim), func(owner tree.Object) bool { return owner["kind"] == "Pod" })
		isSafe := err == nil && claim != nil && tree.UID(claim) == uids[name] && !tree.Terminating(claim) && !goesWithPod
		if !isSafe || !staying[name] && deletesClaimsWhenScaled(w.live) {
			lost = append(lost, w.claim(name).String())
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return fmt.Errorf("%w: restored, but scaling it down may have destroyed %s", errkind.ErrHoldsData, errkind.SomeOf(lost))
}

// observeTimeout bounds the wait for a controller to see a spec.
const observeTimeout = 10 * time.Second

// awaitObserved reports whether the controller has seen live's spec. It does not wait where no controller has ever run.
func (w *writer) awaitObserved(ctx context.Context) (bool, error) {
	if tree.Int(w.live, "status", "observedGeneration") == 0 {
		return false, nil
	}
	return w.pollObserved(ctx)
}

func (w *writer) pollObserved(ctx context.Context) (bool, error) {
	observed, err := w.api.Poll(ctx, observeTimeout, func() (bool, error) {
		err := w.reread(ctx)
		return tree.Int(w.live, "status", "observedGeneration") >= tree.Int(w.live, "metadata", "generation"), err
	})
	return observed && err == nil && w.live != nil, err
}

// ReplaceStuckPods deletes the unready pods of a StatefulSet's abandoned revision, once its controller has seen the spec.
func ReplaceStuckPods(ctx context.Context, api *kube.API, ref meta.Ref, o Options) error {
	w, err := start(ctx, api, ref, o)
	if err != nil {
		return err
	}
	if observed, err := w.awaitObserved(ctx); !observed {
		return err
	}
	return w.replaceStuckPods(ctx)
}

// replaceStuckPods deletes the unready pods of an abandoned revision. The
// controller waits for each pod to be ready before it replaces any, so it never would.
func (w *writer) replaceStuckPods(ctx context.Context) error {
	if tree.String(w.live, "spec", "updateStrategy", "type") == "OnDelete" {
		return nil
	}
	pods := meta.MustBuiltin("", "Pod")
	page, err := w.api.List(ctx, pods, w.ref.Namespace, metav1.ListOptions{LabelSelector: "statefulset.kubernetes.io/pod-name"})
	if err != nil {
		return fmt.Errorf("written, but a pod may block its rollout: %w", err)
	}
	for _, pod := range blockingPods(w.live, page.Items) {
		remover := w.other(pods.Ref(w.ref.Namespace, tree.Name(pod)))
		remover.live = pod
		if err := remover.delete(ctx, ""); err != nil && !errors.Is(err, errkind.ErrConflict) {
			return fmt.Errorf("written, but pod %s blocks its rollout: %w", tree.Name(pod), err)
		}
	}
	return nil
}

// blockingPods returns the unready pods of a StatefulSet's abandoned revisions. The current
// revision is one of those only if none of its pods is ready, as after a bad first release.
func blockingPods(set tree.Object, pods []tree.Object) []tree.Object {
	revisionOf := func(pod tree.Object) string { return tree.Label(pod, "controller-revision-hash") }
	isReady := func(pod tree.Object) bool { return tree.Condition(pod, "Ready")["status"] == "True" }
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod tree.Object) bool { return tree.Controller(pod)["uid"] != tree.UID(set) })

	current := tree.String(set, "status", "currentRevision")
	currentServes := slices.ContainsFunc(pods, func(pod tree.Object) bool { return revisionOf(pod) == current && isReady(pod) })
	// Below a partition a pod comes back at the current revision, and in parallel an unready one holds up nothing.
	hasPartition := tree.Int(set, "spec", "updateStrategy", "rollingUpdate", "partition") > 0
	keepsCurrent := currentServes || hasPartition || tree.String(set, "spec", "podManagementPolicy") == "Parallel"
	return slices.DeleteFunc(pods, func(pod tree.Object) bool {
		revision := revisionOf(pod)
		return isReady(pod) || revision == tree.String(set, "status", "updateRevision") || revision == current && keepsCurrent
	})
}

// retainClaims makes a StatefulSet give up the claims that are to be deleted with it. Orphaning them is not
// enough: its controller may put its owner reference back on a claim, and the garbage collector then deletes that.
func (w *writer) retainClaims(ctx context.Context) error {
	policy := []string{"spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted"}
	if w.dryRun || !w.ref.ID().Is(meta.StatefulSetKind) || tree.String(w.live, policy...) != "Delete" {
		return nil
	}
	err := w.converge(ctx, nil, unlessEqual(func(live tree.Object) (tree.Object, error) {
		if live == nil {
			return nil, nil
		}
		return tree.With(live, "Retain", policy...), nil
	}))
	if err == nil {
		_, err = w.awaitObserved(ctx)
	}
	if err != nil || w.live == nil {
		return err
	}
	var owned string
	released, err := w.api.Poll(ctx, observeTimeout, func() (_ bool, err error) {
		owned, err = guard.Guard{API: w.api}.HoldsData(ctx, w.live)
		return owned == "", err
	})
	if err == nil && !released {
		return fmt.Errorf("%w: its controller has not let go of %s", errkind.ErrHoldsData, owned)
	}
	return err
}
