package plan

import (
	"math"
	"slices"
	"strings"

	"github.com/davit-k8s/davit/internal/errkind"
	"github.com/davit-k8s/davit/internal/meta"
	"github.com/davit-k8s/davit/internal/tree"
	"github.com/davit-k8s/davit/internal/uses"
)

// This file tells which writes of a run may change the server's mind about another, whose dry run it has refused.

// Refusal is what the server has said against a dry run.
type Refusal struct {
	By errkind.Refuser
	// Webhook names the one that has denied it, and Missing the object that it lacks. Each may be empty.
	Webhook, Missing string
	IsImmutable      bool
	// Parameters is the paramRef of the binding whose policy has denied it, or nil. It is empty if that could not be read.
	Parameters tree.Object
	// Names reports whether the server's message names an object.
	Names func(meta.ID) bool
}

// Lifts answers for one plan.
type Lifts struct {
	Plan
	ranks map[int]int
	// firstDisrupting is the lowest rank of a write that disrupts.
	firstDisrupting int
}

// NewLifts works out the order of a plan's writes.
func NewLifts(p Plan) Lifts {
	l := Lifts{p, Ranks(p.Objects, p.Ordering), math.MaxInt}
	for i, rank := range l.ranks {
		if p.Objects[i].Disrupts {
			l.firstDisrupting = min(l.firstDisrupting, rank)
		}
	}
	return l
}

// Likely returns the objects that are not written after a refused one, and that are the very thing that has refused it, or that it lacks.
func (l Lifts) Likely(refused int, r Refusal) []int {
	return l.earlier(refused, func(i int) bool { return l.isLikely(i, refused, r) })
}

// Possible returns the likely ones, and all others that could lift the refusal.
func (l Lifts) Possible(refused int, r Refusal) []int {
	isOwnWebhook := r.Webhook != "" && slices.ContainsFunc(l.Objects, func(o Object) bool { return o.hasWebhook(r.Webhook) })
	return l.earlier(refused, func(i int) bool { return isOwnWebhook || l.isLikely(i, refused, r) || l.isPossible(i, refused, r) })
}

func (l Lifts) earlier(refused int, lifts func(int) bool) []int {
	return where(indexesOf(l.Objects), func(i int) bool {
		rank, isWritten := l.ranks[i]
		return isWritten && i != refused && rank <= l.ranks[refused] && lifts(i)
	})
}

func (l Lifts) isLikely(i, refused int, r Refusal) bool {
	o, target := l.Objects[i], l.Objects[refused]
	isBeside := o.ID.Namespace == target.ID.Namespace
	switch r.By {
	case errkind.ByQuota:
		return o.ID.Is("ResourceQuota") && isBeside
	case errkind.ByLimitRange:
		return o.ID.Is("LimitRange") && isBeside
	case errkind.ByNamespaceRules:
		return o.ID == target.containers()[0]
	case errkind.ByAuthorizer:
		return o.ID.Group == rbacGroup && !o.IsDelete() && l.ranks[i] < l.ranks[refused]
	case errkind.ByAdmission:
		return (o.ID.Group == meta.AdmissionGroup && o.Live != nil || r.takesAsParameter(o.ID)) && l.ranks[i] < l.ranks[refused]
	case errkind.BySchema:
		return !target.ID.IsBuiltin() && (o.ID == target.containers()[1] || target.Definition == meta.ID{} && l.runsBefore(i, refused))
	}
	return r.Missing != "" && o.ID.Name == r.Missing && !o.IsDelete()
}

func (r Refusal) takesAsParameter(id meta.ID) bool {
	if name := tree.String(r.Parameters, "name"); name != "" {
		return id.Name == name
	}
	return r.Parameters != nil && (id.Is("ConfigMap") || !id.IsBuiltin())
}

func (l Lifts) isPossible(i, refused int, r Refusal) bool {
	o, target := l.Objects[i], l.Objects[refused]
	mayFreeSomething := o.Live != nil && o.ID.Namespace == target.ID.Namespace && (o.ID.GroupKind() == target.ID.GroupKind() || target.ID.Is("Pod") && uses.RunsPods(o.ID))
	switch {
	case r.IsImmutable:
		return l.runsBefore(i, refused) && l.mayDelete(i, target)
	case r.By == errkind.ByQuota:
		return mayFreeSomething
	case r.By == errkind.ByAllocator:
		return o.Live != nil && o.ID.Is("Service")
	case r.By == errkind.ByReference || r.Missing != "":
		return l.runsBefore(i, refused) || o.ID.Is("StorageClass.storage.k8s.io")
	case r.By == errkind.ByAdmission: // Admission can read any object. To wait for one that is written before all that disrupts costs nothing.
		return l.ranks[i] < l.firstDisrupting || r.Names(o.ID) || o.ID == target.containers()[0] || r.Webhook != "" && target.IsDelete()
	}
	return strings.HasPrefix(o.ID.Kind, "Mutating") && o.ID.Group == meta.AdmissionGroup
}

// runsBefore reports whether the run waits for the pods of one object before it writes another. Their program may do anything.
func (l Lifts) runsBefore(i, later int) bool {
	o, target := l.Objects[i], l.Objects[later]
	isAwaited := o.Verb == RunHook || target.Verb == RunHook || o.Turn < target.Turn || slices.Contains(target.After, o.ID)
	return uses.RunsPods(o.ID) && !o.IsDelete() && isAwaited && l.ranks[i] < l.ranks[later]
}

// mayDelete reports whether the pods of an object may have the right to delete another, as a hook does that makes way for a new selector.
func (l Lifts) mayDelete(i int, target Object) bool {
	n := newNeeds(l.Objects, where(indexesOf(l.Objects), func(i int) bool { return l.Objects[i].Intent != nil }))
	account := uses.Account(uses.PodSpec(l.Objects[i].Intent), l.Objects[i].ID.Namespace)
	if _, isDeclared := n.index[account]; !isDeclared && account.Name != "default" {
		return true
	}
	return slices.ContainsFunc(n.bindingsOf(account), func(binding int) bool {
		role, isDeclared := n.index[roleOf(l.Objects[binding].ID, l.Objects[binding].Intent)]
		return !isDeclared || slices.ContainsFunc(tree.Maps(l.Objects[role].Intent, "rules"), func(rule tree.Object) bool {
			return allows(rule, "verbs", "delete") && allows(rule, "resources", target.Kind.Resource)
		})
	})
}

func allows(rule tree.Object, field, value string) bool {
	return slices.ContainsFunc(tree.List(rule, field), func(entry any) bool { return entry == value || entry == "*" })
}

func (o Object) hasWebhook(name string) bool {
	isNamed := func(webhook tree.Object) bool { return webhook["name"] == name }
	return o.ID.Group == meta.AdmissionGroup && slices.ContainsFunc(slices.Concat(tree.Maps(o.Live, "webhooks"), tree.Maps(o.Intent, "webhooks")), isNamed)
}
