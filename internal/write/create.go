package write

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/davit-k8s/davit/internal/journal"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/managed"
	"github.com/davit-k8s/davit/internal/merge"
	"github.com/davit-k8s/davit/internal/record"
	"github.com/davit-k8s/davit/internal/schema"
	"github.com/davit-k8s/davit/internal/tree"
)

// create sends a new object, and notes in e what would show after a lost answer that it has landed.
//
// The server holds back a POST for two seconds while the kind's CRD is new, and does not hold back a
// server-side apply. So an object of a CRD that this run has just created goes as an apply.
func (w *writer) create(ctx context.Context, obj tree.Object, e *journal.Entry, opts kube.WriteOptions) (kube.Answer, error) {
	if body, ok := w.createAsApply(obj); ok {
		e.ByApply, w.hasTriedApply = true, true
		answer, err := w.api.Patch(ctx, w.ref, types.ApplyPatchType, body, opts)
		// An apply needs the right to patch, and words some refusals in its own way. The answer to a POST stands.
		if w.mustPost = refusesApply(err); !w.mustPost || kube.MayHaveLanded(err) {
			return answer, err
		}
		e.ByApply = false
	}
	return w.api.Create(ctx, w.ref, w.withToken(obj, e), opts)
}

// refusesApply reports whether err is any answer but a lost race, a throttle or a passing outage.
func refusesApply(err error) bool {
	passing := []int32{0, http.StatusConflict, http.StatusTooManyRequests, http.StatusServiceUnavailable}
	return !slices.Contains(passing, kube.StatusOf(err).Code)
}

// neverStored is a resource version that no custom resource has. The server ignores it
// for an absent object, and answers 409 for one that exists, as it would to a POST.
const neverStored = "1"

// largestApply is in bytes. Where an object fits into storage only without its managedFields, the server drops those from a POST alone.
const largestApply = 256 << 10

// createAsApply returns the body of a server-side apply that does just what a POST of obj would, if that is quicker.
func (w *writer) createAsApply(obj tree.Object) (body []byte, ok bool) {
	if w.dryRun || w.mustPost || !w.api.HoldsCreates(w.ref.Kind) {
		return nil, false
	}
	if crd := w.createdDefinition(); crd == nil || schema.MayBePruned(obj, crd) {
		return nil, false
	}
	if len(managed.Of(obj)) > 0 || tree.HoldsNull(obj) { // An apply may not carry the first, and gives the second a meaning.
		return nil, false
	}
	obj = tree.With(obj, neverStored, "metadata", "resourceVersion")
	body, err := json.Marshal(obj)
	// The server reads an apply as YAML, which folds or refuses a few characters that JSON keeps.
	var asRead tree.Object
	return body, err == nil && len(body) <= largestApply && yaml.Unmarshal(body, &asRead) == nil && tree.Equal(asRead, obj)
}

// createdDefinition returns the CRD of the object as the run has last written it, or nil unless the run has
// created it. Only one run can have, so no other run of davit creates objects of that kind by an apply.
func (w *writer) createdDefinition() tree.Object {
	writes := w.crdWrites()
	if !slices.ContainsFunc(writes, func(e journal.Entry) bool { return e.IsCreate() && !e.Unanswered }) {
		return nil
	}
	return writes[len(writes)-1].After
}

// endApplyOwnership turns the entry that a create by apply has left in managedFields into the one that a POST leaves.
// Other field managers would take davit for a server-side applier. A failure does no other harm, so it fails nothing.
func (w *writer) endApplyOwnership(ctx context.Context) {
	if !w.hasTriedApply || len(w.landed) == 0 {
		return
	}
	const tries = 3
	live := w.live
	for range tries {
		at := appliedEntry(live, w.manager)
		if at < 0 || w.mayWrite(ctx) != nil || !kube.IsFailedTest(w.markAsUpdate(ctx, at)) {
			return
		}
		// Another applier's entry has moved this one. A failed read gives nil, which has no entry.
		live, _ = w.api.Uncached().Find(ctx, w.ref)
	}
}

// markAsUpdate changes the operation of the entry at an index, provided that this is still the manager's apply.
func (w *writer) markAsUpdate(ctx context.Context, at int) error {
	entry := "/metadata/managedFields/" + strconv.Itoa(at)
	patch, _ := json.Marshal([]merge.Operation{ // Strings always encode.
		{Op: "test", Path: "/metadata/uid", Value: tree.UID(w.live)},
		{Op: "test", Path: entry + "/manager", Value: w.manager},
		{Op: "test", Path: entry + "/operation", Value: metav1.ManagedFieldsOperationApply},
		{Op: "replace", Path: entry + "/operation", Value: metav1.ManagedFieldsOperationUpdate},
	})
	return w.api.Try(ctx, func() error {
		answer, err := w.api.Patch(ctx, w.ref, types.JSONPatchType, patch, kube.WriteOptions{Manager: w.manager})
		if err == nil {
			w.live = answer.Object
		}
		return err
	})
}

// appliedEntry returns the index in managedFields of a manager's server-side apply, or -1.
func appliedEntry(obj tree.Object, manager string) int {
	return slices.IndexFunc(managed.Of(obj), func(e *managed.Entry) bool { return e.Manager == manager && e.Applied && e.Subresource == "" })
}

const tokenPrefix = "f:run-"

// withToken returns a new object that shows which run has created it, and notes the token in e.
//
// Two runs of one manifest send the same object, so after a lost answer nothing
// in it tells whose create has won. The token is therefore a field that the object
// does not have, in the manager's entry of managedFields. The server keeps it, and no tool compares or exports it.
func (w *writer) withToken(obj tree.Object, e *journal.Entry) tree.Object {
	if w.dryRun || !w.api.Real() {
		return obj
	}
	e.Token = tokenPrefix + w.api.Token()
	entry := tree.Object{
		"manager": w.manager, "operation": "Update", "apiVersion": w.ref.GroupVersion().String(),
		"fieldsType": "FieldsV1", "fieldsV1": tree.Object{e.Token: tree.Object{}},
	}
	return tree.With(obj, append(slices.Clone(tree.List(obj, "metadata", "managedFields")), entry), "metadata", "managedFields")
}

// isOwnCreate reports whether live is what an unanswered create has made.
func isOwnCreate(e journal.Entry, live tree.Object) bool {
	switch tokens := tokensOf(live); {
	case e.ByApply:
		return len(tokens) == 0 && appliedEntry(live, e.Manager) >= 0 && hasSameRecord(e, live)
	case e.Token != "":
		return slices.Contains(tokens, e.Token)
	}
	return hasSameRecord(e, live)
}

func tokensOf(live tree.Object) []string {
	var tokens []string
	for _, entry := range tree.Maps(live, "metadata", "managedFields") {
		for field := range tree.Map(entry, "fieldsV1") {
			if strings.HasPrefix(field, tokenPrefix) {
				tokens = append(tokens, field)
			}
		}
	}
	return tokens
}

func hasSameRecord(e journal.Entry, live tree.Object) bool {
	key := record.Key(e.Manager)
	return live != nil && tree.Annotation(live, key) == tree.Annotation(e.After, key)
}
