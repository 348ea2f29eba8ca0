package applier

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/davit-k8s/davit/internal/execute"
	"github.com/davit-k8s/davit/internal/kube"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/parallel"
	"github.com/davit-k8s/davit/internal/plan"
	"github.com/davit-k8s/davit/internal/survey"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/resources"
)

// seal makes the digests of a plan. Its key is the UID of the cluster's witness, so the plan alone does not let anyone try a guess.
type seal struct {
	witness survey.Witness
	// isKeyless is true on a real cluster whose witness could not be read. There are then no digests.
	isKeyless bool
}

func sealOf(witness survey.Witness, api *kube.API) seal {
	return seal{witness, witness.UID == "" && api.Real()}
}

// digest covers some texts, the first of which says what it is for.
func (s seal) digest(texts ...string) string {
	if s.isKeyless {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(s.witness.UID))
	for _, text := range texts {
		fmt.Fprintf(mac, "%d:%s", len(text), text)
	}
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// digestOfUID is empty for an absent object.
func (s seal) digestOfUID(obj tree.Object) string {
	if tree.UID(obj) == "" {
		return ""
	}
	return s.digest("uid", tree.UID(obj))
}

func (s seal) cluster() PlannedCluster {
	if s.witness.UID == "" {
		return PlannedCluster{}
	}
	return PlannedCluster{Namespace: s.witness.Ref.Namespace, Digest: s.digest("cluster")}
}

// describe returns the plan that a dry run has carried out, in the form for review.
func (d *driver) describe(dryRun *execute.Execution, s seal) *Plan {
	p, previews, items := dryRun.Plan(), dryRun.Previews(), dryRun.Items()
	described := &Plan{Version: planVersion, Cluster: s.cluster(), FieldManager: p.Shape.Manager, Options: d.digestOfOptions(s), Objects: make([]PlannedObject, len(p.Objects))}
	if p.Release != nil {
		described.Set = p.Release.Set.String()
	}
	parallel.Each(previews, runtime.GOMAXPROCS(0), func(i int, preview execute.Preview) {
		described.Objects[i] = d.describeObject(p.Objects[i], preview, items[i], s)
	})
	showCleanUps(described.Objects, p, s)
	showOwnerChanges(described.Objects, p)
	numberWrites(described.Objects, p, previews)
	slices.SortStableFunc(described.Objects, func(a, b PlannedObject) int {
		return cmp.Or(cmp.Compare(cmp.Or(a.Order, math.MaxInt), cmp.Or(b.Order, math.MaxInt)), meta.ID(a.ID()).Compare(meta.ID(b.ID())))
	})
	return described
}

func (d *driver) describeObject(o plan.Object, preview execute.Preview, item execute.Item, s seal) PlannedObject {
	out := PlannedObject{Group: o.ID.Group, Kind: o.ID.Kind, Namespace: o.ID.Namespace, Name: o.ID.Name, Action: cmp.Or(preview.Action, item.Action)}
	switch {
	case preview.Action == Skipped:
		out.Action = unknownAction
	case o.IsRepeat && o.RunsAnew(): // Its first run will have made it.
		out.Action = resources.Recreated
	}
	out.Reason = reasonFor(o, preview, out.Action)
	if o.Entry != plan.NotQueued && !o.IsDelete() && !o.IsRepeat && o.Intent != nil && !o.Observation {
		intent, _ := json.Marshal(tree.Without(o.Intent, "metadata", "namespace")) // A checked intent can be encoded.
		out.Declaration = s.digest("declaration", o.ID.String(), string(intent))
	}
	switch out.Action {
	case resources.Deleted:
		out.Cascade = cmp.Or(d.Propagation, resources.Background)
		if out.UID = s.digestOfUID(o.Live); o.Live == nil && item.Change.Before != nil {
			out.UID = s.digestOfUID(item.Change.Before.Object)
		}
	case resources.Recreated:
		out.Cascade = cascadeOfRecreate(o, d.Propagation)
		if !o.IsRepeat {
			out.UID, out.Fields = s.digestOfUID(o.Live), fieldsOfRecreate(o.ID, preview, d.execution.Plan().Shape.Manager, s)
		}
	case resources.Created, resources.Configured:
		out.Fields = fieldsOf(o.ID, preview, item.Change, s)
		if len(preview.Attempts) > 0 {
			out.TakesOver = preview.Attempts[0].Target.TakenOver
		}
	case Disowned:
		if !o.Disowning.IsKept {
			out.Reason += ", and its fields pass to " + cmp.Or(o.Disowning.Heir, "nobody")
		}
	}
	return out
}

// digestOfOptions covers what the options add to the declarations. Without it, a run that lacks one would pass for a part that is done already.
func (d *driver) digestOfOptions(s seal) string {
	declaring, _ := json.Marshal(d.request.Declaring.Sorted()) // They hold only strings.
	return s.digest(slices.Concat([]string{"options", string(declaring), *cmp.Or(d.request.Heir, new(""))}, slices.Sorted(slices.Values(d.TakeOver)))...)
}

// showCleanUps says of each hook that its policy deletes it. objects are those of p.
func showCleanUps(objects []PlannedObject, p plan.Plan, s seal) {
	for _, hook := range slices.Concat(p.Ordering.PreHooks, p.Ordering.PostHooks) {
		if !hook.CleanUp {
			continue
		}
		o := &objects[hook.Object]
		if o.UID, o.Reason = s.digestOfUID(p.Objects[hook.Object].Live), o.Reason+", and its policy then deletes it"; !o.isWritten() {
			o.Action = resources.Deleted
		}
	}
}

// showOwnerChanges adds the edits by which an object outlives an owner that the run deletes or recreates. No dry run makes those.
func showOwnerChanges(objects []PlannedObject, p plan.Plan) {
	doomed := map[string]resources.ID{}
	for i, o := range objects {
		if o.Action == resources.Deleted || o.Action == resources.Recreated {
			doomed[tree.UID(p.Objects[i].Live)] = o.ID()
		}
	}
	for i := range objects {
		for _, uid := range meta.OwnerUIDs(p.Objects[i].Live) {
			if owner, isDoomed := doomed[uid]; isDoomed && p.Objects[i].OutlivesRun {
				o := &objects[i]
				if o.Fields = append(o.Fields, PlannedField{Path: "metadata.ownerReferences[name=" + owner.Name + "]"}); !o.isWritten() {
					o.Action, o.Reason = resources.Configured, "it outlives its owner "+owner.String()
				}
			}
		}
	}
}

func cascadeOfRecreate(o plan.Object, given resources.Propagation) resources.Propagation {
	switch {
	case o.OrphansPods:
		return resources.Orphan
	case o.RunsAnew():
		return resources.Background
	}
	return cmp.Or(given, resources.Background)
}

var reasonsByAction = map[resources.Action]string{
	resources.Created:    "it does not exist",
	resources.Configured: "it differs from what is declared",
	resources.Recreated:  "it cannot be changed in place",
	resources.Unchanged:  "it is as declared",
	resources.Deleted:    "its delete is queued",
	Disowned:             "it leaves the set",
	unknownAction:        "it does not support a dry run",
}

func reasonFor(o plan.Object, preview execute.Preview, action resources.Action) string {
	switch {
	case preview.MakesWayFor != meta.ID{}:
		return "it has to make way for " + preview.MakesWayFor.String()
	case o.Reason != "":
		return o.Reason
	case o.HasSucceeded:
		return "it has run to success before"
	case o.IsDelete() && action == resources.Unchanged:
		return "it is gone or going already"
	case o.Verb == plan.Prune:
		return "it has left the set"
	case o.RunsAnew() && action == resources.Recreated:
		return "it runs anew"
	case preview.IsUnknown:
		return "it can be compared only after an earlier write"
	}
	return reasonsByAction[action]
}

// isWritten is false for an action that changes nothing.
func (o PlannedObject) isWritten() bool { return execute.Item{Action: o.Action}.IsChanged() }

// numberWrites gives each object that is written its order. objects are those of p.
func numberWrites(objects []PlannedObject, p plan.Plan, previews []execute.Preview) {
	ranks := plan.Ranks(p.Objects, p.Ordering)
	var used []int
	for i := range objects {
		if !objects[i].isWritten() {
			continue
		}
		objects[i].Order = 2 * ranks[i]
		if successor := previews[i].MakesWayFor; successor != (meta.ID{}) {
			objects[i].Order = 2*ranks[slices.IndexFunc(p.Objects, func(o plan.Object) bool { return o.ID == successor })] - 1
		}
		used = append(used, objects[i].Order)
	}
	slices.Sort(used)
	used = slices.Compact(used)
	for i := range objects {
		if place, isUsed := slices.BinarySearch(used, objects[i].Order); isUsed {
			objects[i].Order = place + 1
		}
	}
}
