package write

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
)

// This file grows the claims of a StatefulSet that is recreated with a larger claim template.
//
// They grow before the StatefulSet is deleted. As long as a claim may be too small, the live template therefore differs
// from the declared one, and the run that follows a kill starts the recreate again. Nothing has to be stored for that.

// sizes holds a request for storage by the name of a claim template.
type sizes map[string]resource.Quantity

func storagePath() []string { return []string{"spec", "resources", "requests", "storage"} }

// requestOf returns the storage that a claim or a template requests. It is zero if that is absent or malformed, which the server refuses.
func requestOf(claim tree.Object) resource.Quantity {
	size, _ := resource.ParseQuantity(fmt.Sprint(tree.At(claim, storagePath()...)))
	return size
}

// templateSizes is empty for any object but a StatefulSet.
func templateSizes(set tree.Object) sizes {
	if !meta.IDOf(set).Is(meta.StatefulSetKind) {
		return nil
	}
	found := sizes{}
	for _, template := range tree.Maps(set, "spec", "volumeClaimTemplates") {
		found[tree.Name(template)] = requestOf(template)
	}
	return found
}

// largerTemplates returns the new sizes of the templates that grow from one StatefulSet to the next.
func largerTemplates(from, to tree.Object) sizes {
	larger, earlier := sizes{}, templateSizes(from)
	for name, size := range templateSizes(to) {
		if was, existed := earlier[name]; existed && size.Cmp(was) > 0 {
			larger[name] = size
		}
	}
	return larger
}

// growthTo returns the sizes that the claims are to get when live is recreated as fresh.
func (a *applying) growthTo(fresh tree.Object) sizes {
	if a.options.Propagation != metav1.DeletePropagationOrphan {
		return nil
	}
	return largerTemplates(a.live, fresh)
}

// beginGrowth grows the claims once the server has accepted a dry run for each, since no growth can be undone.
func (a *applying) beginGrowth(ctx context.Context, growth sizes) error {
	if err := a.growClaims(ctx, growth, true); err != nil || a.dryRun || len(growth) == 0 {
		return err
	}
	a.recordGrowth(a.live)
	return a.growClaims(ctx, growth, false)
}

// recordGrowth makes an undo look for claims that have outgrown the templates of set.
func (w *writer) recordGrowth(set tree.Object) {
	w.record(journal.Entry{Before: set, After: set, GrowsClaims: true})
}

// growClaims raises each claim to the size for its template, and warns of those that cannot grow.
func (w *writer) growClaims(ctx context.Context, growth sizes, isTrial bool) error {
	claims, err := w.claimsOfTemplates(ctx, growth)
	if err != nil {
		return fmt.Errorf("its claims have to grow, and cannot be listed: %w", err)
	}
	for _, claim := range claims {
		if err := w.growClaim(ctx, claim, isTrial); err != nil {
			return fmt.Errorf("growing %s: %w", w.claim(tree.Name(claim.live)), err)
		}
	}
	return nil
}

func (w *writer) growClaim(ctx context.Context, claim templateClaim, isTrial bool) error {
	ref, was := w.claim(tree.Name(claim.live)), requestOf(claim.live)
	warnThatItStays := func(why string) {
		w.warn(fmt.Sprintf("%s stays at %s and does not grow to %s, since %s", ref, &was, &claim.size, why))
	}
	if !claim.isTooSmall(claim.live) {
		return nil
	}
	if tree.String(claim.live, "status", "phase") != string(corev1.ClaimBound) {
		warnThatItStays("it is not bound")
		return nil
	}
	grower := w.other(ref)
	grower.live, grower.dryRun = claim.live, w.dryRun || isTrial
	err := grower.converge(ctx, nil, func(live tree.Object) (tree.Object, error) {
		if live == nil || !claim.isTooSmall(live) {
			return nil, nil
		}
		return tree.With(live, claim.size.String(), storagePath()...), nil
	})
	if kube.SaysCannotResize(err) {
		warnThatItStays("its storage class does not allow expansion")
		return nil
	}
	if err == nil {
		w.warn(fmt.Sprintf("%s grows from %s to %s, which cannot be undone", ref, &was, &claim.size))
	}
	return err
}

// reportGrownClaims is the undo of a growth. It names the claims that this manager has raised above the templates of set.
func (w *writer) reportGrownClaims(ctx context.Context, set tree.Object) error {
	claims, err := w.claimsOfTemplates(ctx, templateSizes(set))
	if err != nil {
		return fmt.Errorf("restored, but its claims may have grown, and cannot be listed: %w", err)
	}
	var grown []string
	for _, claim := range claims {
		own := managed.Of(claim.live).Where(func(e *managed.Entry) bool { return e.Manager == w.manager })
		if request := requestOf(claim.live); request.Cmp(claim.size) > 0 && own.Owns(storagePath()...) {
			grown = append(grown, w.claim(tree.Name(claim.live)).String())
		}
	}
	if len(grown) == 0 {
		return nil
	}
	return fmt.Errorf("restored, except that a claim cannot shrink, so %s stays larger", errkind.SomeOf(grown))
}

// templateClaim is a claim, and the size that goes with its template.
type templateClaim struct {
	live tree.Object
	size resource.Quantity
}

// isTooSmall judges one state of the claim.
func (c templateClaim) isTooSmall(live tree.Object) bool { return c.size.Cmp(requestOf(live)) > 0 }

// claimsOfTemplates lists the claims that some of the StatefulSet's templates have for any ordinal. It goes by
// their names, as the controller does, since a claim that someone has made ahead of its pod lacks the labels.
func (w *writer) claimsOfTemplates(ctx context.Context, templates sizes) ([]templateClaim, error) {
	if len(templates) == 0 {
		return nil, nil
	}
	page, err := w.api.Uncached().List(ctx, meta.MustBuiltin("", meta.ClaimKind), w.ref.Namespace, metav1.ListOptions{})
	var claims []templateClaim
	for _, live := range slices.DeleteFunc(page.Items, tree.Terminating) {
		for template, size := range templates {
			if ordinal, hasPrefix := strings.CutPrefix(tree.Name(live), template+"-"+w.ref.Name+"-"); hasPrefix && isOrdinal(ordinal) {
				claims = append(claims, templateClaim{live, size})
			}
		}
	}
	return claims, err
}

func isOrdinal(text string) bool {
	n, err := strconv.ParseUint(text, 10, 32)
	return err == nil && strconv.FormatUint(n, 10) == text
}
